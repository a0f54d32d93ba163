// The GPU form. A group owns a tile of sums, and k-tiles of both factors pass through a ring of
// stages in local memory, with one barrier to a k-tile.
#include <algorithm>

#include "codegen/contraction/contract_multiplier.hpp"
#include "graph/base/error.hpp"

namespace tilewright::detail {
namespace {

class GpuContraction {
 public:
  GpuContraction(const Contraction& contraction, const Blocking& blocking, const Context& context)
      : contraction_(contraction),
        blocking_(blocking),
        builder_(context),
        grid_(contraction, blocking),
        loaders_(grid_.loaders(builder_, blocking.group_size(), context.arrays)) {}

  Launch write(int partials) {
    builder_.stored_arrays = contraction_.nest.written();
    builder_.kernel.keeps_opencl_ids = true;
    const IndexExpr group = builder_.group(grid_.count());
    place_ = grid_.place(builder_, group, builder_.thread(blocking_.group_size()));
    for (KTileLoader& loader : loaders_) loader.move_to(place_);
    multiplier_ = blocking_.tensor_type
                      ? tensor_core_multiplier(builder_, loaders_, blocking_, place_.thread)
                      : portable_multiplier(builder_, loaders_, blocking_, contraction_.type(),
                                            contraction_.size(1), place_.thread);
    for (Index k_tile = 0; k_tile < blocking_.stages - 1; ++k_tile) {
      builder_.open();
      fetch(k_tile);
      commit(k_tile);
      builder_.close();
    }
    await_next_k_tile();
    multiplier_->load(0, 0);
    build_k_loop();
    if (is_async()) builder_.perform(ir::Intrinsic::await_copies);
    for (Index row = 0; row < blocking_.item[0]; ++row)
      grid_.store(builder_, place_, multiplier_->row(row), partials);
    return builder_.finish(grid_.count(), blocking_.group_size());
  }

 private:
  [[nodiscard]] bool is_async() const { return loaders_[0].is_async() || loaders_[1].is_async(); }

  // `number` counts the k-tiles of this split. Past the end of k, the last one comes again.
  void fetch(const IndexExpr& number) {
    IndexExpr k_tile = place_.split * grid_.share + number;
    k_tile = k_tile.is_constant() ? std::min(k_tile.constant(), grid_.k_tiles - 1)
                                  : builder_.define_clamped("k_tile", grid_.k_tiles, k_tile);
    Guard wanted;
    wanted.require_within(number, 0, grid_.share);
    for (KTileLoader& loader : loaders_) loader.fetch(k_tile, wanted, number % blocking_.stages);
    if (is_async()) builder_.perform(ir::Intrinsic::commit_copies);
  }

  void commit(const IndexExpr& number) {
    for (KTileLoader& loader : loaders_) loader.commit(number % blocking_.stages);
  }

  void await_next_k_tile() {
    if (is_async())
      builder_.perform(ir::Intrinsic::await_copies, {ir::integer(blocking_.stages - 2)});
    builder_.barrier();
  }

  // The barrier comes before a k-tile's last step, which hides the first loads from the next one.
  void build_k_loop() {
    ir::Expr turns = ir::integer(grid_.share);
    if (grid_.k_tiles % grid_.share != 0)
      turns = ir::arithmetic(Op::minimum, turns,
                             ir::index(IndexExpr(grid_.k_tiles) - place_.split * grid_.share));
    const IndexExpr turn = builder_.open_loop("turn", ir::integer(0), turns,
                                              {.extent = grid_.share, .driver_unrolls = 1});
    const IndexExpr ahead = turn + (blocking_.stages - 1);
    const bool fetches = grid_.share >= blocking_.stages;
    const Index steps = multiplier_->steps();
    for (Index step = 0; step < steps; ++step) {
      if (step + 1 < steps) {
        multiplier_->load(step + 1, turn % blocking_.stages);
      } else if (grid_.share > 1) {
        if (fetches) commit(ahead);
        await_next_k_tile();
        multiplier_->load(0, (turn + 1) % blocking_.stages);
      }
      if (step == 0 && fetches) fetch(ahead);
      if (step == 0 && !fetches && is_async()) {
        builder_.perform(ir::Intrinsic::commit_copies);
      }
      multiplier_->multiply(step);
    }
    builder_.close();
  }

  const Contraction& contraction_;
  const Blocking& blocking_;
  KernelBuilder builder_;
  TileGrid grid_;
  GroupPlace place_;
  Loaders loaders_;
  std::unique_ptr<Multiplier> multiplier_;
};

}  // namespace

Launch build_gpu_contraction(const Contraction& contraction, const Blocking& blocking, int partials,
                             const Context& context) {
  return GpuContraction(contraction, blocking, context).write(partials);
}

}  // namespace tilewright::detail
