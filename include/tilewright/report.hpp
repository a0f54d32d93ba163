// What one run costs on a tile machine.
#pragma once

#include <tilewright/graph.hpp>

namespace tilewright {

namespace detail {
struct Profile;
}

struct Report {
  Index cycles = 0, compute_cycles = 0, exchange_cycles = 0, sync_cycles = 0;
  Index exchange_bytes = 0;       // received from other tiles
  std::vector<Index> peak_bytes;  // [tile]
  bool fits = true;

  // Sentences on what matters most, such as "Tile 17 holds 3.1 times the mean, mostly `bias`."
  [[nodiscard]] std::vector<std::string> findings() const;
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

// The cycles of each named list of transfers in a JSON file, by the model that `estimate` uses.
[[nodiscard]] std::vector<std::pair<std::string, Index>> replay(const Target&,
                                                                const std::filesystem::path& json);

}  // namespace tilewright
