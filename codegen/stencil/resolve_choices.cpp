// Boundaries are choices by position. Within each branch of one, others are often decided: both
// sides of a periodic shift then become the same formula, and a ghost cell becomes its source.
#include <algorithm>
#include <map>
#include <tuple>

#include "codegen/stencil/sharing.hpp"
#include "graph/stage/cloner.hpp"

namespace tilewright::detail {
namespace {

constexpr int most_resolved_values = 30000;

// Whether it has no arithmetic, and copies from a neighbour somewhere.
bool copies_neighbours(const Field& field) {
  return std::ranges::any_of(field.taps, [](const Tap& tap) { return tap.offset != Offset{}; }) &&
         std::ranges::all_of(field.body.values(), [&](const Value& value) {
           return value.op == Op::tap || value.op == Op::literal || value.op == Op::hoisted ||
                  value.op == Op::holds || position_test(field, value);
         });
}

class ChoiceResolver {
 public:
  ChoiceResolver(const Pipeline& pipeline, const Field& field)
      : pipeline_(pipeline),
        old_(field),
        window_(pipeline.window.extents()),
        new_{
            .is_zero_outside = field.is_zero_outside, .points = field.points, .total = field.total},
        move_(field.body.values(), new_.body, loop_indices(window_)) {
    for (const Tap& tap : field.taps) move_.pin(tap.value, add_tap(new_, tap, type_of(tap)));
  }

  Field resolve() {
    new_.result = under(old_, old_.result, {}, {});
    for (const Access& output : old_.outputs) new_.outputs.push_back(move_(output));
    if (is_too_long()) return old_;
    return simplified(new_, window_, pipeline_.wraps);
  }

 private:
  [[nodiscard]] DType type_of(const Tap& tap) const { return pipeline_.fields[tap.field].type(); }
  [[nodiscard]] bool is_too_long() const { return std::ssize(known_) > most_resolved_values; }

  // A value of a field, at the point that is `by` away, where `known` holds.
  int under(const Field& field, int at, const Offset& by, const Guard& known) {
    if (is_too_long()) return new_.body.literal(field.body[at].type, {});
    const auto [entry, is_new] = known_.try_emplace({&field, at, by, known});
    if (is_new) entry->second = compute(field, at, by, known);
    return entry->second;
  }

  int compute(const Field& field, int at, const Offset& by, const Guard& known) {
    Value value = field.body[at];
    if (value.op == Op::tap) {
      Tap tap = *std::ranges::find(field.taps, at, &Tap::value);
      tap.offset = tap.offset + by;
      return tapped(tap, known);
    }
    if (const Guard* test = position_test(field, value)) {
      const Guard moved = test->rewrite([&](const Atom& loop) {
        return IndexExpr::loop(loop.id, window_[loop.id]) + by[loop.id];
      });
      const auto [open, if_yes, if_no] = branches_of(moved, known);
      if (if_no.never()) return under(field, value.operands[1], by, known);
      if (if_yes.never()) return under(field, value.operands[2], by, known);
      const int yes = under(field, value.operands[1], by, if_yes);
      return new_.body.select(open, yes, under(field, value.operands[2], by, if_no));
    }
    if (value.op == Op::literal || value.op == Op::hoisted) return new_.body.add(value);
    if (depends_on_position(value)) return move_(at);
    for (int& operand : value.operands) {
      if (operand >= 0) operand = under(field, operand, by, known);
    }
    return new_.body.add(value);
  }

  int tapped(const Tap& tap, const Guard& known) {
    const Field& source = pipeline_.fields[tap.field];
    Guard inside;
    bool may_wrap = false;
    for (int axis = 0; axis < grid_rank; ++axis) {
      Guard along;
      along.require_within(IndexExpr::loop(axis, window_[axis]) + tap.offset[axis], 0,
                           window_[axis]);
      may_wrap = may_wrap || (pipeline_.wraps[axis] && !known.implies(along));
      inside.require(along);
    }
    if (may_wrap || !copies_neighbours(source)) return add_tap(new_, tap, type_of(tap));
    const int copied = under(source, source.result, tap.offset, known);
    return tap.needs_zero ? new_.body.select(undecided(inside, known), copied,
                                             new_.body.literal(source.type(), {}))
                          : copied;
  }

  const Pipeline& pipeline_;
  const Field& old_;
  Shape window_;
  Field new_;
  Cloner move_;
  std::map<std::tuple<const Field*, int, Offset, Guard>, int> known_;
};

}  // namespace

Pipeline with_choices_resolved(Pipeline pipeline) {
  for (Field& field : pipeline.fields) {
    if (!field.is_input && !field.visit) field = ChoiceResolver(pipeline, field).resolve();
  }
  drop_dead_fields(pipeline);
  return pipeline;
}

}  // namespace tilewright::detail
