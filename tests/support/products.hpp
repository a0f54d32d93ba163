// Sums of products, and their values by plain loops.
#pragma once

#include "tests/support/checks.hpp"
#include "tests/support/dice.hpp"

namespace tilewright::testing {

// An input of small integers, on which every order of summing gives the same result.
struct Operand {
  Operand(Batch& batch, Dice& dice, Shape extents, DType dtype = f32)
      : shape(std::move(extents)),
        values(dice.small_integers(dtype, size_of(shape))),
        tensor(batch.input(dtype, shape, values)) {}
  [[nodiscard]] long double at(const Shape& index) const {
    return values[flat_index(index, shape)].re;
  }

  Shape shape;
  Values values;
  Tensor tensor;
};

// Forgives only the sign of a zero.
void expect_sums(Batch&, const Tensor& formula, const Values& sums, Line = Line::current());

// One loop for each letter. The batch gets `formula`, or else the einsum of the same labels.
void add_einsum(Batch&, const std::vector<std::string>& inputs, const std::string& output,
                DType = f32, const std::function<Tensor(const std::vector<Tensor>&)>& formula = {});

// The convolution and both its gradients, from one loop over every product.
void add_convolution(Batch&, const Shape& images, const Shape& filters, const Conv&);

}  // namespace tilewright::testing
