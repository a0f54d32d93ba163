#include "graph/lower/narrow_sums.hpp"

#include <algorithm>
#include <limits>
#include <map>
#include <utility>

#include "graph/stage/body.hpp"
#include "graph/stage/carried.hpp"
#include "graph/stage/cloner.hpp"

namespace tilewright::detail {
namespace {

bool is_wide_sum(const Stage& stage, const std::vector<Buffer>& buffers) {
  const Buffer& result = buffers[stage.store.buffer];
  return stage.combiner == Op::add && result.dtype == i64 && !result.storage &&
         !stage.accumulates && !has_loops(stage.body);
}

// The largest magnitude of the sum, where its terms are bytes or products of them.
double bound_of_sum(const Stage& stage, const std::vector<Buffer>& buffers) {
  std::vector<double> bounds;
  for (const Value& value : stage.body) {
    double bound = std::numeric_limits<double>::infinity();
    if (value.op == Op::load && size_of(buffers[value.access.buffer].dtype) == 1) {
      bound = buffers[value.access.buffer].dtype == i8 ? 128 : 255;
    } else if (value.op == Op::cast && value.type == i64) {
      bound = bounds[value.operands[0]];
    } else if (value.op == Op::multiply && value.type == i64) {
      bound = bounds[value.operands[0]] * bounds[value.operands[1]];
    }
    bounds.push_back(bound);
  }
  const Index terms = product({stage.extents.begin() + stage.parallel, stage.extents.end()});
  return bounds[stage.results.front()] * static_cast<double>(terms);
}

bool is_only_truncated(int load, const Stage& stage) {
  return std::ranges::count(stage.results, load) == 0 &&
         std::ranges::all_of(stage.body, [&](const Value& user) {
           return (user.op == Op::cast && user.type == i32) ||
                  std::ranges::count(user.operands, load) == 0;
         });
}

void sum_low_bits(Stage& stage) {
  Body body;
  const Indices loops = loop_indices(stage.extents);
  Cloner clone(stage.body, body, loops);
  std::vector<int> low_bits(stage.body.size(), -1);  // [value]
  const auto of = [&](int at) {
    return low_bits[at] >= 0 ? low_bits[at] : body.op(Op::cast, i32, clone(at));
  };
  for (int at = 0; at < std::ssize(stage.body); ++at) {
    const Value& value = stage.body[at];
    const auto [a, b, c] = value.operands;
    if (value.type != i64) continue;
    if (value.op == Op::cast && stage.body[a].type == i32) {
      low_bits[at] = clone(a);
    } else if (value.op == Op::add || value.op == Op::subtract || value.op == Op::multiply) {
      const int first = of(a);
      low_bits[at] = body.op(value.op, i32, first, of(b));
    }
  }
  stage.results = {of(stage.results.front())};
  for (int at = 0; at < std::ssize(stage.body); ++at) {
    if (stage.body[at].op == Op::checked) clone(at);
  }
  stage.body = body.values();
  drop_unused_values(stage);
}

// Its loads of buffers that have become i32 are widened again, where anything needs that.
void load_low_bits(Stage& stage, const std::vector<Buffer>& buffers) {
  const auto is_stale = [&](const Value& value) {
    return value.op == Op::load && value.type == i64 && buffers[value.access.buffer].dtype == i32;
  };
  if (std::ranges::none_of(stage.body, is_stale)) return;
  Body body;
  const Indices loops = loop_indices(stage.extents);
  Cloner clone(stage.body, body, loops);
  for (int at = 0; at < std::ssize(stage.body); ++at) {
    if (stage.body[at].op == Op::checked) clone(at);
    if (!is_stale(stage.body[at])) continue;
    const int narrow = body.load(clone(stage.body[at].access), i32);
    clone.pin(at, body.op(Op::cast, i64, narrow));
    for (int user = at + 1; user < std::ssize(stage.body); ++user) {
      const Value& value = stage.body[user];
      if (value.op == Op::cast && value.type == i32 && value.operands[0] == at)
        clone.pin(user, narrow);
    }
  }
  for (int& result : stage.results) result = clone(result);
  stage.store = clone(stage.store);
  stage.body = body.values();
  drop_unused_values(stage);
}

}  // namespace

void narrow_sums(Lowered& lowered) {
  struct Sum {
    Stage* stage;
    int writers = 0;
    bool needs_high_bits = false, is_fixed = false;
  };
  std::map<int, Sum> sums;  // [buffer]
  for (std::vector<Stage>& block : lowered.blocks) {
    for (Stage& stage : block) {
      if (is_wide_sum(stage, lowered.buffers)) sums.emplace(stage.store.buffer, Sum{&stage});
    }
  }
  if (sums.empty()) return;
  for (const std::vector<Stage>& block : lowered.blocks) {
    for (const Stage& stage : block) {
      if (const auto sum = sums.find(stage.store.buffer); sum != sums.end()) ++sum->second.writers;
      for (int at = 0; at < std::ssize(stage.body); ++at) {
        const auto sum =
            stage.body[at].op == Op::load ? sums.find(stage.body[at].access.buffer) : sums.end();
        if (sum == sums.end()) continue;
        sum->second.needs_high_bits |= !is_only_truncated(at, stage);
        sum->second.is_fixed |= has_loops(stage.body);
      }
    }
  }
  for (const auto& [name, steps] : lowered.programs) {
    for_each_step(steps, [&](const Step& step) { sums.erase(step.buffer); });  // the host reads it
  }
  for (const auto& [buffer, sum] : sums) {
    const bool has_high_bits =
        bound_of_sum(*sum.stage, lowered.buffers) > std::numeric_limits<int>::max();
    if (sum.writers > 1 || sum.is_fixed || (sum.needs_high_bits && has_high_bits)) continue;
    sum_low_bits(*sum.stage);
    lowered.buffers[buffer].dtype = i32;
  }
  for (std::vector<Stage>& block : lowered.blocks) {
    for (Stage& stage : block) load_low_bits(stage, lowered.buffers);
  }
}

}  // namespace tilewright::detail
