// The workloads at sizes that suit two machines, each with the layout that an expert would write.
#pragma once

#include <functional>

#include "examples/workloads.hpp"

namespace examples {

struct Example {
  std::string name, target;
  std::function<void(tw::Graph&)> build;
  std::vector<std::string> variables;
  // The hand layout, given a grid of tiles for `cells`. `grid` is the best that a sweep has found.
  std::function<void(tw::Graph&, const tw::Shape& grid)> map_by_hand;
  tw::Shape cells, grid;

  [[nodiscard]] tw::Graph unmapped() const;
  [[nodiscard]] tw::Graph by_hand(const tw::Shape& other_grid = {}) const;
  [[nodiscard]] tw::Graph linear() const;
};

// "blur", "lbm", "matmul", "transformer" and "yee", on "ipu-mk2" and on "wormhole".
std::vector<Example> tile_examples();

}  // namespace examples
