// One nest of loops around the values and stores of one or more stages.
#pragma once

#include <set>

#include "graph/stage/cloner.hpp"
#include "graph/stage/loops.hpp"

namespace tilewright::detail {

// Accesses here have one index: an address that counts real numbers, two to a complex element.
struct Store {
  Access access;  // with no buffer, the value is a `checked` that must be evaluated
  int value = -1;
  bool once = false;  // for each point of the parallel loops, after the reductions
  bool adds = false;  // atomically, to what is there
};

// Every point does all its loads before its stores, and stores nothing that another point loads.
// A value with Op::reduce combines its operand over the reduced loops.
struct Nest {
  Shape extents;
  std::vector<bool> is_reduced;  // [loop]
  bool in_order = false;         // the "reduced" loops run in order, and see each other's stores
  Body body;
  std::vector<Store> stores;
  bool takes_choices = true;  // false in a schedule's helper nest, which has no tunable parameters

  [[nodiscard]] int loops() const { return static_cast<int>(extents.size()); }
  [[nodiscard]] Index volume(bool reduced) const;
  [[nodiscard]] std::vector<int> live_values() const;
  [[nodiscard]] std::vector<Access> loads() const;  // the live ones
  [[nodiscard]] std::set<int> written() const;      // arrays
  [[nodiscard]] std::vector<int> reductions() const;
  // [value]: how many reductions must end, one after the other, before it is known.
  [[nodiscard]] std::vector<int> levels() const;
  [[nodiscard]] int passes() const;  // over the reduced loops
};

inline Op combiner_of(const Value& reduction) { return reduction.combiner; }
Value reduction_of(Op combiner, DType, int operand);
Index parts_of(const Buffer&);  // real numbers to an element
Access flattened(const Access&, const std::vector<Buffer>&, int part);

Nest nest_of(const Stage&, const std::vector<Buffer>&);
std::string text(const Nest&, const std::vector<Buffer>&);

int line_op_of(const Nest&);  // the live one, or -1

// The same work in new loops; `point` gives each old loop in their terms. Dead values are dropped.
Nest reindexed(const Nest&, Shape extents, std::vector<bool> is_reduced, const Indices& point);

// Drops loops of one point, and makes one loop of any two over which every access steps evenly.
Nest merge_loops(Nest, bool merges = true);

// Cuts loops in two where that rids the indices of divisions, as after a reshape.
Nest split_loops(Nest, const std::vector<Buffer>&);

// The loops along which most bytes are contiguous, best first. Loops with none are left out.
std::vector<int> contiguous_loops(const Nest&, const std::vector<Buffer>&);

// Of explicit vectors. With `may_gather`, each lane may load from a position that is data.
bool can_be_lanes(const Nest&, int loop, bool may_gather = false);

}  // namespace tilewright::detail
