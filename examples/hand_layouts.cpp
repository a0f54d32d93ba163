#include "examples/hand_layouts.hpp"

#include "examples/yee.hpp"

namespace examples {
namespace {

using tw::Layout;

// A pixel's channels stay together.
Example blur(std::string target, tw::Shape grid) {
  constexpr tw::Index height = 1122, width = 2200;
  const auto map = [](tw::Graph& graph, const tw::Shape& tiles) {
    for (const char* name : {"image", "blurred"})
      graph.map(graph.find(name), Layout::blocks({tiles[0], tiles[1], 1}));
  };
  return {"blur",
          std::move(target),
          [](tw::Graph& graph) { add_blur(graph, tw::f32, height, width); },
          {"image", "blurred"},
          map,
          {height, width},
          std::move(grid)};
}

// So do a cell's nine populations.
Example lattice_boltzmann(std::string target, tw::Index side, tw::Shape grid) {
  const auto map = [](tw::Graph& graph, const tw::Shape& tiles) {
    graph.map(graph.find("f"), Layout::blocks({1, tiles[0], tiles[1]}));
  };
  return {"lbm",
          std::move(target),
          [=](tw::Graph& graph) { add_lattice_boltzmann(graph, {side, side, 100}); },
          {"f"},
          map,
          {side, side},
          std::move(grid)};
}

// As in SUMMA: a block of c needs one row of a's blocks and one column of b's.
Example matmul(std::string target, tw::Index n, tw::Shape grid) {
  const auto map = [](tw::Graph& graph, const tw::Shape& tiles) {
    for (const char* name : {"a", "b", "c"}) graph.map(graph.find(name), Layout::blocks(tiles));
  };
  return {"matmul",
          std::move(target),
          [=](tw::Graph& graph) { add_matmul(graph, tw::f32, n); },
          {"a", "b", "c"},
          map,
          {n, n},
          std::move(grid)};
}

// Activations and weights share a grid, so a column of tiles holds the weights that it multiplies
// by. Each gain lies on the top row, over the columns that it scales.
Example transformer(std::string target, tw::Shape grid) {
  const auto map = [](tw::Graph& graph, const tw::Shape& tiles) {
    for (const char* name : {"x", "0.query", "0.key", "0.value", "0.output", "0.up", "0.down"})
      graph.map(graph.find(name), Layout::blocks(tiles));
    for (const char* name : {"0.gain1", "0.gain2"})
      graph.map(graph.find(name), Layout::blocks({tiles[1]}));
  };
  const Transformer model;
  return {"transformer",
          std::move(target),
          [=](tw::Graph& graph) { add_transformer(graph, model); },
          {"x", "0.query", "0.key", "0.value", "0.output", "0.up", "0.down", "0.gain1", "0.gain2"},
          map,
          {model.tokens, model.width},
          std::move(grid)};
}

// All nine arrays of a cell share a tile.
Example yee(std::string target, const tw::Shape& cells, tw::Shape grid) {
  const std::vector<std::string> fields = {"ex", "ey", "ez", "hx", "hy", "hz", "cex", "cey", "cez"};
  const auto build = [=](tw::Graph& graph) {
    graph.add_program("main", tw::repeat(100, Yee(graph, tw::f32, cells).step));
  };
  const auto map = [=](tw::Graph& graph, const tw::Shape& tiles) {
    for (const std::string& name : fields) graph.map(graph.find(name), Layout::blocks(tiles));
  };
  return {"yee", std::move(target), build, fields, map, cells, std::move(grid)};
}

}  // namespace

tw::Graph Example::unmapped() const {
  tw::Graph graph(tw::Target::preset(target));
  build(graph);
  return graph;
}

tw::Graph Example::by_hand(const tw::Shape& other_grid) const {
  tw::Graph graph = unmapped();
  map_by_hand(graph, other_grid.empty() ? grid : other_grid);
  return graph;
}

tw::Graph Example::linear() const {
  tw::Graph graph = unmapped();
  for (const std::string& variable : variables) graph.map(graph.find(variable), Layout::linear());
  return graph;
}

std::vector<Example> tile_examples() {
  return {blur("ipu-mk2", {32, 46}),
          lattice_boltzmann("ipu-mk2", 1024, {46, 32}),
          matmul("ipu-mk2", 4096, {38, 38}),
          transformer("ipu-mk2", {32, 46}),
          yee("ipu-mk2", {128, 128, 128}, {16, 13, 7}),
          blur("wormhole", {8, 8}),
          lattice_boltzmann("wormhole", 768, {8, 8}),
          matmul("wormhole", 2048, {8, 8}),
          transformer("wormhole", {8, 8}),
          yee("wormhole", {128, 128, 96}, {8, 8, 1})};
}

}  // namespace examples
