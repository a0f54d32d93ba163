#include "mapping/network/round_products.hpp"

#include <map>
#include <optional>
#include <utility>

#include "mapping/network/rough_cost.hpp"

namespace tilewright::detail {
namespace {

// What is done with a buffer's elements once they are loaded.
struct SumUses {
  std::optional<Op> rounding;
  bool is_only_rounded = true, has_more_work = false;
  int writers = 0;
};

std::map<int, SumUses> uses_of_sums(const Lowered& lowered) {
  std::map<int, SumUses> uses;
  for (const std::vector<Stage>& block : lowered.blocks) {
    for (const Stage& stage : block) {
      const auto note = [&](int input, Op user) {
        if (stage.body[input].op != Op::load) return;
        SumUses& of = uses[stage.body[input].access.buffer];
        const bool rounds = user == Op::round_f16 || user == Op::round_bf16;
        of.is_only_rounded = of.is_only_rounded && rounds && of.rounding.value_or(user) == user;
        of.rounding = user;
        of.has_more_work = of.has_more_work || stage.body.size() > 2 || stage.combiner;
      };
      for (const Value& value : stage.body)
        for_each_input(value, [&](int input) { note(input, value.op); });
      for (const int result : stage.results) note(result, Op::load);
      ++uses[stage.store.buffer].writers;
    }
  }
  return uses;
}

Stage rounding_stage(const Stage& summing, const Shape& shape, Op rounding, int narrow) {
  const Indices all = loop_indices(shape);
  return {.extents = shape,
          .parallel = static_cast<int>(shape.size()),
          .body = {{.op = Op::load, .access = {summing.store.buffer, all}},
                   {.op = rounding, .operands = {0, -1, -1}}},
          .store = {narrow, all},
          .results = {1},
          .names = summing.names,
          .tiles = summing.tiles};
}

void read_rounded(Stage& stage, const std::map<int, int>& narrow_of) {
  bool has_changed = false;
  for (Value& value : stage.body) {
    if (value.op != Op::round_f16 && value.op != Op::round_bf16) continue;
    const Value& load = stage.body[value.operands[0]];
    if (load.op != Op::load || !narrow_of.contains(load.access.buffer)) continue;
    value = load;
    value.access.buffer = narrow_of.at(value.access.buffer);
    has_changed = true;
  }
  if (has_changed) drop_unused_values(stage);
}

}  // namespace

void round_products(Lowered& lowered, Index fewest_results) {
  const std::map<int, SumUses> uses = uses_of_sums(lowered);
  const Index first_narrow = std::ssize(lowered.buffers);
  std::map<int, int> narrow_of;
  for (std::vector<Stage>& block : lowered.blocks) {
    for (Stage& stage : std::exchange(block, {})) {
      const int wide = stage.store.buffer;
      const SumUses& of = uses.at(wide);
      Buffer sums = lowered.buffers[wide];
      const bool narrows = of.rounding && of.is_only_rounded && of.has_more_work &&
                           of.writers == 1 && !sums.storage && !sums.annotation.layout &&
                           sums.dtype == f32 && product(sums.shape) >= fewest_results &&
                           sums_products(stage);
      block.push_back(std::move(stage));
      if (!narrows) continue;
      const int narrow = narrow_of[wide] = static_cast<int>(lowered.buffers.size());
      sums.name = "%" + std::to_string(narrow);
      sums.dtype = of.rounding == Op::round_f16 ? f16 : bf16;
      block.push_back(rounding_stage(block.back(), sums.shape, *of.rounding, narrow));
      lowered.buffers.push_back(std::move(sums));
    }
  }
  for (std::vector<Stage>& block : lowered.blocks) {
    for (Stage& stage : block) {
      if (stage.store.buffer < first_narrow) read_rounded(stage, narrow_of);
    }
  }
}

}  // namespace tilewright::detail
