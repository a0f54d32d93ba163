#include "codegen/tiling.hpp"

#include <algorithm>
#include <bit>

namespace tilewright::detail {
namespace {

Index ceil_power(Index value) {
  return static_cast<Index>(std::bit_ceil(static_cast<std::uint64_t>(value)));
}
Index floor_power(Index value) {
  return static_cast<Index>(std::bit_floor(static_cast<std::uint64_t>(std::max<Index>(value, 1))));
}

class Tiler {
 public:
  Tiler(const Nest& nest, const Setting& setting)
      : nest_(nest),
        setting_(setting),
        chooser_(setting.chooser_for({})),
        accesses_(nest.loads()),
        size_(std::ssize(nest.live_values())) {
    for (const Store& store : nest.stores) {
      if (store.access.buffer >= 0) accesses_.push_back(store.access);
    }
    tiling_.widths.assign(nest.extents.size(), 1);
    std::vector<int> contiguous = contiguous_loops(nest, setting.arrays);
    std::erase_if(contiguous, [&](int loop) { return nest.in_order && nest.is_reduced[loop]; });
    if (!contiguous.empty()) along_ = contiguous[0];
    if (contiguous.size() > 1 && nest.volume(true) == 1 && is_transposed(contiguous[1])) {
      across_ = contiguous[1];
    }
    tiling_.reduced_is_fast = along_ >= 0 && nest.is_reduced[along_];
  }

  Tiling for_gpu() {
    const Index group = floor_power(std::min<Index>(256, setting_.device.max_group));
    if (along_ >= 0) tiling_.widths[along_] = aligned_width(along_);
    if (across_ >= 0)
      tiling_.widths[across_] = std::min<Index>(aligned_width(across_), size_ < 64 ? 4 : 1);
    number_points(16, 16);
    Walk& parallel = tiling_.parallel;
    Walk& reduced = tiling_.reduced;
    const Index width = product(tiling_.widths);
    const Index busy_groups = setting_.device.compute_units * 8;

    if (nest_.in_order || reduced.count() == 1) {
      // Each work-item should have 16 bytes of each array in flight.
      const bool is_large = parallel.count() >= busy_groups * group * 4 && !nest_.in_order;
      parallel.unroll = is_large ? affordable(16 / (width * element_bytes(along_))) : 1;
      parallel.threads = std::min(group, ceil_power(parallel.count()));
      return tiling_;
    }

    const bool keeps_rows = nest_.passes() > 1;
    reduced.unroll = affordable(std::min<Index>(width > 1 ? 4 : 8, floor_power(reduced.count())));
    if (tiling_.reduced_is_fast) {
      const Index most = keeps_rows && reduced.count() > 8 * group
                             ? floor_power(std::min<Index>(512, setting_.device.max_group))
                             : group;
      reduced.threads =
          std::clamp(ceil_power(ceil_div(reduced.count(), reduced.unroll)),
                     std::min({floor_power(reduced.count() / 2), Index{8}, most}), most);
    } else if (parallel.count() < busy_groups * group && reduced.count() >= 32) {
      reduced.threads = std::min(group / std::min({ceil_power(parallel.count()), Index{32}, group}),
                                 floor_power(reduced.count() / 4));
    }
    parallel.threads = std::clamp(group / reduced.threads, Index{1}, ceil_power(parallel.count()));

    // A row that is unrolled whole stays in registers from one pass to the next.
    const Index each = ceil_div(reduced.count(), reduced.threads);
    if (each < reduced.unroll || (each * width <= 64 && keeps_rows && affordable(each) == each)) {
      reduced.unroll = each;
    }
    if (!keeps_rows && parallel.steps() < busy_groups * 2) {
      split(ceil_div(busy_groups * 8, parallel.steps()), 4);
    }
    return tiling_;
  }

