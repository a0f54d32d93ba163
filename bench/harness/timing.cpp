#include "bench/harness/timing.hpp"

#include <algorithm>
#include <chrono>

namespace bench {
namespace {

using tilewright::Index;

constexpr double batch_seconds = 0.01, budget_seconds = 0.2;
constexpr Index fewest_samples = 5, most_samples = 15, longest_batch = 200;

Index how_many_fit(double budget, double each, Index least, Index most) {
  return std::clamp(static_cast<Index>(budget / std::max(each, 1e-9)), least, most);
}

}  // namespace

double seconds_of(const std::function<void()>& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

double median(std::vector<double> values) {
  const auto middle = values.begin() + std::ssize(values) / 2;
  std::ranges::nth_element(values, middle);
  return *middle;
}

double median_seconds(const std::function<void(Index)>& run) {
  run(1);
  const double once = seconds_of([&] { run(1); });
  const Index batch = how_many_fit(batch_seconds, once, 1, longest_batch);
  const auto runs = static_cast<double>(batch);
  std::vector<double> samples(
      how_many_fit(budget_seconds, once * runs, fewest_samples, most_samples));
  for (double& sample : samples) sample = seconds_of([&] { run(batch); }) / runs;
  return median(samples);
}

double median_seconds(const std::function<void()>& run_once) {
  return median_seconds([&](Index runs) {
    for (Index run = 0; run < runs; ++run) run_once();
  });
}

}  // namespace bench
