// Short Fourier transforms in registers.
#pragma once

#include "codegen/ir/builder.hpp"

namespace tilewright::detail {

struct Complex {
  ir::Expr real, imag;

  [[nodiscard]] Complex swapped() const { return {imag, real}; }
};
using Complexes = std::vector<Complex>;

Complex times(ir::Builder&, const Complex&, const Complex&);
Complexes butterfly(ir::Builder&, const Complexes&);  // the forward transform

}  // namespace tilewright::detail
