// Random formulas of a given shape and dtype whose bits every backend must agree on.
#pragma once

#include "tests/support/trial.hpp"

namespace tilewright::testing {

class Formulas {
 public:
  Formulas(Dice&, Trial&, bool is_large);

  Shape shape();

  Tensor formula(const Shape&, DType, int depth);
  Tensor indices(const Shape&, Index extent);  // each in [0, extent)
  // A scatter or scatter_add into `base`, which has an axis and is not empty.
  Tensor scattered(const Tensor& base, int depth);

  Tensor new_variable(const Shape&, DType);
  DType dtype();
  // Formulas read this variable more often than the others, so that assignments to it overlap.
  void favour(const Tensor& variable) { favourite_ = {variable}; }

  std::vector<Tensor> variables;  // that programs may assign to
  std::vector<Tensor> fixed;      // constants, and variables that must keep their values

 private:
  Index long_axis(Index results);
  Tensor leaf(const Shape&, DType);
  Tensor fit(const Tensor&, const Shape&);
  Tensor operand(const Shape&, DType, int depth);
  Tensor contenders(const Shape&, DType, int depth);
  Tensor summable(const Shape&, DType, int depth);

  Tensor view(const Shape&, DType, int depth);
  Tensor joined(const Shape&, DType, int depth);
  Tensor sprawling(const Shape&, DType);
  Tensor unary(const Shape&, DType, int depth);
  Tensor binary(const Shape&, DType, int depth);
  Tensor comparison(const Shape&, int depth);
  Tensor idiom(const Shape&, DType, int depth);
  Tensor reduction(const Shape&, DType, int depth);
  Tensor contraction(const Shape&, DType, int depth);
  Tensor windowed(const Shape&, DType, int depth);
  Tensor taken(const Shape&, DType, int depth);
  // In random_loops.cpp.
  Tensors next_state(const Tensors& state, const Tensors& operands, const Tensor& table);
  Tensor iterated(const Shape&, DType, int depth);
  Tensor scanned(const Shape&, DType, int depth);
  Tensor along_lines(const Shape&, DType, int depth);

  Dice& dice_;
  Trial& trial_;
  bool is_large_;
  std::vector<DType> usual_dtypes_;
  std::vector<Tensor> favourite_, earlier_;
};

}  // namespace tilewright::testing
