#include "codegen/nest/recompute.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <ranges>

#include "codegen/nest/run_work.hpp"
#include "codegen/nest/sink_choices.hpp"
#include "graph/stage/carried.hpp"
#include "graph/stage/cloner.hpp"
#include "graph/stage/local_stage.hpp"

namespace tilewright::detail {
namespace {

constexpr std::size_t most_values = 1000, most_arrays = 28;  // as lowering allows a stage

bool is_plain_map(const Stage& stage) {
  return !stage.combiner && !stage.has_serial_loops() && !has_loops(stage.body) &&
         std::ranges::none_of(stage.body, [](const Value& value) {
           return value.op == Op::checked || value.is_owners_only || has_data(value.access);
         });
}

std::set<int> arrays_read(const Stage& stage) {
  std::set<int> arrays;
  for (const Access* load : loads_of(stage)) arrays.insert(load->buffer);
  return arrays;
}

// At how many positions along the loop the stage reads one array, at most.
std::size_t width_along(const Stage& stage, int loop) {
  std::map<int, std::set<IndexExpr>> positions;
  std::size_t most = 0;
  for (const Access* load : loads_of(stage)) {
    for (const IndexExpr& index : load->index) {
      if (index.uses_loop(loop)) positions[load->buffer].insert(index);
    }
    most = std::max(most, positions[load->buffer].size());
  }
  return most;
}

int widest_loop(const Stage& stage) {
  return std::ranges::max(std::views::iota(0, stage.parallel), {},
                          [&](int loop) { return width_along(stage, loop); });
}

bool reads_neighbours(const Stage& stage, int array) {
  std::set<Indices> points;
  for (const Access* load : loads_of(stage)) {
    if (load->buffer == array) points.insert(load->index);
  }
  return points.size() > 1;
}

std::vector<int> all_values(const Stage& stage) {
  std::vector<int> all(stage.body.size());
  std::iota(all.begin(), all.end(), 0);
  return all;
}

bool is_long_stencil(const Stage& stage) {
  return product(stage.extents) >= fewest_swept_points && is_plain_map(stage) &&
         is_long_formula(stage.body, all_values(stage)) &&
         width_along(stage, widest_loop(stage)) > 1;
}

// [value]: what holds wherever it matters, by the choices that take it.
std::vector<Guard> where_used(const Stage& stage) {
  std::vector<std::optional<Guard>> known(stage.body.size());
  const auto use = [&](int value, const Guard& guard) {
    Guard common;
    for (const IndexExpr& condition : guard.conditions()) {
      if (!known[value] || std::ranges::count(known[value]->conditions(), condition) > 0)
        common.require(condition);
    }
    known[value] = common;
  };
  for (const int result : stage.results) use(result, {});
  std::vector<Guard> guards(stage.body.size());
  for (std::size_t at = stage.body.size(); at-- > 0;) {
    const Value& value = stage.body[at];
    guards[at] = known[at].value_or(Guard());
    const auto [test, yes, no] = value.operands;
    if (value.op == Op::select && stage.body[test].op == Op::holds) {
      const Branches branches = branches_of(stage.body[test].access.guard, guards[at]);
      use(yes, branches.if_yes);
      use(no, branches.if_no);
    } else {
      for_each_input(value, [&](int input) { use(input, guards[at]); });
    }
  }
  return guards;
}

// The reader, with the writer's formula in place of each load of its array.
Stage inlined(const Stage& writer, Stage reader) {
  const std::vector<Guard> known = where_used(reader);
  Body body;
  Cloner move(reader.body, body, loop_indices(reader.extents));
  for (int at = 0; at < std::ssize(reader.body); ++at) {
    const Value& load = reader.body[at];
    if (load.op != Op::load || load.access.buffer != writer.store.buffer) continue;
    std::map<int, Guard> within;  // so that a scalar stays one load
    for (int loop = 0; loop < writer.parallel; ++loop) within[loop] = load.access.guard;
    const int value =
        Cloner(writer.body, body, load.access.index, {}, within)(writer.results[load.part]);
    move.pin(at, body.select(undecided(load.access.guard, known[at]), value,
                             body.literal(load.type, {})));
  }
  for (int& result : reader.results) result = move(result);
  reader.store = move(reader.store);
  reader.body = body.values();
  drop_unused_values(reader);
  return with_choices_sunk(std::move(reader));
}

class Recomputer {
 public:
  Recomputer(std::span<const Stage> stages, const std::set<int>& results, const Context& context)
      : stages_(stages), results_(results), context_(context) {
    for (std::size_t at = 0; at < stages.size(); ++at) {
      for (const int array : arrays_read(stages[at])) readers_[array].insert(at);
      writers_[stages[at].store.buffer].insert(at);
      if (!is_gpu() || !is_long_stencil(stages[at])) continue;
      long_.insert(at);
      rewritten_[at] = with_choices_sunk(stages[at]);
    }
  }

  // Short formulas move into the long ones, last first, and then long ones into their readers.
  RewrittenStages rewrite() && {
    const std::set<std::size_t> were_long = long_;
    for (std::size_t at = stages_.size(); at-- > 0;) {
      if (!were_long.contains(at)) consider(at);
    }
    for (const std::size_t at : were_long) consider(at);
    return std::move(rewritten_);
  }

