// Moving formulas between stages. All of these take maps with no loops, checks or indices by data.
#pragma once

#include <optional>

#include "graph/stage/stage.hpp"

namespace tilewright::detail {

// The reader, with the writer's formula in place of each load of its array. The writer must store
// each element at its own point.
Stage inlined(const Stage& writer, Stage reader);

// A formula of arrays that are all padded alike is the same padding of that formula:
//
//   f(pad(a), pad(b))    becomes    core = f(a, b);  pad(core)
struct Unpadded {
  Stage core, padding;  // these two store and load `like`, until they are given an array
  int like;             // one of the padded arrays

  void pass_through(int array);
};
std::optional<Unpadded> unpadded(const Stage&, const std::vector<Buffer>&);

bool compute_the_same(const Stage&, const Stage&);

}  // namespace tilewright::detail
