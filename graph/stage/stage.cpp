#include "graph/stage/stage.hpp"

#include <limits>

#include "graph/base/error.hpp"
#include "graph/stage/carried.hpp"

namespace tilewright::detail {

std::string text(const Access& access, const std::vector<Buffer>& buffers) {
  std::string indices;
  for (const IndexExpr& index : access.index)
    indices += (indices.empty() ? "" : ", ") + text(index);
  return fmt::format("{}[{}]{}", buffers[access.buffer].name, indices,
                     access.guard.always() ? "" : " if " + text(access.guard));
}

std::string text(const Value& value, const std::vector<Buffer>& buffers) {
  switch (value.op) {
    case Op::literal:
      return kind_of(value.type) == Kind::real ? fmt::format("{}", value.literal.real)
                                               : std::to_string(value.literal.integer);
    case Op::index:
      return text(value.access.index[0]);
    case Op::holds:
      return text(value.access.guard);
    case Op::load: {
      const bool complex = kind_of(buffers[value.access.buffer].dtype) == Kind::complex;
      return (complex ? (value.part == 0 ? "real " : "imag ") : "") + text(value.access, buffers) +
             (value.is_owners_only ? " where owned" : "");
    }
    case Op::checked:
      return fmt::format("v{} checked below {}", value.operands[0], value.literal.integer);
    case Op::state:
      return fmt::format("state {}{}", value.slot, std::string(value.literal.integer, '\''));
    case Op::result:
      return fmt::format("result {} of v{}", value.slot, value.operands[0]);
    case Op::iterate:
      return fmt::format("iterate v{} while v{}, at most {}", value.operands[0], value.operands[1],
                         value.literal.integer);
    default:
      std::string call(name_of(value.op));
      for (const int operand : value.operands) {
        if (operand >= 0) call += fmt::format(" v{}", operand);
      }
      return call;
  }
}

DType register_type(DType dtype) {
  if (dtype == i8 || dtype == u8) return i32;
  return dtype == f16 || dtype == bf16 ? f32 : part_of(dtype);
}

void for_each_input(const Access& access, const std::function<void(int)>& visit) {
  if (access.index.empty() && access.guard.always()) return;
  const auto visit_data = [&](const Atom& leaf) {
    if (leaf.kind == Atom::Kind::data) visit(leaf.id);
  };
  for (const IndexExpr& index : access.index) index.for_each_leaf(visit_data);
  for (const IndexExpr& condition : access.guard.conditions()) condition.for_each_leaf(visit_data);
}

void for_each_input(const Value& value, const std::function<void(int)>& visit) {
  for (const int operand : value.operands) {
    if (operand >= 0) visit(operand);
  }
  for_each_input(value.access, visit);
}

Access rewrite(const Access& access, const std::function<IndexExpr(const Atom&)>& replacement) {
  Access rewritten{access.buffer, {}, access.guard.rewrite(replacement)};
  for (const IndexExpr& index : access.index) rewritten.index.push_back(index.rewrite(replacement));
  return rewritten;
}

std::vector<const Access*> loads_of(const Stage& stage) {
  std::vector<const Access*> loads;
  for (const Value& value : stage.body) {
    if (value.op == Op::load) loads.push_back(&value.access);
  }
  return loads;
}

void drop_unused_values(Stage& stage) {
  std::vector<bool> used(stage.body.size());
  const auto use = [&](int value) { used[value] = true; };
  for (const int result : stage.results) use(result);
  for_each_input(stage.store, use);
  OpenLevels open;
  for (std::size_t at = stage.body.size(); at-- > 0;) {
    if (stage.body[at].op == Op::checked && open(stage.body, static_cast<int>(at)) == 0)
      used[at] = true;
    if (used[at]) for_each_input(stage.body[at], use);
  }

  std::vector<int> moved(stage.body.size(), -1);
  const auto renumber = [&](const Atom& leaf) {
    return leaf.kind == Atom::Kind::data ? IndexExpr::data(moved[leaf.id], leaf.bounds.max + 1)
                                         : IndexExpr::loop(leaf.id, leaf.bounds.max + 1);
  };
  const auto renumber_data = [&](Access& access) {
    bool has_data = false;
    for_each_input(access, [&](int) { has_data = true; });
    if (has_data) access = rewrite(access, renumber);
  };
  std::vector<Value> kept;
  for (std::size_t at = 0; at < stage.body.size(); ++at) {
    if (!used[at]) continue;
    moved[at] = static_cast<int>(kept.size());
    Value& value = kept.emplace_back(std::move(stage.body[at]));
    for (int& operand : value.operands) operand = operand < 0 ? operand : moved[operand];
    renumber_data(value.access);
  }
  stage.body = std::move(kept);
  renumber_data(stage.store);
  for (int& result : stage.results) result = moved[result];
}

bool has_data(const Access& access) {
  bool found = false;
  for_each_input(access, [&](int) { found = true; });
  return found;
}

Scalar identity_of(Op combiner, DType dtype) {
  const bool real = kind_of(dtype) >= Kind::real;
  if (combiner == Op::add) return {};
  if (combiner == Op::multiply) return real ? Scalar{.real = 1} : Scalar{.integer = 1};
  const bool highest = combiner == Op::minimum;
  if (dtype == boolean) return {.integer = highest ? 1 : 0};
  const double infinity = std::numeric_limits<double>::infinity();
  return convert({.real = highest ? infinity : -infinity}, f64, dtype);  // integers saturate
}

std::string label_of(const Buffer& buffer) {
  const std::string& formula = buffer.annotation.name;
  return formula.empty() ? buffer.name : fmt::format("{} of {}", buffer.name, formula);
}

std::string text(const Stage& stage, const std::vector<Buffer>& buffers) {
  std::string lines = "stage";
  for (int loop = 0; std::cmp_less(loop, stage.extents.size()); ++loop) {
    if (loop == stage.parallel) {
      lines += stage.combiner ? fmt::format(" {} over", name_of(*stage.combiner)) : " in order";
    }
    lines += fmt::format(" i{} < {}", loop, stage.extents[loop]);
  }
  for (const std::string& name : stage.names) lines += "  " + text(Annotation{name});
  lines += '\n';
  for (std::size_t at = 0; at < stage.body.size(); ++at) {
    const Value& value = stage.body[at];
    lines += fmt::format("  v{}: {} = {}\n", at, name_of(value.type), text(value, buffers));
  }
  lines += stage.accumulates ? "  accumulate" : "  store";
  for (const int result : stage.results) lines += fmt::format(" v{}", result);
  return lines + " to " + text(stage.store, buffers) + '\n';
}

}  // namespace tilewright::detail