 private:
  [[nodiscard]] bool is_gpu() const { return context_.device.kind == DeviceKind::gpu; }

  [[nodiscard]] const Stage& stage(std::size_t at) const {
    const auto found = rewritten_.find(at);
    return found == rewritten_.end() ? stages_[at] : found->second.value();
  }

  // Whether the stage alone makes a whole temporary, and what it reads is still there, unchanged,
  // until its last reader ends.
  bool may_move(std::size_t at) {
    const Stage& writer = stage(at);
    const int array = writer.store.buffer;
    const std::set<std::size_t>& readers = readers_[array];
    if (results_.contains(array) || readers.empty() || *readers.begin() <= at ||
        writers_[array].size() > 1 || !is_plain_map(writer) || !writer.store.guard.always() ||
        writer.extents != context_.arrays[array].shape ||
        writer.store.index != loop_indices(writer.extents) ||
        !std::ranges::all_of(readers, [&](std::size_t one) { return is_plain_map(stage(one)); }))
      return false;
    const std::set<int> inputs = arrays_read(writer);
    return std::ranges::none_of(
        stages_.subspan(at + 1, *readers.rbegin() - at), [&](const Stage& between) {
          // A copy may become a swap, which takes its source away.
          return inputs.contains(between.store.buffer) ||
                 inputs.contains(copied_array(between, context_.arrays).value_or(-1));
        });
  }

  // What is read only at its own point stays in registers by fusion, unless its reader moves away.
  bool may_gain(std::size_t at) {
    const int array = stage(at).store.buffer;
    const std::set<std::size_t>& readers = readers_[array];
    if (!long_.contains(at)) {
      return std::ranges::includes(long_, readers) &&
             std::ranges::any_of(
                 readers, [&](std::size_t one) { return reads_neighbours(stage(one), array); });
    }
    return readers.size() == 1 && reads_neighbours(stage(*readers.begin()), array) &&
           std::ranges::none_of(arrays_read(stage(at)), [&](int input) {
             return !writers_[input].empty() && !results_.contains(input) &&
                    product(context_.arrays[input].shape) > 1 &&
                    !reads_neighbours(stage(at), input);
           });
  }

  // In instructions. Arithmetic and memory overlap, but not wholly.
  [[nodiscard]] double time_of(const Stage& of) const {
    const Index points = product(of.extents);
    Index bytes = points * size_of(context_.arrays[of.store.buffer].dtype);
    for (const int array : arrays_read(of)) {
      const Buffer& buffer = context_.arrays[array];
      bytes += std::min(points, product(buffer.shape)) * size_of(buffer.dtype);
    }
    const double ops = ops_in_run(of.body, all_values(of), of.extents, widest_loop(of));
    return std::hypot(ops * static_cast<double>(points),
                      context_.device.gpu.instructions_per_byte / 2 * static_cast<double>(bytes));
  }

  double time_of(std::size_t at) {
    const auto [entry, is_new] = times_.try_emplace(at);
    if (is_new) entry->second = time_of(stage(at));
    return entry->second;
  }

  void consider(std::size_t at) {
    const int array = stage(at).store.buffer;
    Tunables tunables = context_.tunables_for({array});
    const bool is_asked = tunables.given("recompute") == 1;
    if (!is_asked && (long_.empty() || tunables.given("fuse") == 0 ||
                      tunables.given("follow_tiles") == 1 || !may_gain(at)))
      return;
    if (!may_move(at)) return;

    std::map<std::size_t, Stage> readers;
    std::map<std::size_t, double> times;
    // Short writers often share a kernel and their loads, so not all of their time is saved.
    double gain = is_asked ? 0 : 0.75 * time_of(at);
    for (const std::size_t one : readers_[array]) {
      const Stage& reader = readers[one] = inlined(stage(at), stage(one));
      if (reader.body.size() > most_values || arrays_read(reader).size() > most_arrays) return;
      if (!is_asked) gain -= (times[one] = time_of(reader)) - time_of(one);
      if (gain < 0) return;
    }
    if (tunables.choose("recompute", 1) == 0) return;

    for (const int input : arrays_read(stage(at))) readers_[input].erase(at);
    for (auto& [one, reader] : readers) {
      for (const int input : arrays_read(reader)) readers_[input].insert(one);
      if (long_.contains(at)) long_.insert(one);
      rewritten_[one] = std::move(reader);
      times_.erase(one);
    }
    times_.merge(times);
    rewritten_[at] = std::nullopt;
  }

  std::span<const Stage> stages_;
  const std::set<int>& results_;
  const Context& context_;
  std::map<int, std::set<std::size_t>> readers_, writers_;  // [array]: stages
  std::set<std::size_t> long_;
  std::map<std::size_t, double> times_;
  RewrittenStages rewritten_;
};

}  // namespace

RewrittenStages recompute_temporaries(std::span<const Stage> stages, const std::set<int>& results,
                                      const Context& context) {
  return Recomputer(stages, results, context).rewrite();
}

}  // namespace tilewright::detail
