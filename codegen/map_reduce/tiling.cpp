// The choices that both forms make.
#include "codegen/map_reduce/tiling.hpp"

#include <algorithm>
#include <numeric>

#include "graph/base/error.hpp"
#include "graph/stage/carried.hpp"

namespace tilewright::detail {

Tiler::Tiler(const Nest& nest, const Context& context, Tunables& tunables)
    : nest_(nest),
      context_(context),
      tunables_(tunables),
      footprints_(footprints_of(nest, context.arrays)),
      size_(std::ssize(nest.live_values())) {
  tiling_.widths.assign(nest.extents.size(), 1);
  const auto is_ordered = [&](Index loop) { return nest.in_order && nest.is_reduced[loop]; };
  std::vector<int> contiguous = contiguous_loops(nest, context.arrays);
  std::erase_if(contiguous, is_ordered);
  if (contiguous.empty()) return;

  Index along = tunables.choose_within(
      "inner_loop", contiguous[0], {contiguous[contiguous.size() > 1 ? 1 : 0]}, 0, nest.loops() - 1,
      fmt::format("the kernel's loops are {}", text(nest.extents)));
  if (is_ordered(along)) along = tunables.refuse("inner_loop", "it runs in order", contiguous[0]);
  along_ = static_cast<int>(along);
  tiling_.reduced_is_fast = nest.is_reduced[along_];
}

// Of the widest element that is walked along the loop.
Index Tiler::element_bytes(int loop) const {
  Index bytes = 1;
  for (const Footprint& footprint : footprints_) {
    if (loop < 0 || footprint.strides[loop] == 0) continue;
    bytes = std::max(bytes, size_of(context_.arrays[footprint.access.buffer].dtype));
  }
  return bytes;
}

// Unrolling stops where the kernel would be slow to compile and short of registers.
Index Tiler::affordable(Index copies) const {
  constexpr Index max_values = 1600;
  if (has_loops(nest_.body.values())) return 1;  // a work-item would run them one after the other
  while (copies > 1 &&
         copies * product(tiling_.widths) * size_ > max_values * (tiling_.lane_loop < 0 ? 1 : 2)) {
    copies /= 2;
  }
  return std::max<Index>(copies, 1);
}

std::vector<int> Tiler::loop_order() {
  std::vector<int> order(nest_.extents.size());
  std::iota(order.begin(), order.end(), 0);
  const bool sorts = nest_.loops() < 3 || tunables_.choose("sort_loops", 1, {0}) != 0;
  std::ranges::stable_sort(order, std::greater{}, [&](int loop) -> Index {
    if (loop == along_) return -1;
    Index sum = 0;
    if (!sorts || (nest_.in_order && nest_.is_reduced[loop])) return sum;
    for (const Footprint& footprint : footprints_) {
      sum += std::abs(footprint.access.index[0].coefficient(loop));
    }
    return sum;
  });
  return order;
}

Index Tiler::choose_unroll(Index by_default) {
  return tunables_.choose_within("unroll", affordable(by_default),
                                 {by_default * 2, by_default / 2, by_default * 4}, 1,
                                 affordable(16), "the kernel would be too long");
}

Index Tiler::choose_width(Index by_default, Index most) {
  return tunables_.choose_within("vector_width", by_default, {by_default / 2, by_default * 2}, 1,
                                 most,
                                 fmt::format("no more than {} points go together here", most));
}

void Tiler::choose_splits(Index wanted, Index least_steps) {
  if (nest_.reductions().empty()) return;
  const Index steps = tiling_.reduced.steps();
  const Index steps_each = std::max(ceil_power(ceil_div(steps, wanted)), least_steps);
  const Index by_default = steps >= 4 * least_steps ? ceil_div(steps, steps_each) : 1;
  const bool keeps_rows = nest_.passes() > 1;
  tiling_.splits = tunables_.choose_within(
      "split", by_default, {by_default / 2, by_default * 2, by_default / 4, by_default * 4}, 1,
      keeps_rows ? 1 : std::min<Index>(steps, 65536),
      keeps_rows ? "each row's results are used within the kernel"
                 : fmt::format("a group takes {} steps over the reduced loops", steps));
}

// True when groups share out only the outer loops, and each walks the rest.
bool Tiler::limit_parallel_loops() {
  const LoopGroup& parallel = tiling_.parallel;
  const auto loops = std::ranges::count(nest_.is_reduced, false);
  const Index spread = tunables_.choose_within("parallel_loops", loops, {}, 0, loops,
                                               fmt::format("the kernel has {} of them", loops));
  if (spread == loops) return false;
  const Index inner = product(Shape(parallel.digits.begin() + spread, parallel.digits.end()));
  tiling_.serial = {ceil_div(inner, parallel.threads * parallel.unroll)};
  return true;
}

}  // namespace tilewright::detail
