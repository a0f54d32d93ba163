// Reverse-mode differentiation of formulas and of whole programs; see docs/derivatives.md.
#pragma once

#include <tilewright/graph.hpp>
#include <tilewright/ops.hpp>

namespace tilewright {

// The gradients of a real scalar, as ordinary formulas. That by a complex tensor is
// dL/d(re) + i dL/d(im).
[[nodiscard]] Tensors grad(const Tensor& loss, const Tensors& with_respect_to);

// A program that runs `forward` and takes `loss` of what that leaves. The second variable of each
// pair then gets the gradient by the value with which the first began, and all others are as
// `forward` left them. A loop keeps at most `checkpoints` copies of its state, in new variables of
// the graph, and computes the other states again.
[[nodiscard]] Program adjoint(Graph&, const Program& forward, const Tensor& loss,
                              const std::vector<std::pair<Tensor, Tensor>>& gradients,
                              Index checkpoints = 16);

}  // namespace tilewright
