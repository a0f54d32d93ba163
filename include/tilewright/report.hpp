// What one run costs on a tile machine.
#pragma once

#include <tilewright/graph.hpp>

namespace tilewright {

namespace detail {
struct Profile;
}

// The part of a run that falls to one named formula, with all whose names nest in its own.
struct LayerCost {
  std::string name;
  Index cycles = 0, compute_cycles = 0, exchange_cycles = 0;  // the rest are for syncs
  Index exchange_bytes = 0;
  Index stored_bytes = 0;        // of the variables and constants that it uses
  Index peak_bytes = 0;          // on the fullest tile, while it runs
  double operations = 0;         // a multiply and an add are two
  double share_of_roofline = 0;  // the cycles that its tiles' peak rates allow, over its own
  std::string bound;             // what takes the most cycles, such as "matrix unit"
};

struct Report {
  Index cycles = 0, compute_cycles = 0, exchange_cycles = 0, sync_cycles = 0;
  Index exchange_bytes = 0;       // received from other tiles
  std::vector<Index> peak_bytes;  // [tile]
  bool fits = true;

  // Sentences on what matters most, such as "Tile 17 holds 3.1 times the mean, mostly `bias`."
  [[nodiscard]] std::vector<std::string> findings() const;
  // In running order, with "a" before "a/b". Work outside named formulas is "(unnamed)".
  [[nodiscard]] std::vector<LayerCost> layers() const;
  [[nodiscard]] std::string layers_text(Index depth = 3) const;  // a table, to that level of names
  [[nodiscard]] std::string json() const;
  // One page that works offline. With a second report it shows the two side by side.
  void save_html(const std::filesystem::path&) const;
  void save_html(const std::filesystem::path&, const Report& beside) const;
  // The timeline in Chrome's trace format, which Perfetto opens.
  void save_trace(const std::filesystem::path&) const;

  std::shared_ptr<const detail::Profile> profile_ = {};  // not part of the public interface
};

// Costs one run on the graph's target without holding any data. Works when it does not fit, too.
[[nodiscard]] Report estimate(const Graph&, std::string_view program = "main");

// A table with a row for each target, on the fewest of its chips that hold the graph. What the
// graph has mapped is left out, since it is for one target.
[[nodiscard]] std::string compare_targets(const Graph&, const std::vector<Target>&,
                                          std::string_view program = "main");

// The cycles of each named list of transfers in a JSON file, by the model that `estimate` uses.
[[nodiscard]] std::vector<std::pair<std::string, Index>> replay(const Target&,
                                                                const std::filesystem::path& json);

}  // namespace tilewright
