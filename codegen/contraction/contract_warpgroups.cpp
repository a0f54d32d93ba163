// The form for Hopper. Each compute unit has one group, which walks over tiles. Its last warps are
// the producer: they copy k-tiles into a ring of stages, in bulk or else with cp.async. Two
// warpgroups, the consumers, multiply them with wgmma. They share a large tile; with smaller ones
// they take turns, so that one multiplies while the other stores.
//
// Every tile has the same number of k-tiles, so all can count where in the ring each one is.
//
//   Barrier       Its phase ends when                                   Awaited by
//   full[stage]   the stage's copies have arrived                       its consumers
//   empty[stage]  each warp of those has finished its products          the producer
//   turn[w]       each warp of the other has seen its last stage full   consumer w
//
// A wait tells only two phases apart. Without `turn`, a consumer could run laps ahead in the ring.
#include <algorithm>
#include <optional>

#include "codegen/contraction/contract_multiplier.hpp"
#include "codegen/contraction/fragments.hpp"
#include "codegen/contraction/tensor_map.hpp"

namespace tilewright::detail {
namespace {

class WarpgroupContraction {
 public:
  WarpgroupContraction(const Contraction& contraction, const Blocking& blocking, Context& context)
      : blocking_(blocking),
        builder_(context),
        grid_(contraction, blocking),
        loaders_(grid_.loaders(builder_, ptx_warpgroup, context.arrays)),
        type_(loaders_[0].type()),
        groups_(ceil_div(grid_.count(), ceil_div(grid_.count(), context.device.compute_units))),
        sharers_(blocking.group_size() / ptx_warpgroup) {
    for (const int side : {0, 1}) {
      if (blocking.copies_in_bulk[side])
        maps_[side] = TensorMap::of(contraction, side, type_, context.arrays);
    }
    if (has_bulk_copies()) map_array_ = context.add_scratch(i64, groups_ * 2 * TensorMap::words);
    builder_.stored_arrays = contraction.nest.written();
  }

  Launch write(int partials) {
    const Index group_size = consumers + (has_async_copies() ? ptx_warpgroup : ptx_warp);
    group_ = builder_.group(groups_);
    const IndexExpr thread = builder_.thread(group_size);
    init_barriers(thread);
    const ir::Expr warpgroup = ir::index(warpgroup_of(builder_, thread));
    builder_.open(ir::arithmetic(Op::less, warpgroup, ir::integer(2)));
    consume(builder_.define("consumer", consumers, ir::index(thread)),
            builder_.define("own", 2, warpgroup), partials);
    builder_.add({ir::Return{}});
    builder_.close();
    produce(builder_.define("producer", group_size - consumers, ir::index(thread - consumers)));
    return builder_.finish(groups_, group_size);
  }

 private:
  static constexpr Index consumers = 2 * ptx_warpgroup, warps = ptx_warpgroup / ptx_warp;

  [[nodiscard]] bool has_bulk_copies() const { return maps_[0] || maps_[1]; }
  [[nodiscard]] bool has_async_copies() const { return !maps_[0] || !maps_[1]; }

  static ir::Expr is_zero(const IndexExpr& number) {
    return ir::arithmetic(Op::equal, ir::index(number), ir::integer(0));
  }

  // `position` counts the group's k-tiles.
  [[nodiscard]] ir::Expr full(const IndexExpr& position) const {
    return ir::address(barriers_, position % blocking_.stages);
  }
  [[nodiscard]] ir::Expr empty(const IndexExpr& position) const {
    return ir::address(barriers_, position % blocking_.stages + blocking_.stages);
  }
  [[nodiscard]] ir::Expr turn_of(const IndexExpr& warpgroup) const {
    return ir::address(barriers_, warpgroup + 2 * blocking_.stages);
  }

  void await(const ir::Expr& barrier, const IndexExpr& phase) {
    builder_.perform(ir::Intrinsic::await_phase, {barrier, ir::index(phase % 2)});
  }

  void init_barriers(const IndexExpr& thread) {
    barriers_ = builder_.array({"barriers", ir::Space::local, {i64}, 2 * blocking_.stages + 2});
    const auto init = [&](const ir::Expr& barrier, Index arrivals) {
      builder_.perform(ir::Intrinsic::init_barrier, {barrier, ir::integer(arrivals)});
    };
    builder_.open(is_zero(thread));
    for (Index stage = 0; stage < blocking_.stages; ++stage) {
      init(full(stage), (has_bulk_copies() ? 1 : 0) + (has_async_copies() ? ptx_warpgroup : 0));
      init(empty(stage), sharers_ * warps);
    }
    for (const Index warpgroup : {0, 1}) init(turn_of(warpgroup), warps);
    builder_.perform(ir::Intrinsic::fence_async_proxy);
    builder_.close();
    builder_.barrier();
  }

