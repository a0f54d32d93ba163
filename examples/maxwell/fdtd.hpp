// An FDTD run: the graph, its engine, and what the host keeps between batches of steps.
#pragma once

#include "examples/maxwell/fdtd_graph.hpp"

namespace maxwell {

class Fdtd {
 public:
  Fdtd(const Scene&, tw::DType real, tw::Graph = {}, const tw::Options& = {});

  void advance(Index steps);
  [[nodiscard]] Index steps_done() const { return steps_done_; }

  [[nodiscard]] tw::Engine& engine() { return engine_; }
  [[nodiscard]] const Fields& fields() const { return graph_.fields; }
  [[nodiscard]] std::vector<double> series(std::size_t probe) const;  // one value after each step
  // The monitor's transform over that of the first source's waveform, as [frequency, x, y, z]. It
  // is what FDFD gives, once a pulse has died away.
  [[nodiscard]] Fields spectrum(std::size_t monitor) const;

  // A checkpoint suits any backend and number of ranks. The old file stays until the new is whole.
  void save_checkpoint(const std::filesystem::path&);
  void restore_checkpoint(const std::filesystem::path&);

 private:
  void advance_within_window(Index steps);
  void sample();
  [[nodiscard]] double time_of(Field, Index steps_done) const;
  [[nodiscard]] double source_time(const Source&, Index step) const;

  Scene scene_;
  bool writes_files_;
  Index sample_period_;
  FdtdGraph graph_;
  tw::Engine engine_;
  Index steps_done_ = 0;
  std::vector<double> recorded_;  // [step, probe]
};

}  // namespace maxwell
