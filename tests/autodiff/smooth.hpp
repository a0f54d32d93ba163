// Random formulas that are smooth almost everywhere, and gradients checked by central differences.
#pragma once

#include "tests/support/checks.hpp"
#include "tests/support/dice.hpp"

namespace tilewright::testing {

// The elements over and over, in another shape.
Tensor refilled(const Tensor&, const Shape&);

// An f64 tensor of modest values that is not empty, made from the leaves by about that many ops.
Tensor smooth_formula(Dice&, const Tensors& leaves, int ops);

// Every element counts, and with a weight of its own.
Tensor weighted_total(Dice&, const Tensor&);

// A graph whose program "loss" sets `loss`, and whose program "main" sets `gradients`.
struct Derivation {
  Tensor input(Dice&, DType, const Shape&);  // with random values, and a variable for its gradient

  // What the variables end as. The inputs come last.
  [[nodiscard]] std::vector<Values> results(const Options&) const;
  void check_against_differences(Dice&) const;
  void check_against_reference(const Options&) const;

  Graph graph{Target::uniform(5)};
  Tensor loss = graph.variable("loss", f64, {});
  Tensors inputs = {}, gradients = {};
  std::vector<Values> initial = {};
};

// Calls `check` for each seed. TILEWRIGHT_TEST_SEED and TILEWRIGHT_TEST_COUNT choose others.
void for_seeds(Index count, const std::function<void(Index seed)>& check);

}  // namespace tilewright::testing
