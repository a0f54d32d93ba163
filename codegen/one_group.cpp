#include "codegen/one_group.hpp"

#include <algorithm>

#include "codegen/map_reduce/nest_kernel.hpp"
#include "graph/stage/carried.hpp"

namespace tilewright::detail {
namespace {

Nest copying_nest(int from, int to, const std::vector<Buffer>& arrays) {
  Nest nest{{arrays[to].stored_size() * parts_of(arrays[to])}, {false}, false, {}, {}, false};
  const Indices point = loop_indices(nest.extents);
  nest.stores.push_back(
      {{to, point, {}}, nest.body.load({from, point, {}}, register_type(arrays[to].dtype))});
  return nest;
}

bool is_tiny(const Nest& nest) {
  const Index points = product(nest.extents);
  return nest.stores.empty() ||
         (points <= 16384 && points * std::ssize(nest.live_values()) <= (1 << 18) &&
          (!nest.in_order || nest.volume(true) <= 32) && !has_loops(nest.body.values()));
}

Context with_literal_numbers(Context context) {
  context.lifting = ir::Lifting::none;
  return context;
}

}  // namespace

std::optional<Nest> as_tiny_nest(const Task& task, const std::vector<Buffer>& arrays) {
  if (const auto* nest = std::get_if<Nest>(&task))
    return is_tiny(*nest) ? std::optional(*nest) : std::nullopt;
  const auto& launch = std::get<Launch>(task);
  if (!launch.is_swap) return std::nullopt;
  return as_tiny_nest(copying_nest(launch.arrays[0], launch.arrays[1], arrays), arrays);
}

std::set<int> arrays_used_by(const Nest& nest) {
  std::set<int> used = nest.written();
  for (const Access& load : nest.loads()) used.insert(load.buffer);
  return used;
}

OneGroupKernel::OneGroupKernel(const Context& context)
    : context_(with_literal_numbers(context)),
      builder_(context_),
      size_(context.device.kind == DeviceKind::gpu
                ? floor_power(std::min<Index>(context.device.max_group, 512))
                : 1),
      thread_(builder_.thread(size_)) {}

void OneGroupKernel::add(const std::vector<Nest>& nests) {
  for (const Nest& nest : nests) {
    if (nest.stores.empty()) continue;
    builder_.in_block([&] { build_nest_in_group(nest, context_, thread_, size_, builder_); });
    if (size_ > 1) builder_.barrier({.fences_global = true});
  }
}

Launch OneGroupKernel::finish() {
  // Work-items read each other's stores, which `restrict` would let cross a barrier.
  for (ir::Array& array : builder_.kernel.arrays) array.may_alias = array.is_written;
  return builder_.finish(1, size_);
}

}  // namespace tilewright::detail