  Tiling for_cpu() {
    if (along_ >= 0 && can_be_lanes(along_)) {
      const Index fitting =
          std::min(64 / std::max<Index>(element_bytes(-1), 4), floor_power(nest_.extents[along_]));
      const Index width = chooser_.choose("vector_width", fitting < 4 ? 1 : fitting);
      tiling_.widths[along_] = width;
      if (width > 1) tiling_.lane_loop = along_;
    }
    number_points(1, 16);
    Walk& parallel = tiling_.parallel;
    Walk& reduced = tiling_.reduced;
    const Index width = product(tiling_.widths);
    const Index busy_groups = setting_.device.compute_units * 8;
    constexpr Index points_worth_a_group = 16384;

    if (!nest_.in_order && reduced.count() >= 16) {
      reduced.unroll = affordable(4);
      // Walking down columns, take whole cache lines of several rows' worth at a time.
      if (!tiling_.reduced_is_fast && along_ >= 0 && parallel.digits.back() % 8 == 0) {
        reduced.unroll = 1;
        parallel.unroll = affordable(8);
      }
    }
    const Index step_points = width * reduced.count() * parallel.unroll;
    const Index steps_to_a_group =
        std::clamp(parallel.steps() / busy_groups, ceil_div(points_worth_a_group, step_points),
                   ceil_div(16 * points_worth_a_group, step_points));
    // Loops that follow the digits need no division to find their indices.
    Index left = std::min(steps_to_a_group, parallel.steps());
    for (auto digit = parallel.digits.rbegin(); left > 1; ++digit) {
      const bool follows =
          digit != parallel.digits.rend() && parallel.unroll == 1 && *digit <= left;
      tiling_.serial.insert(tiling_.serial.begin(), follows ? *digit : floor_power(left));
      left = follows ? left / *digit : 1;
    }
    const Index groups = ceil_div(parallel.steps(), product(tiling_.serial));
    if (!nest_.in_order && nest_.passes() == 1 && groups < busy_groups / 2) {
      split(ceil_div(busy_groups, groups), ceil_div(points_worth_a_group, width * reduced.unroll));
    }
    return tiling_;
  }

 private:
  // Some large array is contiguous along this loop, and far apart along the main one.
  [[nodiscard]] bool is_transposed(int loop) const {
    return std::ranges::any_of(accesses_, [&](const Access& access) {
      const Buffer& array = setting_.arrays[access.buffer];
      return std::abs(access.index[0].coefficient(loop)) == parts_of(array) &&
             std::abs(access.index[0].coefficient(along_)) > 4 &&
             product(array.shape) * 4 >= product(nest_.extents);
    });
  }

  // Of the widest element that is walked along the loop; of any element, with no loop.
  [[nodiscard]] Index element_bytes(int loop) const {
    Index bytes = 1;
    for (const Access& access : accesses_) {
      const DType dtype = setting_.arrays[access.buffer].dtype;
      if (loop < 0 && access.index[0].coefficient(std::max(along_, 0)) != 0) {
        bytes = std::max(bytes, size_of(part_of(dtype)));
      }
      if (loop >= 0 && access.index[0].coefficient(loop) != 0)
        bytes = std::max(bytes, size_of(dtype));
    }
    return bytes;
  }

  // A run is worth unrolling only if most of its accesses can become aligned vector ones.
  [[nodiscard]] Index aligned_width(int loop) const {
    const auto is_aligned = [&](Index width) {
      if (nest_.extents[loop] % width != 0) return false;
      Index balance = 0;
      for (const Access& access : accesses_) {
        const Index parts = parts_of(setting_.arrays[access.buffer]);
        if (std::abs(access.index[0].coefficient(loop)) != parts) continue;
        const bool rows_align = std::ranges::all_of(access.index[0].terms(), [&](const auto& term) {
          return (term.atom->kind == Atom::Kind::loop && term.atom->id == loop) ||
                 term.coefficient % (width * parts) == 0;
        });
        const Index first =
            access.index[0].constant() / parts + (access.index[0].coefficient(loop) < 0 ? 1 : 0);
        balance += !rows_align ? -1 : first % width == 0 ? 1 : 0;
      }
      return balance > 0;
    };
    if (const auto width = chooser_.given("vector_width")) return *width;
    Index width = affordable(std::min<Index>(16 / element_bytes(loop), 8));
    while (width > 1 && !is_aligned(width)) width /= 2;
    return width;
  }

