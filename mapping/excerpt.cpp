#include "mapping/excerpt.hpp"

#include <algorithm>

namespace tilewright::detail {
namespace {

constexpr double while_passes = 16;
constexpr double beside_main = 1.0 / 16;  // the other programs mostly set things up
constexpr double countless = 1e100;

void weigh(const std::vector<Step>& steps, double times, std::vector<double>& weights) {
  for (const Step& step : steps) {
    double inside = times / 2;
    if (step.kind == Step::Kind::repeat) inside = times * static_cast<double>(step.times);
    if (step.kind == Step::Kind::while_loop) inside = times * while_passes;
    inside = std::min(inside, countless);
    if (step.block >= 0)
      weights[step.block] += step.kind == Step::Kind::while_loop ? inside : times;
    weigh(step.body, inside, weights);
    weigh(step.otherwise, inside, weights);
  }
}

}  // namespace

Excerpt::Excerpt(std::vector<Stage> some, const std::vector<Buffer>& buffers, Index places)
    : plan{.places = places}, stages(std::move(some)) {
  for (Stage& stage : stages) {
    for_each_access(stage, [&](Access& access) {
      const auto number = std::ranges::find(originals, access.buffer) - originals.begin();
      if (number == std::ssize(originals)) {
        originals.push_back(access.buffer);
        plan.buffers.push_back(buffers[access.buffer]);
      }
      access.buffer = static_cast<int>(number);
    });
  }
  plan.distributions.resize(originals.size());
  plan.first_partial = static_cast<int>(originals.size());
}

std::vector<double> block_weights(
    const std::map<std::string, std::vector<Step>, std::less<>>& programs, std::size_t blocks) {
  std::vector<double> weights(blocks);
  for (const auto& [name, steps] : programs) {
    weigh(steps, name != "main" && programs.contains("main") ? beside_main : 1, weights);
  }
  return weights;
}

}  // namespace tilewright::detail