  // Opens a loop over the group's tiles: the `first`, and every `step`th after it.
  IndexExpr open_tiles(const IndexExpr& first, Index step, const IndexExpr& thread) {
    const Index most = ceil_div(grid_.count(), groups_);
    const IndexExpr own = (IndexExpr(grid_.count() + groups_ - 1) - group_) / groups_;
    const IndexExpr round = builder_.open_loop("round", ir::index(first), ir::index(own),
                                               {.step = step, .extent = most, .driver_unrolls = 1});
    const IndexExpr number =
        builder_.define("number", grid_.count(), ir::index(round * groups_ + group_));
    place_ = grid_.place(builder_, number, thread);
    return round;
  }

  IndexExpr open_k_tiles() {
    return builder_.open_loop("turn", grid_.share, {.driver_unrolls = 1});
  }

  ir::Expr map_address(int side) {
    return ir::address(builder_.pointer(map_array_, true), (group_ * 2 + side) * TensorMap::words);
  }

  // A split that runs past the end of k gets zeros.
  void produce(const IndexExpr& thread) {
    Index bulk_bytes = 0;
    builder_.open(ir::arithmetic(Op::less, ir::index(thread), ir::integer(ptx_warp)));
    for (const int side : {0, 1}) {
      if (!maps_[side]) continue;
      maps_[side]->make(builder_, map_address(side), loaders_[side], thread);
      bulk_bytes += blocking_.tile[side] * bank_bytes;
    }
    builder_.close();

    builder_.open(has_async_copies() ? nullptr : is_zero(thread));
    const IndexExpr round = open_tiles(0, 1, thread);
    for (const int side : {0, 1}) {
      if (!maps_[side]) loaders_[side].move_to(place_);
    }
    const IndexExpr turn = open_k_tiles();
    const IndexExpr k_tile = builder_.define("k_tile", place_.split * grid_.share + turn);
    const IndexExpr position = builder_.define("position", round * grid_.share + turn);
    const IndexExpr stage = position % blocking_.stages;
    await(empty(position), position / blocking_.stages + 1);
    if (has_bulk_copies()) {
      builder_.open(is_zero(thread));
      builder_.perform(ir::Intrinsic::arrive_expecting, {full(position), ir::integer(bulk_bytes)});
      for (const int side : {0, 1}) {
        if (!maps_[side]) continue;
        maps_[side]->fetch(builder_, map_address(side), loaders_[side], blocking_, place_, k_tile,
                           stage, full(position));
      }
      builder_.close();
    }
    for (const int side : {0, 1}) {
      if (!maps_[side]) loaders_[side].fetch(k_tile, {}, stage);
    }
    if (has_async_copies()) builder_.perform(ir::Intrinsic::arrive_after_copies, {full(position)});
    builder_.close(3);
    if (has_async_copies()) builder_.perform(ir::Intrinsic::await_copies);
  }

  void consume(const IndexExpr& thread, const IndexExpr& warpgroup, int partials) {
    const bool takes_turns = sharers_ == 1;
    const auto arrive = [&](const ir::Expr& barrier) {
      builder_.perform(ir::Intrinsic::arrive, {barrier}, is_zero(thread % ptx_warp));
    };
    const Index count = blocking_.item[0] * blocking_.item[1];
    sums_ = builder_.array({"sums", ir::Space::registers, {tensor_sum_type(type_)}, count});
    const auto hold_sums = [&] {
      builder_.perform(ir::Intrinsic::hold_registers, {ir::address(sums_, 0), ir::integer(count)});
    };
    const IndexExpr first_row = takes_turns ? 0 : warpgroup * (blocking_.tile[0] / sharers_);

    const IndexExpr round =
        takes_turns ? open_tiles(warpgroup, 2, thread) : open_tiles(0, 1, thread);
    builder_.store(sums_, open_unrolled(builder_, "sum", count),
                   ir::zero({tensor_sum_type(type_)}));
    builder_.close();
    hold_sums();
    if (partials < 0) prefetch_epilogue(thread % blocking_.group_size());
    // Each round but the first waits for the round before it.
    if (takes_turns) await(turn_of(warpgroup), (round + 3) / 2);

    const IndexExpr turn = open_k_tiles();
    const IndexExpr position = builder_.define("position", round * grid_.share + turn);
    await(full(position), position / blocking_.stages);
    if (has_async_copies()) builder_.perform(ir::Intrinsic::fence_async_proxy);
    multiply(position % blocking_.stages, first_row);
    // The products of the k-tile before this one are then done.
    builder_.perform(ir::Intrinsic::await_products, {ir::integer(1)});
    builder_.open(ir::arithmetic(Op::less, ir::integer(0), ir::index(turn)));
    arrive(empty(position + (blocking_.stages - 1)));
    builder_.close(2);

    if (takes_turns) arrive(turn_of(IndexExpr(1) - warpgroup));
    builder_.perform(ir::Intrinsic::await_products, {ir::integer(0)});
    hold_sums();
    arrive(empty(round * grid_.share + (grid_.share - 1)));
    store_sums(first_row + thread / ptx_warp % warps * square_side, thread % ptx_warp, partials);
    builder_.close();
  }

