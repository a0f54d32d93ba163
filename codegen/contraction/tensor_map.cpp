#include "codegen/contraction/tensor_map.hpp"

#include <limits>
#include <span>
#include <utility>

namespace tilewright::detail {

std::optional<TensorMap> TensorMap::of(const Contraction& contraction, int side, DType type,
                                       const std::vector<Buffer>& arrays) {
  constexpr std::size_t most_dimensions = 5;
  constexpr Index longest = std::numeric_limits<int>::max() / 2;
  const Value& load = contraction.nest.body[contraction.factors[side].value];
  const bool along_k = runs_along_k(contraction, side, arrays);
  if (load.op != Op::load || arrays[load.access.buffer].dtype != type || has_data(load.access) ||
      !load.access.guard.always() || (size_of(type) == 1 && !along_k))
    return std::nullopt;

  // The address, in loops for the dense axis, the other one, and the batch's.
  Shape extents = {contraction.size(side), contraction.k.size()};
  if (along_k) std::swap(extents[0], extents[1]);
  const Axis& batch = contraction.batch;
  extents.insert(extents.end(), batch.extents.begin(), batch.extents.end());
  const Indices loops = loop_indices(extents);
  Indices point = contraction.point(side, 0, loops[along_k ? 1 : 0], loops[along_k ? 0 : 1]);
  for (std::size_t at = 0; at < batch.loops.size(); ++at) point[batch.loops[at]] = loops[2 + at];
  const IndexExpr address =
      load.access.index[0].rewrite([&](const Atom& loop) { return point[loop.id]; });

  TensorMap map;
  map.side_ = side;
  map.array_ = load.access.buffer;
  map.offset_ = address.constant();
  map.batch_ = batch.extents;
  const Index unit = widest_access / size_of(type);
  for (int loop = 0; loop < std::ssize(extents); ++loop) {
    const Index stride = address.coefficient(loop);
    if (loop >= 2 && stride == 0) continue;
    if (extents[loop] > longest || (loop == 0 ? stride != 1 : stride <= 0 || stride % unit != 0))
      return std::nullopt;
    map.dimensions_.push_back({extents[loop], stride * size_of(type), loop - 2});
  }
  if (!address.is_affine() || map.offset_ % unit != 0 || map.dimensions_.size() > most_dimensions)
    return std::nullopt;
  return map;
}

void TensorMap::make(KernelBuilder& builder, const ir::Expr& map, const KTileLoader& loader,
                     const IndexExpr& lane) const {
  const int drafts = builder.array({"map_drafts", ir::Space::local, {i64}, 2 * words, bank_bytes});
  const ir::Expr draft = ir::address(drafts, side_ * words);
  std::vector<ir::Expr> fields = {draft, ir::address(builder.pointer(array_), offset_),
                                  ir::integer(loader.lines())};
  for (const Dimension& dimension : dimensions_) fields.push_back(ir::integer(dimension.extent));
  for (const Dimension& dimension : std::span(dimensions_).subspan(1))
    fields.push_back(ir::integer(dimension.stride));

  builder.open(ir::arithmetic(Op::equal, ir::index(lane), ir::integer(0)));
  builder.store(drafts, builder.open_loop("word", words) + side_ * words, ir::zero({i64}));
  builder.close();
  builder.perform(ir::Intrinsic::draft_tensor_map, std::move(fields));
  builder.close();
  builder.perform(ir::Intrinsic::sync_warp);
  builder.perform(ir::Intrinsic::publish_tensor_map, {map, draft});
}

// A box is one piece of every line.
void TensorMap::fetch(KernelBuilder& builder, const ir::Expr& map, const KTileLoader& loader,
                      const Blocking& blocking, const GroupPlace& place, const IndexExpr& k_tile,
                      const IndexExpr& stage, const ir::Expr& barrier) const {
  const bool is_k_inner = loader.is_k_inner();
  const IndexExpr free = place.tile[side_] * blocking.tile[side_], k = k_tile * blocking.k;
  const Indices batch = unflatten(place.batch, batch_);
  for (Index first = 0; first < (is_k_inner ? blocking.k : blocking.tile[side_]);
       first += bank_bytes / size_of(loader.type())) {
    std::vector<ir::Expr> operands = {
        is_k_inner ? loader.at(stage, 0, first) : loader.at(stage, first, 0), map, barrier,
        ir::index((is_k_inner ? k : free) + first), ir::index(is_k_inner ? free : k)};
    for (const Dimension& dimension : std::span(dimensions_).subspan(2))
      operands.push_back(ir::index(batch[dimension.batch_loop]));
    builder.perform(ir::Intrinsic::copy_box, std::move(operands));
  }
}

}  // namespace tilewright::detail
