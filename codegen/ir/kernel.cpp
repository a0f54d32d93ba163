#include "codegen/ir/kernel.hpp"

namespace tilewright::detail::ir {

int Kernel::add(Variable variable) {
  variable.use = make(Use{static_cast<int>(variables.size())}, variable.type);
  variables.push_back(std::move(variable));
  return static_cast<int>(variables.size()) - 1;
}

int Kernel::add(Array array) {
  arrays.push_back(std::move(array));
  return static_cast<int>(arrays.size()) - 1;
}

bool Kernel::uses_pool(bool to_write) const {
  return std::ranges::any_of(arrays, [&](const Array& array) {
    return array.is_pooled && (array.is_written || array.may_alias) == to_write;
  });
}

Index Kernel::local_bytes() const {
  Index bytes = 0;
  for (const Array& array : arrays) {
    if (array.space == Space::local)
      bytes += array.size * array.type.lanes * size_of(array.type.element);
  }
  return bytes;
}

bool Kernel::has_barriers() const {
  bool any = false;
  for_each_stmt(body, [&](const Stmt& stmt) { any = any || stmt.as<Barrier>(); });
  return any;
}

void for_each_stmt(const Block& block, const std::function<void(const Stmt&)>& visit) {
  for (const Stmt& stmt : block) {
    visit(stmt);
    for_each_stmt(stmt.body, visit);
  }
}

void for_each_node(const Block& block, const std::function<void(const ExprNode&)>& visit) {
  for_each_stmt(block, [&](const Stmt& stmt) {
    if (stmt.condition) for_each_node(stmt.condition, visit);
    for (const Expr& operand : stmt.operands) for_each_node(operand, visit);
  });
}

void rewrite(Block& block, const Rule& rule) {
  for (Stmt& stmt : block) {
    if (stmt.condition) stmt.condition = rewrite(stmt.condition, rule);
    for (Expr& operand : stmt.operands) operand = rewrite(operand, rule);
    rewrite(stmt.body, rule);
  }
}

}  // namespace tilewright::detail::ir
