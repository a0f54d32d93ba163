#include <algorithm>

#include "codegen/stencil/pipeline/pipeline.hpp"
#include "graph/stage/cloner.hpp"

namespace tilewright::detail {
namespace {

class Simplifier {
 public:
  Simplifier(const Field& field, const Shape& window, const Wraps& wraps)
      : old_(field),
        window_(window),
        wraps_(wraps),
        body_(field.body),
        taps_(field.taps),
        move_(field.body.values(), body_, loop_indices(window)) {}

  Field simplify() {
    for (int value = 0; value < old_.body.size(); ++value) {
      if (guard_of(value)) move_.pin(value, under(value, {}));
    }
    const int result = move_(old_.result);
    std::vector<Access> outputs;
    for (const Access& output : old_.outputs) outputs.push_back(move_(output));

    Field field{
        .is_zero_outside = old_.is_zero_outside, .points = old_.points, .total = old_.total};
    Cloner compact(body_.values(), field.body, loop_indices(window_));
    field.result = compact(result);
    for (const Access& output : outputs) field.outputs.push_back(compact(output));
    for (int value = 0; value < field.body.size(); ++value) {
      const Value& input = field.body[value];
      if (input.op == Op::tap) field.taps.emplace_back(taps_[input.slot]).value = value;
      if (input.op == Op::hoisted) field.scalars.emplace_back(value, input.slot);
    }
    return field;
  }

 private:
  [[nodiscard]] const Guard* guard_of(int select) const {
    const Value& value = old_.body[select];
    if (value.op != Op::select || old_.body[value.operands[0]].op != Op::holds) return nullptr;
    return &old_.body[value.operands[0]].access.guard;
  }

  // The value where `known` holds.
  int under(int value, const Guard& known) {
    const Guard* guard = guard_of(value);
    if (!guard) return move_(value);
    const auto [condition, yes, no] = old_.body[value].operands;
    const auto [open, if_yes, if_no] = branches_of(*guard, known);
    if (if_no.never()) return under(yes, known);
    if (if_yes.never()) return under(no, known);
    return choose(open, under(yes, if_yes), under(no, if_no));
  }

  int choose(const Guard& guard, int yes, int no) {
    const Value tapped = body_[yes];
    if (tapped.op != Op::tap || taps_[tapped.slot].needs_formula ||
        no != body_.literal(tapped.type, {})) {
      return body_.select(guard, yes, no);
    }
    Tap tap = taps_[tapped.slot];
    Guard inside;
    for (int axis = 0; axis < grid_rank; ++axis) {
      if (wraps_[axis] || axis == axis_w) continue;
      inside.require_within(IndexExpr::loop(axis, window_[axis]) + tap.offset[axis], 0,
                            window_[axis]);
    }
    const Guard rest = undecided(guard, inside);
    tap.needs_zero = tap.needs_zero || rest != guard;
    if (!tap.needs_zero) return body_.select(guard, yes, no);
    taps_.push_back(tap);
    const int slot = static_cast<int>(taps_.size()) - 1;
    return body_.select(rest, body_.add({.op = Op::tap, .type = tapped.type, .slot = slot}), no);
  }

  const Field& old_;
  const Shape& window_;
  const Wraps& wraps_;
  Body body_;
  std::vector<Tap> taps_;
  Cloner move_;
};

}  // namespace

const Guard* position_test(const Field& field, const Value& value) {
  if (value.op != Op::select) return nullptr;
  const Value& test = field.body[value.operands[0]];
  return test.op == Op::holds && !has_data(test.access) ? &test.access.guard : nullptr;
}

int add_tap(Field& field, const Tap& tap, DType type) {
  auto found = std::ranges::find_if(field.taps, [&](const Tap& other) {
    return other.field == tap.field && other.offset == tap.offset;
  });
  if (found == field.taps.end()) found = field.taps.insert(found, tap);
  found->needs_zero = found->needs_zero || tap.needs_zero;
  return field.body.add(
      {.op = Op::tap, .type = type, .slot = static_cast<int>(found - field.taps.begin())});
}

void drop_dead_fields(Pipeline& pipeline) {
  std::vector<Field>& fields = pipeline.fields;
  std::vector<bool> is_live(fields.size());
  for (std::size_t at = fields.size(); at-- > 0;) {
    is_live[at] = is_live[at] || fields[at].is_result();
    if (!is_live[at]) continue;
    for (const Tap& tap : fields[at].taps) {
      is_live[tap.field] = true;
      if (tap.needs_zero) fields[tap.field].is_zero_outside = true;
    }
  }
  std::vector<int> moved(fields.size());
  std::vector<Field> live;
  for (std::size_t at = 0; at < fields.size(); ++at) {
    if (!is_live[at]) continue;
    moved[at] = static_cast<int>(live.size());
    for (Tap& tap : fields[at].taps) tap.field = moved[tap.field];
    live.push_back(std::move(fields[at]));
  }
  fields = std::move(live);
}

Field simplified(const Field& field, const Shape& window, const Wraps& wraps) {
  return Simplifier(field, window, wraps).simplify();
}

}  // namespace tilewright::detail
