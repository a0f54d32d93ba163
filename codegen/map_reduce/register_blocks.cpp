#include "codegen/map_reduce/register_blocks.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "codegen/emit/combine.hpp"
#include "codegen/map_reduce/joined_loads.hpp"

namespace tilewright::detail {
namespace {

class BlockKernel {
 public:
  BlockKernel(const Nest& nest, const RegisterBlocks& blocks, KernelBuilder& builder)
      : nest_(nest), blocks_(blocks), builder_(builder), reductions_(nest.reductions()) {
    builder.stored_arrays = nest.written();
    std::vector<int> roots;
    for (const int total : reductions_) roots.push_back(nest.body[total].operands[0]);
    for (const Store& store : nest.stores) {
      if (!store.once) roots.push_back(store.value);
    }
    before_totals_ = needed_values(nest.body.values(), std::move(roots));
  }

  Launch write(const std::vector<int>& partials) {
    const Shape digits = blocks_.digits();
    const Index group_size = product(blocks_.threads);
    const IndexExpr group = builder_.group(product(digits)), thread = builder_.thread(group_size);
    if (blocks_.walk > 1) step_ = builder_.open_loop("step", blocks_.walk, {.driver_unrolls = 1});
    place_block(unflatten(group, digits), unflatten(thread, blocks_.threads));
    join_loads();
    start_loads();
    if (blocks_.walk > 1 && builder_.device().has_ptx()) prefetch_next_block();
    Partials totals = write_points();
    if (totals.empty()) return builder_.finish(product(digits), group_size);

    combine_team(builder_, totals, {thread, thread, group_size, 1, group_size}, builder_.device());
    Guard is_first;
    is_first.require(thread * -1);
    std::vector<Store> stores;
    for (std::size_t at = 0; at < totals.size(); ++at)
      stores.push_back({{partials[at], {group}, is_first}, totals[at].value});
    builder_.write(stores);
    return builder_.finish(product(digits), group_size);
  }

 private:
  struct BlockPoint {
    Cloner move;
    Guard is_owned;
  };

  // A block that would pass the end of a loop moves back, and leaves its first points to their
  // owner. So its bounds decide all guards within it, and equal loads are one value.
  void place_block(const Indices& digits, const Indices& thread) {
    Guard exists;
    Indices wanted, corner;
    for (int loop = 0; loop < nest_.loops(); ++loop) {
      const IndexExpr box = digits[1 + loop] + digits[0] * (loop == 1 ? blocks_.band : 0);
      const Index points = blocks_.points[loop], extent = nest_.extents[loop];
      const IndexExpr place = box * blocks_.threads[loop] + thread[loop];
      const IndexExpr block =
          builder_.define("block", loop == 0 ? place * blocks_.walk + step_ : place);
      wanted.push_back(block * points);
      exists.require_within(block, 0, blocks_.blocks[loop]);
      corner.push_back(extent % points == 0
                           ? builder_.define_clamped("run", blocks_.blocks[loop], block) * points
                           : builder_.define_clamped("corner", extent - points + 1, wanted[loop]));
    }
    if (reductions_.empty()) builder_.open(ir::condition(std::exchange(exists, {})));

    for (Index number = 0; number < product(blocks_.points); ++number) {
      Indices point = unflatten(number, blocks_.points);
      Guard is_owned = exists;
      for (int loop = 0; loop < nest_.loops(); ++loop) {
        const bool may_overlap =
            point[loop].constant() < floor_mod(-nest_.extents[loop], blocks_.points[loop]);
        point[loop] = point[loop] + corner[loop];
        if (may_overlap) is_owned.require(point[loop] - wanted[loop]);
      }
      if (number % blocks_.points.back() == 0) runs_.push_back(point);
      Cloner move(nest_.body.values(), builder_.body, std::move(point));
      // The owner may be storing there.
      move.on_load = [this, is_owned](Value load) {
        if (builder_.stored_arrays.contains(load.access.buffer))
          load.access.guard.require(is_owned);
        return builder_.body.add(std::move(load));
      };
      points_.push_back({std::move(move), is_owned});
    }
  }

