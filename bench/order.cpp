// Sorting, and sums whose order does not matter.
#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "bench/harness/timing.hpp"
#include "bench/suites.hpp"

namespace bench {
namespace {

// Along the last axis. The element at a rank has that many below it, but for ties.
void sorting(Trial& trial, const Shape& shape, bool gives_positions) {
  const Tensor x = trial.input(shape),
               sorted = trial.output(shape, gives_positions ? tw::i64 : tw::f32);
  trial.peers_run("sort", fmt::format(R"("positions": {})", gives_positions));
  trial.start(tw::assign(sorted, gives_positions ? tw::argsort(x) : tw::sort(x))).run();
  for (const Shape& index : trial.sample_indices(shape, 4)) {
    const std::vector<float> line = trial.engine().read<float>(shape.size() > 1 ? x[index[0]] : x);
    const double found = trial.at(sorted, index);
    const double key = gives_positions ? line.at(static_cast<std::size_t>(found)) : found;
    const Index below = std::ranges::count_if(line, [&](double other) { return other < key; });
    const Index ties = std::count(
        line.begin(), gives_positions ? line.begin() + static_cast<Index>(found) : line.end(), key);
    if (gives_positions ? index.back() != below + ties
                        : index.back() < below || index.back() >= below + ties)
      throw tw::Error(fmt::format("element {} has {} keys below it", text(index), below));
  }
  trial.time();
}

void reproducible_total(Trial& trial, const Shape& shape) {
  const Tensor x = trial.input(shape), plain = trial.graph.variable("plain", tw::f32, {});
  trial.graph.add_program("sum", tw::assign(plain, tw::sum(x)));
  const auto oracle = [&](const Shape&) {
    const std::vector<float> terms = trial.engine().read<float>(x);
    return Expected(std::accumulate(terms.begin(), terms.end(), 0.0));
  };
  trial.measure(tw::reproducible_sum(x), oracle, 0x1p-23);
  trial.record.peers["sum"] = median_seconds([&](Index runs) { trial.engine().run("sum", runs); });
}

}  // namespace

Cases order_cases() {
  const auto rows = [](Trial& trial) {
    const Index length = trial.draw(100, 4000);
    return trial.sized({(Index{1} << 24) / length, length});
  };
  return {{"sort/keys", [](Trial& trial) { sorting(trial, trial.sized({1 << 26}), false); }},
          {"sort/positions", [](Trial& trial) { sorting(trial, trial.sized({1 << 26}), true); }},
          {"sort/rows", [=](Trial& trial) { sorting(trial, rows(trial), false); }},
          {"reproducible-sum/vector",
           [](Trial& trial) { reproducible_total(trial, trial.sized({1 << 28})); }},
          {"reproducible-sum/cube", [](Trial& trial) {
             reproducible_total(trial, trial.sized(Shape(3, trial.draw(500, 700)), 3));
           }}};
}

}  // namespace bench
