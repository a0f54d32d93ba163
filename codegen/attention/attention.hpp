// A nest seen as attention: for each query, the values mixed by weights that are exponential in the
// keys' scores. A kernel keeps three sums for a query as the keys pass by:
//
//   peak  = the largest score
//   total = the sum of exp(rate * (score - peak)) * total_gate
//   mix   = the sum of exp(rate * (score - peak)) * mix_gate * value
//
// The rest of the user's formula is then evaluated once, for a key whose score is the peak. So any
// spelling of the softmax keeps its meaning, for a row that is masked whole too.
#pragma once

#include <optional>

#include "codegen/contraction/contraction.hpp"

namespace tilewright::detail {

// The `slot` of each reduction in the nest tells what it is.
enum ReductionRole { statistic_of_keys, dot_product, mix_of_values };

struct SoftmaxSums {
  int peak, total, mix;
};

struct Attention {
  Nest nest;
  Axis batch, queries, columns;  // the parallel loops
  Axis keys, depth;              // the reduced ones

  // Values of the nest's body.
  int query = -1, key = -1, value = -1;
  int dot = -1;                        // of the query and the key
  int score = -1;                      // a formula of that
  int weight = -1;                     // of the value, as the user has spelled it
  int total_gate = -1, mix_gate = -1;  // -1 stands for 1
  int is_masked = -1;     // whether the key adds nothing, whatever the dot product; -1 for never
  SoftmaxSums sums = {};  // stand-ins, from which the nest's stores follow
  double rate = 1;
  double unit = 1;  // a score of 1 here is so much in the user's formula
  // A row that is masked whole is then NaN only if a gate is open, so the sums must count those.
  bool gates_select = false;

  struct Position {
    IndexExpr batch = {}, query = {}, column = {}, key = {}, depth = {};
  };
  [[nodiscard]] Indices point(const Position&) const;
  [[nodiscard]] bool suits_lanes(const Axis&) const;  // along its innermost loop
  [[nodiscard]] DType type() const { return nest.body[dot].type; }
};

// The nest's reduced loops are those of so many keys, and then those of the dot product.
std::optional<Attention> match_attention(Nest, Index keys);

}  // namespace tilewright::detail