  // A choice along the rows would differ from lane to lane.
  void join_loads() {
    for (const int value : before_totals_) {
      if (!chooses_a_load(nest_.body.values(), value)) continue;
      const auto [test, then, otherwise] = nest_.body[value].operands;
      if (uses_loop(nest_.body[test].access, nest_.loops() - 1)) continue;
      for (auto& [move, is_owned] : points_)
        move.pin(value, with_loads_joined(builder_.body, move(value)));
      choices_[then] = choices_[otherwise] = value;
    }
  }

  // Most of the other loads hit a cache, and all of them would not fit the registers.
  void start_loads() {
    std::vector<int> loads;
    for (BlockPoint& point : points_) {
      for (const int leader : blocks_.leaders)
        loads.push_back(point.move(choices_.contains(leader) ? choices_.at(leader) : leader));
    }
    builder_.emit(std::move(loads));
    builder_.loads_late = true;
  }

  // So a walk waits for memory only at its first step.
  void prefetch_next_block() {
    for (Indices point : runs_) {
      point[0] = point[0] + blocks_.points[0];
      Cloner move(nest_.body.values(), builder_.body, point);
      for (const int leader : blocks_.leaders) {
        if (!uses_loop(nest_.body[leader].access, 0)) continue;
        Access access = move(nest_.body[leader].access);
        access.guard.require_within(point[0], 0, nest_.extents[0]);
        access.guard.require_within(step_, 0, blocks_.walk - 1);
        if (!access.guard.never()) builder_.prefetch(access, ir::Intrinsic::ptx_prefetch);
      }
    }
  }

  // Each op is done for all points of a run before the next op. One point after another would keep
  // every vector in registers from the first to the last.
  void interleave(std::span<BlockPoint> run) {
    for (const int value : before_totals_) {
      for (BlockPoint& point : run) point.move(value);
    }
  }

  Partials write_points() {
    const Index width = blocks_.points.back();
    std::vector<std::vector<int>> terms(reductions_.size());
    std::vector<Store> stores;
    for (Index number = 0; number < std::ssize(points_); ++number) {
      if (number % width == 0) interleave(std::span(points_).subspan(number, width));
      auto& [move, is_owned] = points_[number];
      for (std::size_t at = 0; at < reductions_.size(); ++at) {
        const Value& total = nest_.body[reductions_[at]];
        const int nothing =
            builder_.body.literal(total.type, identity_of(total.combiner, total.type));
        terms[at].push_back(builder_.body.select(is_owned, move(total.operands[0]), nothing));
        stores.push_back({{}, terms[at].back()});
      }
      for (const Store& store : nest_.stores) {
        if (store.once) continue;
        stores.push_back({move(store.access), move(store.value)});
        stores.back().access.guard.require(is_owned);
      }
      if ((number + 1) % width == 0) builder_.write(std::exchange(stores, {}));
    }
    builder_.write(stores);
    Partials totals;
    for (std::size_t at = 0; at < reductions_.size(); ++at) {
      const Op combiner = nest_.body[reductions_[at]].combiner;
      totals.push_back({combiner, combine_all(builder_.body, combiner, terms[at])});
    }
    return totals;
  }

  const Nest& nest_;
  const RegisterBlocks& blocks_;
  KernelBuilder& builder_;
  std::vector<int> reductions_, before_totals_;
  IndexExpr step_;  // of the walk
  std::vector<BlockPoint> points_;
  std::vector<Indices> runs_;   // the first point of each
  std::map<int, int> choices_;  // [load]: the choice that it is joined into
};

}  // namespace

Shape RegisterBlocks::digits() const {
  Shape all{ceil_div(boxes(1), band)};
  for (std::size_t loop = 0; loop < blocks.size(); ++loop)
    all.push_back(loop == 1 ? band : boxes(loop));
  return all;
}

Launch build_register_blocks(const Nest& nest, const RegisterBlocks& blocks,
                             const std::vector<int>& partials, KernelBuilder& builder) {
  return BlockKernel(nest, blocks, builder).write(partials);
}

}  // namespace tilewright::detail
