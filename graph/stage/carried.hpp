// Loops within a stage's body, and the ops that take a whole line of its points.
//
// The body stays one list, so that every analysis sees a loop's loads. A `state` stands for what a
// loop carries, and a value that depends on it is open: it exists only during a pass.
//
//   v2 = state 0              v5 = carry v1 v4       the first and the next value of slot 0
//   v3 = less v2 v0           v6 = iterate v5 v3     while v3 holds
//   v4 = add v2 v2            v7 = result 0 of v6
//
// The other slots hang on a carry's third operand. An iterate runs only where its guard holds.
//
// A line op works along the stage's last loop, which is its only serial one and is never cut. Its
// operands are taken at every point of the line before its results are used at each.
//
//   scan (carry)              the state after each step
//   prefix (term, initial)    the running total by `combiner`, grouped in any way
//   sort (key)                the keys in stable order, and their i64 positions; slot 1 descends
//   fourier (real, imag)      the two parts of the forward transform
#pragma once

#include "graph/stage/body.hpp"

namespace tilewright::detail {

struct Carried {
  int slot, initial, next;
  int state;  // -1 if nothing uses it
};
std::vector<Carried> carried_by(const std::vector<Value>&, int loop);
int add_carries(Body&, int level, const std::vector<Carried>&);  // gives the loop's first operand
int add_result(Body&, int op, int slot, DType);
std::uint32_t level_bit(const std::vector<Value>&, int loop);

// For each value of a body that may still grow, a bit for each level of loop on which it is open.
class OpenLevels {
 public:
  std::uint32_t operator()(const std::vector<Value>&, int value);

 private:
  std::vector<std::uint32_t> levels_;
  bool any_ = false;
};

bool is_line_op(Op);
int line_op_of(const std::vector<Value>&);  // -1 if there is none
bool has_loops(const std::vector<Value>&);  // a line op or an iterate

// [value]: what it costs at one point of the stage, with the passes of the loops around it.
std::vector<double> costs_of_values(const Stage&, const OpCosts&, double assumed_passes);

}  // namespace tilewright::detail
