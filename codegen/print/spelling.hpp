// How types, numbers and ops are spelled in OpenCL C.
#pragma once

#include "codegen/ir/expr.hpp"

namespace tilewright::detail::ir {

// The functions and types that kernels use, each after those that it uses itself.
class Prelude {
 public:
  // `definition` is called only if the name is new. Returns the name.
  std::string need(std::string name, const std::function<std::string()>& definition);
  void include(const Prelude&);
  [[nodiscard]] std::string text() const;

 private:
  struct Helper {
    std::string name, definition;
  };
  std::vector<Helper> helpers_;
};

std::string lane_suffix(Index lanes);
std::string type_name(Type);  // a boolean is an int, and f16 and bf16 are ushorts
std::string number_text(DType, Scalar);
std::string conversion_text(Type to, const std::string& operand);
std::string_view operator_of(Op);

// Of an Apply. The operands bind as tightly as names do.
std::string op_text(const ExprNode&, const std::vector<std::string>& operands);

}  // namespace tilewright::detail::ir
