// How good the automatic mapping is, and how long it takes. Needs no device.
#include <fmt/format.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <ctime>
#include <filesystem>
#include <fstream>
#include <random>
#include <string_view>
#include <utility>

#include "bench/harness/timing.hpp"
#include "bench/mapping/network_table.hpp"
#include "bench/mapping/small_graphs.hpp"
#include "cli/command.hpp"
#include "examples/hand_layouts.hpp"

namespace {

namespace tw = tilewright;
using tw::Index, tw::Shape;

struct Flags {
  std::vector<std::string> tables;
  std::string only, network, save;
  Index sweep = 0, repeats = 3;
  Index first_seed = 1001, seeds = 200;  // the search was developed on seeds up to 600
};

Index ceil_div(Index value, Index divisor) { return (value + divisor - 1) / divisor; }

// The grids with the smallest blocks, and as many again of those that also have little surface.
std::vector<Shape> grids_to_sweep(const Shape& cells, Index tiles, Index count) {
  std::vector<Shape> grids = {{}};
  for (std::size_t axis = 0; axis < cells.size(); ++axis) {
    std::vector<Shape> finer;
    for (const Shape& grid : grids) {
      Index room = tiles;
      for (const Index parts : grid) room /= parts;
      const auto fewest = [&](Index parts) {
        return ceil_div(cells[axis], ceil_div(cells[axis], parts));
      };
      for (Index parts = 1; parts <= room; ++parts) {
        if (parts == fewest(axis + 1 < cells.size() ? parts : room))
          finer.emplace_back(grid).push_back(parts);
      }
    }
    grids = std::move(finer);
  }
  std::vector<Shape> chosen;
  for (const Index halo : {0, 2}) {
    std::ranges::stable_sort(grids, {}, [&](const Shape& grid) {
      Index volume = 1;
      for (std::size_t axis = 0; axis < grid.size(); ++axis)
        volume *= ceil_div(cells[axis], grid[axis]) + (grid[axis] > 1 ? halo : 0);
      return volume;
    });
    const auto end = grids.begin() + std::min(count / 2, std::ssize(grids));
    chosen.insert(chosen.end(), grids.begin(), end);
    grids.erase(grids.begin(), end);
  }
  return chosen;
}

std::string cycles_text(const tw::Report& report) {
  return fmt::format("{}{}", report.cycles, report.fits ? "" : " (does not fit)");
}

void quality(const Flags& flags) {
  fmt::print(
      "| Workload | Target | Automatic | By hand | Its grid | Automatic ÷ hand | Linear "
      "|\n|---|---|--:|--:|---|--:|--:|\n");
  for (const examples::Example& example : examples::tile_examples()) {
    if (!flags.only.empty() && example.name != flags.only) continue;
    tw::Graph automatic = example.unmapped();
    tw::auto_map(automatic);
    const tw::Report found = tw::estimate(automatic);
    Shape grid = example.grid;
    tw::Report hand = tw::estimate(example.by_hand());
    for (const Shape& other :
         grids_to_sweep(example.cells, automatic.target().tiles(), flags.sweep)) {
      const tw::Report report = tw::estimate(example.by_hand(other));
      if (report.fits && (!hand.fits || report.cycles < hand.cycles))
        std::tie(hand, grid) = std::pair(report, other);
    }
    fmt::print("| {} | {} | {} | {} | {} | {:.3f} | {} |\n", example.name, example.target,
               cycles_text(found), cycles_text(hand), fmt::join(grid, "×"),
               static_cast<double>(found.cycles) / static_cast<double>(hand.cycles),
               cycles_text(tw::estimate(example.linear())));
    std::fflush(stdout);
  }
}

// An IPU's rates on a few tiles.
tw::Target small_ipu(Index tiles) {
  std::string json = tw::Target::preset("ipu-mk2").json();
  constexpr std::string_view key = R"("tiles_per_device": )";
  const std::size_t count = json.find(key) + key.size();
  json.replace(count, json.find_first_not_of("0123456789", count) - count, std::to_string(tiles));
  const std::filesystem::path path =
      std::filesystem::temp_directory_path() / fmt::format("tilewright-chip-{}.json", getpid());
  std::ofstream(path) << json;
  tw::Target target = tw::Target::load(path);
  std::filesystem::remove(path);
  return target;
}

void distance_from_brute_force(const Flags& flags) {
  std::vector<double> ratios;
  for (Index at = 0; at < std::max<Index>(flags.seeds, 1); ++at) {
    tw::Graph graph = bench::small_graph(flags.first_seed + at, small_ipu);
    const auto automatic = static_cast<double>(tw::estimate(graph).cycles);
    ratios.push_back(automatic / static_cast<double>(bench::fewest_cycles(std::move(graph))));
  }
  std::ranges::sort(ratios);
  const Index count = std::ssize(ratios);
  const Index optimal = std::ranges::upper_bound(ratios, 1.0) - ratios.begin();
  fmt::print(
      "| Seeds | Median | 90th percentile | Worst | As good as brute force |\n"
      "|---|--:|--:|--:|--:|\n| {} to {} | {:.3f} | {:.3f} | {:.3f} | {:.1f}% |\n",
      flags.first_seed, flags.first_seed + count - 1, bench::median(ratios),
      ratios[ceil_div(9 * count, 10) - 1], ratios.back(),
      100 * static_cast<double>(optimal) / static_cast<double>(count));
}

// Prints a row of medians. `work` returns what it found, so that the row shows that it was done.
void time_row(const Flags& flags, const std::string& name,
              const std::function<std::string()>& work) {
  if (name.find(flags.only) == std::string::npos) return;
  std::vector<double> wall, processor;
  std::string outcome;
  while (std::ssize(wall) < std::max<Index>(flags.repeats, 1)) {
    const std::clock_t start = std::clock();
    wall.push_back(bench::seconds_of([&] { outcome = work(); }));
    processor.push_back(static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC);
  }
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  fmt::print("| {} | {:.2f} | {:.2f} | {} | {} |\n", name, bench::median(wall),
             bench::median(processor), usage.ru_maxrss / 1024, outcome);
  std::fflush(stdout);
}

void add_stencil(tw::Graph& graph, const Shape& cells, bool in_place) {
  const tw::Tensor u = graph.variable("u", tw::f32, cells);
  tw::Tensor total = u;
  for (std::size_t axis = 0; axis < cells.size(); ++axis) {
    for (const Index step : {-1, 1}) {
      Shape offsets(cells.size());
      offsets[axis] = step;
      total = total + tw::shift(u, offsets);
    }
  }
  graph.add_program("main",
                    tw::assign(in_place ? u : graph.variable("v", tw::f32, cells), total * 0.125));
}

std::string map_one_by_one(Index side) {
  tw::Graph graph(tw::Target::preset("ipu-mk2"));
  const tw::Tensor x = graph.variable("x", tw::f32, {side, side});
  std::mt19937_64 random(static_cast<std::uint64_t>(side));
  for (Index row = 0; row < side; ++row) {
    for (Index column = 0; column < side; ++column)
      graph.map(x[row][column], static_cast<Index>(random() % 1472));
  }
  std::size_t intervals = 0, runs = 0;
  for (const auto& on_tile : graph.tile_mapping(x)) intervals += on_tile.size();
  for (const auto& on_tile : graph.contiguous_regions(x)) runs += on_tile.size();
  return fmt::format("{} intervals, {} runs", intervals, runs);
}

void speed(const Flags& flags) {
  fmt::print(
      "| Case | Seconds | Processor seconds | Peak MiB so far | Outcome "
      "|\n|---|--:|--:|--:|---|\n");
  const auto plan = [&](const std::string& name, const char* target, Index devices,
                        const std::function<void(tw::Graph&)>& build) {
    time_row(flags, fmt::format("{}, {} {}", name, devices, target), [&] {
      tw::Graph graph(tw::Target::preset(target, devices));
      build(graph);
      tw::auto_map(graph);
      const tw::Report report = tw::estimate(graph);
      return fmt::format(
          "{} cycles, {}% full", cycles_text(report),
          100 * std::ranges::max(report.peak_bytes) / graph.target().bytes_per_tile());
    });
  };
  plan("blur 2200×1122", "ipu-mk1", 16,
       [](tw::Graph& graph) { examples::add_blur(graph, tw::f32, 1122, 2200); });
  plan("blur 6957×3548", "ipu-mk1", 16,
       [](tw::Graph& graph) { examples::add_blur(graph, tw::f32, 3548, 6957); });
  plan("matmul 4096³", "ipu-mk2", 1,
       [](tw::Graph& graph) { examples::add_matmul(graph, tw::f32, 4096); });
  plan("80% stencil 2 × 9699²", "ipu-mk2", 1,
       [](tw::Graph& graph) { add_stencil(graph, {9699, 9699}, false); });
  plan("80% stencil 2 × 455³", "ipu-mk2", 1,
       [](tw::Graph& graph) { add_stencil(graph, {455, 455, 455}, false); });
  plan("80% stencil in place 13716²", "ipu-mk2", 1,
       [](tw::Graph& graph) { add_stencil(graph, {13716, 13716}, true); });
  for (const Index blocks : {2, 20, 24}) {
    plan(fmt::format("transformer, {} blocks", blocks), "ipu-mk2", 4,
         [&](tw::Graph& graph) { examples::add_transformer(graph, {.blocks = blocks}); });
  }
  time_row(flags, "a million single-element maps, and both queries",
           [] { return map_one_by_one(1000); });
  for (const Index depth : {100, 1000}) {
    plan(fmt::format("7-point stencil 900×900×{}", depth), "wse-2", 1,
         [&](tw::Graph& graph) { add_stencil(graph, {900, 900, depth}, true); });
  }
}

void networks(const Flags& flags) { bench::print_networks(flags.only); }

}  // namespace

