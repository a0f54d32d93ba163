// Seeded random choices, shapes, data, views and layouts.
#pragma once

#include <random>

#include "tests/support/values.hpp"

namespace tilewright::testing {

class Dice {
 public:
  explicit Dice(Index seed) : bits_(seed) {}

  Index between(Index low, Index high);  // both included
  Index below(Index count) { return between(0, count - 1); }
  bool one_in(Index count) { return below(count) == 0; }
  int axis(std::size_t rank) { return static_cast<int>(below(static_cast<Index>(rank))); }

  template <class Choices>
  auto pick(const Choices& choices) {
    return *std::next(std::begin(choices), below(std::ssize(choices)));
  }
  template <class T>
  T pick(std::initializer_list<T> choices) {
    return pick<std::initializer_list<T>>(choices);
  }

  Shape shape();                    // mostly small; sometimes empty, or wide enough for vectors
  Shape shape_of_size(Index size);  // a factoring
  Axes permutation(std::size_t rank);
  Boundary boundary();

  Values data(DType, Index count);            // with the odd extreme, infinity or NaN
  Values smooth_data(DType, Index count);     // reals in (-1, 1) with every bit in use
  Values small_integers(DType, Index count);  // sums and products of these are exact in any order

  // Slices, indices, permutations, reversals, reshapes and rotations: no element appears twice.
  Tensor writable_view(const Tensor&);

  // Maps the view by a random rule, or element by element, and says how.
  std::string map(Graph&, const Tensor& view);

 private:
  Tensor view_step(const Tensor&);
  Shape grid(int rank, Index tiles);

  std::mt19937_64 bits_;
};

}  // namespace tilewright::testing
