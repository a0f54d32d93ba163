#include "codegen/contraction/contract.hpp"

#include <algorithm>
#include <span>

#include "codegen/contraction/k_tile_loader.hpp"
#include "codegen/map_reduce/nest_kernel.hpp"

namespace tilewright::detail {
namespace {

// The values of the parameter "contraction".
enum Algorithm : Index { reduction, tiled, tensor_cores };

// Below these, tiles would be mostly empty, or a launch takes longer than the products.
constexpr Index fewest_products = 1 << 15, fewest_sums = 64, least_k = 4;
// The GPU form writes out the epilogue for each of a work-item's sums.
constexpr Index longest_epilogue = 96;
// A factor's copy pays for itself when each element is used this often.
constexpr Index least_reuse = 2048;

Algorithm choose_algorithm(const Contraction& contraction, bool has_tensor_cores,
                           Tunables& tunables) {
  const bool is_small = product(contraction.nest.extents) < fewest_products ||
                        contraction.size(0) * contraction.size(1) < fewest_sums ||
                        contraction.k.size() < least_k;
  const Algorithm best = has_tensor_cores ? tensor_cores : tiled;
  Index algorithm = tunables.choose("contraction", is_small ? reduction : best, {best, tiled});
  if (algorithm > best) {
    algorithm = tunables.refuse("contraction",
                                "tensor cores take f16 or bf16 factors, in the GPU form, on an "
                                "NVIDIA GPU of compute capability 8 or more",
                                best);
  }
  return static_cast<Algorithm>(algorithm);
}

bool should_pack(const Contraction& contraction, int side, bool for_tensor_cores,
                 const Context& context, Tunables& tunables) {
  if (!is_packable(contraction, side, context.arrays)) return false;
  const bool along_k = runs_along_k(contraction, side, context.arrays);
  const bool is_load = contraction.nest.body[contraction.factors[side].value].op == Op::load;
  const Index full = for_tensor_cores ? 8 : widest_access / size_of(contraction.type());
  const bool is_aligned = chunk_length(contraction, side, along_k, full) == full;
  const Index reuse = contraction.size(1 - side);
  const bool by_default = for_tensor_cores ? reuse >= least_reuse / 8 && !(is_aligned && is_load)
                                           : reuse >= least_reuse && (along_k || !is_aligned);
  return tunables.choose(side == 0 ? "pack_rows" : "pack_columns", by_default ? 1 : 0, {0, 1}) != 0;
}

// Gives the nests that make the copies.
std::vector<Nest> pack_factors(Contraction& contraction, std::optional<DType> narrow,
                               Context& context, Tunables& tunables) {
  std::array<bool, 2> packs{};
  bool can_reorder = true;
  for (const int side : {0, 1}) {
    packs[side] = should_pack(contraction, side, narrow.has_value(), context, tunables);
    can_reorder &= packs[side] || !runs_along_k(contraction, side, context.arrays);
  }
  if (can_reorder) contraction = with_taps_outside_k_tiles(std::move(contraction));
  std::vector<Nest> nests;
  for (const int side : {0, 1}) {
    if (!packs[side]) continue;
    nests.push_back(pack(contraction, side, narrow.value_or(contraction.type()), context));
  }
  return nests;
}

bool reads_only_constants(const Nest& nest, const std::vector<Buffer>& arrays) {
  return std::ranges::all_of(nest.loads(), [&](const Access& load) {
    const NodePtr& storage = arrays[load.buffer].storage;
    return storage && storage->as<Constant>() && !has_data(load);
  });
}

Index epilogue_length(const Contraction& contraction) {
  const Nest& nest = contraction.nest;
  return std::ssize(nest.live_values()) -
         std::ssize(needed_values(nest.body.values(), {contraction.sum}));
}

}  // namespace

std::optional<std::vector<Launch>> schedule_contraction(const Nest& nest, Context& context) {
  std::optional<Contraction> contraction = find_contraction(nest, context.arrays);
  if (!contraction) return std::nullopt;
  Tunables tunables = context.tunables_for(nest.written());
  if (tunables.given("follow_tiles") == 1) return std::nullopt;

  const bool on_gpu = context.device.kind == DeviceKind::gpu;
  std::optional<DType> narrow =
      narrow_type(contraction->nest.body,
                  {contraction->factors[0].value, contraction->factors[1].value}, context.arrays);
  const Algorithm algorithm = choose_algorithm(
      *contraction, narrow && on_gpu && context.device.compute_capability >= 80, tunables);
  if (algorithm == reduction) return std::nullopt;
  if (algorithm != tensor_cores) narrow.reset();
  const std::vector<Nest> packings =
      on_gpu ? pack_factors(*contraction, narrow, context, tunables) : std::vector<Nest>();
  const std::optional<Blocking> blocking =
      on_gpu ? choose_gpu_blocking(*contraction, narrow, context, tunables)
             : choose_cpu_blocking(*contraction, context.device, tunables);
  if (!blocking) {
    tunables.refuse("contraction", "the device has no room for a tile", reduction);
    return std::nullopt;
  }

  std::vector<Launch> launches;
  const auto append = [&](const Nest& other) {
    std::ranges::move(schedule_nest(other, context), std::back_inserter(launches));
  };
  for (const Nest& packing : packings) {
    const std::size_t first = launches.size();
    append(packing);
    for (Launch& launch : std::span(launches).subspan(first))
      launch.runs_once = reads_only_constants(packing, context.arrays);
  }
  const bool finishes_apart =
      blocking->splits > 1 || (on_gpu && epilogue_length(*contraction) > longest_epilogue);
  const int partials = finishes_apart ? context.add_scratch(contraction->type(),
                                                            blocking->splits * nest.volume(false))
                                      : -1;
  launches.push_back(on_gpu ? build_gpu_contraction(*contraction, *blocking, partials, context)
                            : build_cpu_contraction(*contraction, *blocking, partials, context));
  if (finishes_apart) append(finishing_nest(contraction->nest, blocking->splits, {partials}));
  return launches;
}

}  // namespace tilewright::detail
