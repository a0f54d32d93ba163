// A generated graph with its data, and the comparison of a backend with the reference on it.
#pragma once

#include <map>
#include <set>

#include "tests/support/backends.hpp"
#include "tests/support/dice.hpp"

namespace tilewright::testing {

// Steps and mappings are numbered as they are offered. Generating a seed again with some numbers
// left out changes nothing else, which is how a failure is cut down.
class Trial {
 public:
  Trial(Target, std::set<int> left_out);

  Tensor variable(DType, const Shape&, Values initial);
  Tensor storage(const Tensor& added) { return storages_.emplace_back(added); }
  Program stream_out(const Tensor& value);
  Program stream_in(const Tensor& destination);
  Program offer(const Program& step);  // the step, or nothing when it is left out
  void offer_mapping(const Tensor& view, Index seed);
  void map_the_rest(Index seed);
  void finish(const Program& main, Index runs);

  [[nodiscard]] const Graph& graph() const { return graph_; }
  [[nodiscard]] int parts() const { return parts_; }
  [[nodiscard]] const std::string& description() const { return description_; }

  // What each stream carried and each variable ends as, by name. `graph` is this trial's, or a
  // copy.
  [[nodiscard]] std::map<std::string, Values> run(const Graph& graph, const Options&) const;
  // Empty when the graph gives the same bits under `options` as this trial's on the reference.
  [[nodiscard]] std::string disagreement(const Graph& graph, const Options&) const;

 private:
  struct Stream {
    std::string name;
    DType dtype;
    bool incoming;
  };
  bool keep_next_part();

  Graph graph_;
  std::set<int> left_out_;
  int parts_ = 0;
  Index runs_ = 1;
  std::vector<std::pair<std::string, Values>> initial_;
  std::vector<Tensor> storages_;
  std::vector<std::pair<Tensor, Index>> mappings_;  // each with its seed
  std::vector<Stream> streams_;
  std::string description_;
};

using Generator = Trial (*)(Index seed, const std::set<int>& left_out);

// Views, overlapping assignments, reductions, indexing, control flow and streams, in every dtype.
Trial random_program(Index seed, const std::set<int>& left_out = {});
// The same, over tensors large enough for many work-groups, tiled products and deep reductions.
Trial random_large_program(Index seed, const std::set<int>& left_out = {});
// Chains of stencils under `repeat`, with sources, probes and boundary layers.
Trial random_stencil(Index seed, const std::set<int>& left_out = {});
// Multigrid cycles, and a loop whose step depends on a maximum.
Trial random_cycle(Index seed, const std::set<int>& left_out = {});

// Checks `count` seeds against the reference; on OpenCL, each under a random schedule. A failure
// prints its seed and the smallest program found that still fails. TILEWRIGHT_TEST_SEED and
// TILEWRIGHT_TEST_COUNT replace the first seed and the count.
void check_seeds(Generator, Backend, Index count);

}  // namespace tilewright::testing
