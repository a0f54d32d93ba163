// On a GPU, neighbouring work-items take neighbouring elements.
#include <algorithm>

#include "codegen/map_reduce/tiling.hpp"
#include "graph/base/error.hpp"
#include "graph/stage/carried.hpp"

namespace tilewright::detail {
namespace {

constexpr Index groups_to_a_unit = 8;  // enough to hide the latency of memory
constexpr Index most_brief_values = 128;
constexpr Index most_early_loads = 128;  // of a work-item; more would spill

}  // namespace

Index choose_group_size(const DeviceTraits& device, Tunables& tunables, Index by_default) {
  const Index limit = floor_power(std::min<Index>(device.max_group, 1024));
  return tunables.choose_within(
      "group_size", by_default, {128, 256, 512, 1024}, 1, limit,
      fmt::format("the device runs this kernel in groups of at most {}", limit));
}

bool is_brief_reduction(const Nest& nest) {
  constexpr Index most_points = 1 << 22, most_terms = 4096;
  return !nest.in_order && nest.volume(true) <= most_terms && product(nest.extents) <= most_points;
}

// Groups then take whole columns, one sector wide, and no second launch joins their sums.
bool Tiler::has_brief_columns() const {
  constexpr Index fewest_terms = 256;
  const bool joins_softmax = !nest_.takes_choices && nest_.passes() > 1;
  return (joins_softmax || (nest_.takes_choices && nest_.volume(true) >= fewest_terms)) &&
         along_ >= 0 && !tiling_.reduced_is_fast && tiling_.staged.empty() &&
         is_brief_reduction(nest_) && !has_loops(nest_.body.values());
}

Tiling Tiler::for_gpu() {
  const bool has_long_rows = nest_.passes() > 1 && tiling_.reduced_is_fast &&
                             nest_.volume(true) > 2048 * aligned_width(along_);
  // Without vectors, a large copy that transposes needs more work-items to keep as much under way.
  constexpr Index large_map = 1 << 24, short_formula = 16;
  const bool transposes_singly = nest_.volume(true) == 1 && product(nest_.extents) >= large_map &&
                                 size_ <= short_formula && along_ >= 0 &&
                                 transposes(nest_, context_.arrays) && aligned_width(along_) == 1;
  const Index group = choose_group_size(context_.device, tunables_,
                                        transposes_singly ? 1024
                                        : has_long_rows   ? 512
                                                          : 256);

  Index box_points = 1;
  if (nest_.loops() > 1 && !nest_.in_order && nest_.passes() == 1) {
    const Index by_default = default_box_points(group);
    box_points =
        tunables_.choose("box_points", by_default,
                         by_default > 1 ? Shape{by_default / 2, by_default * 2, 1} : Shape{4096});
  }
  if (box_points > 1) {
    tile_boxes(box_points, group);
  } else {
    if (along_ >= 0) tiling_.widths[along_] = choose_width(aligned_width(along_), 16);
    for (const int loop : loop_order()) {
      tiling_.add_digit(nest_, loop, ceil_div(nest_.extents[loop], tiling_.widths[loop]));
    }
    nest_.in_order || tiling_.reduced.count() == 1 ? tile_map(group) : tile_reduction(group);
  }

  limit_parallel_loops();
  const Index busy_groups = context_.device.compute_units * groups_to_a_unit;
  const Index groups = ceil_div(tiling_.parallel.steps(), product(tiling_.serial));
  // Each partial result is written and read again, so it should stand for many points.
  const Index points_to_a_step = ceil_div(nest_.volume(true), tiling_.reduced.steps());
  choose_splits(
      groups < busy_groups * 2 && !has_brief_columns() ? ceil_div(busy_groups * 8, groups) : 1,
      std::max<Index>(4, 16 / points_to_a_step));
  tiling_.is_bound_by_latency = has_brief_columns() && tiling_.splits == 1;
  return tiling_;
}

void Tiler::tile_map(Index group) {
  LoopGroup& parallel = tiling_.parallel;
  // Each work-item should have 16 bytes of each array in flight.
  const Index in_flight = product(tiling_.widths) * element_bytes(along_);
  const bool is_large =
      parallel.count() >= context_.device.compute_units * groups_to_a_unit * group * 4;
  const Index room =
      floor_power(most_early_loads / (std::ssize(footprints_) * product(tiling_.widths) + 1));
  parallel.unroll =
      choose_unroll(is_large && !nest_.in_order ? std::min(ceil_div(16, in_flight), room) : 1);
  parallel.threads = std::min(group, ceil_power(parallel.count()));
}

void Tiler::tile_reduction(Index group) {
  LoopGroup& parallel = tiling_.parallel;
  LoopGroup& reduced = tiling_.reduced;
  const Index width = product(tiling_.widths);
  reduced.unroll = choose_unroll(std::min<Index>(width > 1 ? 4 : 8, floor_power(reduced.count())));

  Index team = 1;
  if (tiling_.reduced_is_fast) {
    team = std::max(ceil_power(ceil_div(reduced.count(), reduced.unroll)),
                    std::min<Index>(floor_power(reduced.count() / 2), 8));
  } else if (has_brief_columns()) {
    const Index across =
        std::max({context_.device.gpu.sector_bytes / (width * element_bytes(along_)),
                  parallel.count() / context_.device.compute_units, Index{1}});
    team = group / std::min({floor_power(across), Index{32}, ceil_power(parallel.count()), group});
    team = std::min(team, ceil_power(reduced.count()));
  } else if (parallel.count() < context_.device.compute_units * groups_to_a_unit * group &&
             reduced.count() >= 32) {
    team = std::min(group / std::min({ceil_power(parallel.count()), Index{32}, group}),
                    floor_power(reduced.count() / 4));
  }
  team = std::min(team, group);
  reduced.threads = tunables_.choose_within("team_size", team, {team / 2, team * 2, team / 8}, 1,
                                            group, fmt::format("a group is {} work-items", group));
  parallel.threads = std::min(group / reduced.threads, ceil_power(parallel.count()));

  // A row that is unrolled whole stays in registers from one pass to the next.
  const Index each = ceil_div(reduced.count(), reduced.threads);
  if (each < reduced.unroll ||
      (each * width <= 64 && nest_.passes() > 1 && affordable(each) == each)) {
    reduced.unroll = each;
  } else if (has_brief_columns() && !tunables_.given("unroll")) {
    // So few groups keep memory busy only with many loads in flight.
    reduced.unroll = even_piece(each, size_ <= most_brief_values ? 8 : reduced.unroll);
  }
}

Index Tiler::aligned_width(int loop) const {
  return aligned_run(nest_, loop, affordable(std::min<Index>(16 / element_bytes(loop), 8)),
                     context_.arrays);
}

}  // namespace tilewright::detail
