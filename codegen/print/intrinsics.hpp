// How intrinsics are spelled in OpenCL C: mostly as calls of functions in the prelude.
#pragma once

#include "codegen/print/spelling.hpp"

namespace tilewright::detail::ir {

// An operand of a call, in each way that one may be needed.
struct Operand {
  std::string text;  // which binds as tightly as a name does
  // Of an address: an integer, which unlike a pointer may lie outside the array; the array and the
  // element apart; and the type of its elements.
  std::string integer = {}, array = {}, element = {};
  Type pointee = {};
};

std::string call_text(const ExprNode& call, const std::vector<Operand>&, Prelude&);

// A struct whose `lanes` are a vector at any element's address.
std::string unaligned_type(Type, Prelude&);

// Each part of the family has a file of its own, and returns nothing for the others'.
std::optional<std::string> lane_call_text(const ExprNode&, const std::vector<Operand>&, Prelude&);
std::optional<std::string> ptx_call_text(const ExprNode&, const std::vector<Operand>&, Prelude&);
std::optional<std::string> hopper_call_text(const ExprNode&, const std::vector<Operand>&, Prelude&);

std::string ptx_statement(const std::string& instruction);  // one with no operands

// How PTX multiplies one type of factor.
struct PtxProduct {
  std::string_view factor, sum;
  int depth;
  char constraint;  // of the sums' registers
};
PtxProduct ptx_product(DType factor);

}  // namespace tilewright::detail::ir
