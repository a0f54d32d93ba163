#include "codegen/attention/online_softmax.hpp"

#include <limits>

#include "codegen/map_reduce/nest_kernel.hpp"

namespace tilewright::detail {

int OnlineSoftmax::at(int value, const Indices& point, const Guard& exists) const {
  return Cloner(attention_.nest.body.values(), body_, point, exists)(value);
}

OnlineSoftmax::Scored OnlineSoftmax::scored(int dot, const Indices& point, const Guard& exists,
                                            const std::map<int, int>& stand_ins) const {
  Cloner clone(attention_.nest.body.values(), body_, point, {},
               {{attention_.queries.loops.empty() ? -1 : attention_.queries.loops.back(), exists}});
  clone.pin(attention_.dot, dot);
  for (const auto& [value, stand_in] : stand_ins) clone.pin(value, clone(stand_in));
  const auto gate = [&](int value) { return value < 0 ? value : clone(value); };
  return {clone(attention_.score), gate(attention_.total_gate), gate(attention_.mix_gate)};
}

int OnlineSoftmax::number(double value) const {
  return body_.literal(attention_.type(), {.real = value});
}

int OnlineSoftmax::lowest() const { return number(-std::numeric_limits<double>::infinity()); }

int OnlineSoftmax::op(Op op, int a, int b) const { return body_.op(op, attention_.type(), a, b); }

int OnlineSoftmax::raised(int peak, int score) const {
  return body_.select(body_.op(Op::less, boolean, peak, score), score, peak);
}

int OnlineSoftmax::base(int peak) const {
  if (attention_.gates_select) return peak;
  const int is_empty = body_.op(Op::equal, boolean, peak, lowest());
  return body_.select(is_empty, number(0), peak);
}

int OnlineSoftmax::exponent(int score, int base, double times) const {
  int distance = op(Op::subtract, score, base);
  if (attention_.gates_select)
    distance = body_.select(body_.op(Op::equal, boolean, score, base), number(0), distance);
  const double rate = attention_.rate * times;
  return rate == 1 ? distance : op(Op::multiply, distance, number(rate));
}

int OnlineSoftmax::weight(int score, int base) const {
  return body_.op(Op::exp, attention_.type(), exponent(score, base));
}

int OnlineSoftmax::gated(int weight, int gate) const {
  return gate < 0 ? weight : op(Op::multiply, weight, gate);
}

std::vector<Store> OnlineSoftmax::stores(const SoftmaxSums& sums, const Indices& point,
                                         const Guard& exists, const AttentionTile& tile,
                                         const IndexExpr& split) const {
  const Nest& nest = attention_.nest;
  if (tile.splits > 1) {
    const Indices address = {partial_address(nest, split, point)};
    return {{{tile.partials[0], address, exists}, sums.peak},
            {{tile.partials[1], address, exists}, sums.total},
            {{tile.partials[2], address, exists}, sums.mix}};
  }
  Cloner clone(nest.body.values(), body_, point, exists);
  clone.pin(attention_.sums.peak, sums.peak);
  clone.pin(attention_.sums.total, sums.total);
  clone.pin(attention_.sums.mix, sums.mix);
  return {{clone(nest.stores[0].access), clone(nest.stores[0].value), true}};
}

Nest joining_nest(const Attention& attention, const AttentionTile& tile) {
  Nest nest{.extents = attention.nest.extents,
            .is_reduced = attention.nest.is_reduced,
            .takes_choices = false};
  for (int loop = 0; loop < nest.loops(); ++loop) {
    if (nest.is_reduced[loop]) nest.extents[loop] = 1;
  }
  const int splits = attention.keys.loops.back();
  nest.extents[splits] = tile.splits;
  const Indices point = loop_indices(nest.extents);
  const OnlineSoftmax softmax(attention, nest.body);
  const auto partial = [&](int sum) {
    return nest.body.load({tile.partials[sum], {partial_address(nest, point[splits], point)}, {}},
                          attention.type());
  };
  const int peak = nest.body.add(reduction_of(Op::maximum, attention.type(), partial(0)));
  const int factor = softmax.weight(partial(0), softmax.base(peak));
  const auto joined = [&](int sum) {
    const int scaled = softmax.op(Op::multiply, partial(sum), factor);
    return nest.body.add(reduction_of(Op::add, attention.type(), scaled));
  };
  nest.stores = softmax.stores({peak, joined(1), joined(2)}, point, {});
  return nest;
}

int count_live_tiles(KernelBuilder& builder, Index tiles,
                     const std::function<int(const IndexExpr& tile)>& is_masked_whole) {
  const ir::Expr count = builder.variable("live", ir::integer(0));
  const IndexExpr tile = IndexExpr(tiles - 1) - builder.open_loop("back", tiles);
  builder.open(ir::arithmetic(Op::bit_not, builder.expr(is_masked_whole(tile))));
  builder.assign(count, ir::cast(i32, ir::index(tile + 1)));
  builder.add({ir::Break{}});
  builder.close(2);
  return builder.constant(count);
}

}  // namespace tilewright::detail