  // Unrolling stops where the kernel would be slow to compile and short of registers.
  [[nodiscard]] Index affordable(Index copies) const {
    constexpr Index max_values = 1600;
    while (copies > 1 && copies * product(tiling_.widths) * size_ >
                             max_values * (tiling_.lane_loop < 0 ? 1 : 2)) {
      copies /= 2;
    }
    return std::max<Index>(copies, 1);
  }

  [[nodiscard]] bool can_be_lanes(int loop) const {
    std::vector<bool> varies(nest_.body.size());
    const auto is_plain = [&](const Access& access, bool& uses) {
      for (const Indices* indices : {&access.index, &access.guard.conditions()}) {
        for (const IndexExpr& index : *indices) {
          if (divides_loop(index, loop)) return false;
          uses = uses || index.uses_loop(loop);
        }
      }
      return true;
    };
    for (const int at : nest_.live_values()) {
      bool uses = false;
      if (!is_plain(nest_.body[at].access, uses)) return false;
      for_each_input(nest_.body[at], [&](int input) { uses = uses || varies[input]; });
      if (uses && nest_.body[at].op == Op::checked) return false;
      varies[at] = uses;
    }
    return std::ranges::all_of(nest_.stores, [&](const Store& store) {
      bool uses = false;
      return is_plain(store.access, uses);
    });
  }

  // Orders the loops by stride. A transposition is walked in tiles of the given numbers of runs.
  void number_points(Index tile_along, Index tile_across) {
    std::vector<int> order(nest_.extents.size());
    std::vector<Index> strides(order.size());
    for (int loop = 0; loop < nest_.loops(); ++loop) {
      order[loop] = loop;
      for (const Access& access : accesses_)
        strides[loop] += std::abs(access.index[0].coefficient(loop));
      if (loop == across_) strides[loop] = -1;
      if (loop == along_) strides[loop] = -2;
      if (nest_.in_order && nest_.is_reduced[loop]) strides[loop] = 0;
    }
    std::ranges::stable_sort(order, std::greater{}, [&](int loop) { return strides[loop]; });

    const auto runs = [&](int loop) { return ceil_div(nest_.extents[loop], tiling_.widths[loop]); };
    const auto add = [&](int loop, Index digit) {
      Walk& walk = nest_.is_reduced[loop] ? tiling_.reduced : tiling_.parallel;
      walk.loops.push_back(loop);
      walk.digits.push_back(digit);
    };
    if (across_ < 0) {
      for (const int loop : order) add(loop, runs(loop));
      return;
    }
    tile_along = std::min(tile_along, runs(along_));
    tile_across = std::min(tile_across, runs(across_));
    for (const int loop : order) {
      add(loop, ceil_div(runs(loop), loop == along_    ? tile_along
                                     : loop == across_ ? tile_across
                                                       : 1));
    }
    add(across_, tile_across);
    add(along_, tile_along);
  }

  void split(Index wanted, Index least_steps) {
    const Index steps = tiling_.reduced.steps();
    const Index steps_each = std::max(ceil_power(ceil_div(steps, wanted)), least_steps);
    if (steps >= 4 * least_steps) tiling_.splits = ceil_div(steps, steps_each);
  }

  const Nest& nest_;
  const Setting& setting_;
  Chooser chooser_;
  std::vector<Access> accesses_;
  Index size_;       // in values
  int along_ = -1;   // the loop along which most bytes are contiguous
  int across_ = -1;  // a second such loop, in a transposition
  Tiling tiling_;
};

}  // namespace

Tiling choose_tiling(const Nest& nest, const Setting& setting) {
  Tiler tiler(nest, setting);
  return setting.device.kind == DeviceKind::gpu ? tiler.for_gpu() : tiler.for_cpu();
}

}  // namespace tilewright::detail
