#include "codegen/nest/inlining.hpp"

#include <algorithm>
#include <set>

#include "codegen/nest/sink_choices.hpp"
#include "graph/stage/cloner.hpp"

namespace tilewright::detail {
namespace {

// [value]: what holds wherever it matters, by the choices that take it.
std::vector<Guard> where_used(const Stage& stage) {
  std::vector<std::optional<Guard>> known(stage.body.size());
  const auto use = [&](int value, const Guard& guard) {
    Guard common;
    for (const IndexExpr& condition : guard.conditions()) {
      if (!known[value] || std::ranges::count(known[value]->conditions(), condition) > 0)
        common.require(condition);
    }
    known[value] = common;
  };
  for (const int result : stage.results) use(result, {});
  std::vector<Guard> guards(stage.body.size());
  for (std::size_t at = stage.body.size(); at-- > 0;) {
    const Value& value = stage.body[at];
    guards[at] = known[at].value_or(Guard());
    const auto [test, yes, no] = value.operands;
    if (value.op == Op::select && stage.body[test].op == Op::holds) {
      const Branches branches = branches_of(stage.body[test].access.guard, guards[at]);
      use(yes, branches.if_yes);
      use(no, branches.if_no);
    } else {
      for_each_input(value, [&](int input) { use(input, guards[at]); });
    }
  }
  return guards;
}

// [value]: the array from which it takes one element at every point, by position. Else -1.
std::vector<int> copied_arrays(const Stage& stage) {
  const std::vector<Guard> known = where_used(stage);
  std::vector<int> arrays(stage.body.size(), -1);
  for (std::size_t at = 0; at < arrays.size(); ++at) {
    const Value& value = stage.body[at];
    const auto [test, yes, no] = value.operands;
    if (value.op == Op::load && known[at].implies(value.access.guard))
      arrays[at] = value.access.buffer;
    if (value.op == Op::select && stage.body[test].op == Op::holds && arrays[yes] == arrays[no])
      arrays[at] = arrays[yes];
  }
  return arrays;
}

}  // namespace

Stage inlined(const Stage& writer, Stage reader) {
  const std::vector<Guard> known = where_used(reader);
  Body body;
  Cloner move(reader.body, body, loop_indices(reader.extents));
  for (int at = 0; at < std::ssize(reader.body); ++at) {
    const Value& load = reader.body[at];
    if (load.op != Op::load || load.access.buffer != writer.store.buffer) continue;
    std::map<int, Guard> within;  // so that a scalar stays one load
    for (int loop = 0; loop < writer.parallel; ++loop) within[loop] = load.access.guard;
    const int value =
        Cloner(writer.body, body, load.access.index, {}, within)(writer.results[load.part]);
    move.pin(at, body.select(undecided(load.access.guard, known[at]), value,
                             body.literal(load.type, {})));
  }
  for (int& result : reader.results) result = move(result);
  reader.store = move(reader.store);
  reader.body = body.values();
  drop_unused_values(reader);
  return with_choices_sunk(std::move(reader));
}

void Unpadded::pass_through(int array) {
  core.store.buffer = array;
  for (Value& value : padding.body) {
    if (value.op == Op::load) value.access.buffer = array;
  }
}

std::optional<Unpadded> unpadded(const Stage& stage, const std::vector<Buffer>& arrays) {
  const std::vector<int> copied = copied_arrays(stage);
  const auto is_padded = [&](int at) { return copied[at] >= 0 && stage.body[at].op == Op::select; };
  std::set<int> operands;  // that are padded
  for (const int at : needed_values(stage.body, stage.results, is_padded)) {
    const Value& value = stage.body[at];
    const auto is_fixed = [](const IndexExpr& index) { return index.is_constant(); };
    if (!value.access.guard.always() || !std::ranges::all_of(value.access.index, is_fixed))
      return std::nullopt;
    for_each_input(value, [&](int input) {
      if (is_padded(input)) operands.insert(input);
    });
  }
  if (operands.empty() || stage.results.size() > 1) return std::nullopt;

  const int like = copied[*operands.begin()];
  const Shape& shape = arrays[like].shape;
  if (arrays[like].dtype != arrays[stage.store.buffer].dtype ||
      shape.size() != stage.extents.size() || product(shape) > product(stage.extents))
    return std::nullopt;
  Body core, padding;
  Cloner to_core(stage.body, core, loop_indices(shape));
  Cloner to_padding(stage.body, padding, loop_indices(stage.extents));
  to_padding.on_load = [&](Value load) {
    load.access.buffer = like;
    return padding.add(std::move(load));
  };
  const int padded = to_padding(*operands.begin());
  for (const int at : operands) {
    if (!arrays[copied[at]].is_laid_out_as(arrays[like]) || to_padding(at) != padded)
      return std::nullopt;
    to_core.pin(at, core.load({copied[at], loop_indices(shape), {}}, stage.body[at].type));
  }

  Unpadded parts{stage, stage, like};
  parts.core.extents = shape;
  parts.core.results = {to_core(stage.results[0])};
  parts.core.body = core.values();
  parts.core.store = {like, loop_indices(shape), {}};
  parts.padding.results = {padded};
  parts.padding.body = padding.values();
  return parts;
}

bool compute_the_same(const Stage& a, const Stage& b) {
  if (a.extents != b.extents) return false;
  Body both;
  Cloner first(a.body, both, loop_indices(a.extents)),
      second(b.body, both, loop_indices(b.extents));
  return std::ranges::equal(a.results, b.results,
                            [&](int mine, int other) { return first(mine) == second(other); });
}

}  // namespace tilewright::detail