int main(int argc, char** argv) {
  Flags flags;
  const auto run = [&] {
    if (!flags.network.empty()) return bench::save_network(flags.network, flags.save);
    const char* gap = "";
    for (const auto& [name, print] :
         {std::pair("quality", &quality), std::pair("brute-force", &distance_from_brute_force),
          std::pair("speed", &speed), std::pair("networks", &networks)}) {
      if (!flags.tables.empty() && std::ranges::count(flags.tables, name) == 0) continue;
      fmt::print("{}", std::exchange(gap, "\n"));
      print(flags);
    }
  };
  return cli::execute(
      {"tilewright-mapping-bench",
       "Measure the automatic mapping",
       {{"--table",
         &flags.tables,
         "Print this table alone",
         {"quality", "brute-force", "speed", "networks"}},
        {"--network", &flags.network, "Build this network, such as bert,8,384, and print no table"},
        {"--save", &flags.save, "Save it as this graph file"},
        {"--only", &flags.only, "Only the rows with this name"},
        {"--sweep", &flags.sweep, "Try this many more grids for each hand layout"},
        {"--repeats", &flags.repeats, "Time each case this often"},
        {"--first-seed", &flags.first_seed, "The first graph to map by brute force"},
        {"--seeds", &flags.seeds, "Map this many graphs by brute force"}},
       run},
      argc, argv);
}