  // So few work-items could not keep memory busy with the loads of a residual, a few at a time.
  void prefetch_epilogue(const IndexExpr& thread) {
    const Contraction& contraction = grid_.contraction;
    const Nest& nest = contraction.nest;
    const std::vector<int> summed = needed_values(nest.body.values(), {contraction.sum});
    for (const int at : nest.live_values()) {
      const Access& load = nest.body[at].access;
      if (nest.body[at].op != Op::load || std::ranges::binary_search(summed, at) ||
          has_data(load) || !uses_loop(load, contraction.factors[0].free.loops.back()) ||
          load.index[0].coefficient(contraction.factors[1].free.loops.back()) != 1)
        continue;
      const Index line =
          builder_.device().gpu.line_bytes /
          size_of(builder_.kernel.arrays[builder_.pointer(load.buffer)].type.element);
      const Index across = ceil_div(blocking_.tile[1], line);
      for (Index first = 0; first < blocking_.tile[0] * across; first += blocking_.group_size()) {
        const IndexExpr number = (thread + first) % (blocking_.tile[0] * across);
        auto [point, exists] = grid_.point(place_, {number / across, number % across * line});
        exists[0].require(exists[1]);
        builder_.prefetch(Cloner(nest.body.values(), builder_.body, point, exists[0])(load),
                          ir::Intrinsic::ptx_prefetch);
      }
    }
  }

  void multiply(const IndexExpr& stage, const IndexExpr& first_row) {
    const LocalMatrix rows{loaders_[0], stage}, columns{loaders_[1], stage};
    builder_.perform(ir::Intrinsic::begin_products);
    for (Index depth = 0; depth < blocking_.k; depth += tensor_depth(type_)) {
      for (Index block = 0; block < blocking_.item[0] / 2; ++block) {
        start_product(builder_,
                      {.sums = ir::address(sums_, block * 2 * blocking_.item[1]),
                       .columns = blocking_.tile[1],
                       .rows = rows.descriptor(first_row + block * warps * square_side, depth),
                       .rows_are_transposed = rows.is_transposed()},
                      columns, depth);
      }
    }
    builder_.perform(ir::Intrinsic::commit_products);
  }

  // A few squares at a time, so that what the epilogue loads fits beside the sums.
  void store_sums(const IndexExpr& first_row, const IndexExpr& lane, int partials) {
    constexpr Index together = 2 * square_side;
    for (Index first = 0; first < blocking_.tile[1]; first += together) {
      std::vector<TileSum> sums;
      for (Index row = 0; row < blocking_.item[0]; ++row) {
        for (Index column = first; column < first + together; column += square_side) {
          const auto held = [&](Index half, Index at) {
            return builder_.element(
                sums_, row / 2 * 2 * blocking_.item[1] + column / 2 + half * 4 + row % 2 * 2 + at);
          };
          append_square_row(
              builder_, lane,
              {first_row + row / 2 * warps * square_side + row % 2 * fragment, column}, held, sums);
        }
      }
      grid_.store(builder_, place_, sums, partials);
    }
  }

  const Blocking& blocking_;
  KernelBuilder builder_;
  TileGrid grid_;
  Loaders loaders_;
  DType type_;
  Index groups_;   // the fewest that take no more rounds than all compute units would
  Index sharers_;  // the warpgroups of one tile
  std::array<std::optional<TensorMap>, 2> maps_;
  int map_array_ = -1;  // of the module; each group makes its own maps there
  int barriers_ = -1, sums_ = -1;
  IndexExpr group_;
  GroupPlace place_;
};

}  // namespace

Launch build_warpgroup_contraction(const Contraction& contraction, const Blocking& blocking,
                                   int partials, Context& context) {
  return WarpgroupContraction(contraction, blocking, context).write(partials);
}

}  // namespace tilewright::detail
