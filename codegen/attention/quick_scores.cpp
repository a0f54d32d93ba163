#include "codegen/attention/quick_scores.hpp"

#include <cmath>
#include <limits>
#include <set>

namespace tilewright::detail {
namespace {

int unrounded_score(Attention& attention) {
  Body& body = attention.nest.body;
  const std::vector<Value> values = body.values();
  Cloner clone(values, body, loop_indices(attention.nest.extents));
  clone.pin(attention.dot, attention.dot);
  std::set<int> multiples = {attention.dot};
  for (const int at : needed_values(values, {attention.score})) {
    const Value& value = values[at];
    const auto [a, b, none] = value.operands;
    const auto scales = [&](int multiple, int scale) {
      return multiples.contains(multiple) && values[scale].op == Op::literal &&
             std::isnormal(static_cast<float>(1 / values[scale].literal.real));
    };
    if ((value.op == Op::round_f16 || value.op == Op::round_bf16) && multiples.contains(a)) {
      clone.pin(at, clone(a));
    } else if (value.op == Op::divide && scales(a, b)) {
      const int scale = body.literal(value.type, {.real = 1 / values[b].literal.real});
      clone.pin(at, body.op(Op::multiply, value.type, clone(a), scale));
    } else if (value.op != Op::multiply || !(scales(a, b) || scales(b, a))) {
      continue;
    }
    multiples.insert(at);
  }
  return clone(attention.score);
}

// The score without its one scale, which goes to `unit`.
std::optional<int> unscaled(Attention& attention, int score) {
  Body& body = attention.nest.body;
  const Value value = body[score];
  const auto [a, b, c] = value.operands;
  if (value.op == Op::multiply && (a == attention.dot || b == attention.dot)) {
    const Value& scale = body[a == attention.dot ? b : a];
    if (scale.op != Op::literal || !(scale.literal.real > 0x1p-20 && scale.literal.real < 0x1p20))
      return std::nullopt;
    attention.unit = scale.literal.real;
    return attention.dot;
  }
  const auto is_lowest = [&](int at) {
    return body[at].op == Op::literal &&
           body[at].literal.real == -std::numeric_limits<double>::infinity();
  };
  if (value.op != Op::select || is_lowest(b) == is_lowest(c)) return std::nullopt;
  const std::optional<int> inner = unscaled(attention, is_lowest(b) ? c : b);
  if (!inner) return std::nullopt;
  return is_lowest(b) ? body.select(a, b, *inner) : body.select(a, *inner, c);
}

// An integer that is affine in the loops, and cannot wrap.
std::optional<IndexExpr> as_position(const Body& body, int at) {
  const Value& value = body[at];
  if (value.type != i32 && value.type != i64) return std::nullopt;
  std::optional<IndexExpr> position;
  if (value.op == Op::literal) position = value.literal.integer;
  if (value.op == Op::index) position = value.access.index[0];
  if (value.op == Op::cast) position = as_position(body, value.operands[0]);
  if (value.op == Op::add || value.op == Op::subtract) {
    const auto a = as_position(body, value.operands[0]), b = as_position(body, value.operands[1]);
    if (a && b) position = value.op == Op::add ? *a + *b : *a - *b;
  }
  constexpr Index farthest = 1 << 30;
  return position && position->is_affine() && position->bounds().min > -farthest &&
                 position->bounds().max < farthest
             ? position
             : std::nullopt;
}

// Adds conditions under which the test has that outcome, and says whether it could.
bool require_outcome(const Body& body, int test, bool outcome, Guard& guard) {
  const Value& value = body[test];
  const auto [a, b, none] = value.operands;
  if (value.op == Op::bit_not) return require_outcome(body, a, !outcome, guard);
  if (value.op == (outcome ? Op::bit_and : Op::bit_or))
    return require_outcome(body, a, outcome, guard) && require_outcome(body, b, outcome, guard);
  if (value.op != Op::less && value.op != Op::less_equal) return false;
  const auto low = as_position(body, a), high = as_position(body, b);
  if (!low || !high) return false;
  const IndexExpr margin = *high - *low - (value.op == Op::less ? 1 : 0);
  guard.require(outcome ? margin : IndexExpr(-1) - margin);
  return true;
}

}  // namespace

Attention with_quick_score(Attention attention) {
  attention.score = unrounded_score(attention);
  attention.score = unscaled(attention, attention.score).value_or(attention.score);
  attention.rate *= attention.unit;
  return attention;
}

PositionMasks position_masks(const Attention& attention) {
  const Body& body = attention.nest.body;
  const auto closes = [&](int at) {
    return body[at].op == Op::literal && body[at].literal.real < 0;
  };
  PositionMasks masks;
  for (const int at : needed_values(body.values(), {attention.score})) {
    const auto [test, yes, no] = body[at].operands;
    Guard is_open;
    if (body[at].op != Op::select || closes(yes) == closes(no) ||
        !require_outcome(body, test, closes(no), is_open))
      continue;
    masks.all_are_open.require(is_open);
    masks.choices[at] = closes(no) ? yes : no;
  }
  return masks;
}

}  // namespace tilewright::detail
