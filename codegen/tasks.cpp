#include "codegen/tasks.hpp"

#include <algorithm>
#include <map>
#include <utility>

#include "codegen/around_products.hpp"
#include "codegen/attention/attend.hpp"
#include "codegen/loop_neighbours.hpp"
#include "codegen/nest/recompute.hpp"
#include "codegen/nest/small_axes.hpp"
#include "codegen/stencil/stencil_schedule.hpp"
#include "graph/base/error.hpp"
#include "graph/stage/local_stage.hpp"

namespace tilewright::detail {
namespace {

void append(StencilLaunches pass, Tasks& tasks, const Context& context) {
  for (Launch& launch : pass.launches) tasks.emplace_back(std::move(launch));
  for (const Stage& stage : pass.finishers) fuse_or_append(tasks, stage, context);
}

class Grouper {
 public:
  Grouper(const Module& module, Context& context)
      : module_(module),
        context_(context),
        finder_(module),
        last_reader_(module.arrays.size(), {-1, 0}) {
    for (int routine = 0; routine < std::ssize(module.routines); ++routine) {
      for (std::size_t at = 0; at < module.routines[routine].size(); ++at) {
        for (const Value& value : module.routines[routine][at].body) {
          if (value.op == Op::load) last_reader_[value.access.buffer] = {routine, at};
        }
      }
    }
  }

  Tasks tasks_of(int routine, std::size_t begin, std::size_t end) {
    Tasks tasks;
    for (auto& [stage, launches] : attention_kernels(routine)) {
      unroll_or_group(routine, std::exchange(begin, stage + 1), stage, tasks);
      for (Launch& launch : launches) tasks.emplace_back(std::move(launch));
    }
    unroll_or_group(routine, begin, end, tasks);
    return tasks;
  }

  void unroll_or_group(int routine, std::size_t begin, std::size_t end, Tasks& tasks) {
    const auto stages = std::span(module_.routines[routine]).subspan(begin, end - begin);
    std::size_t done = begin;
    for (const auto& [first, past] : runs_on_sites(stages, module_.arrays)) {
      Tasks unrolled =
          unroll_small_axes(stages.subspan(first, past - first),
                            results_of(routine, begin + first, begin + past), context_);
      if (unrolled.empty()) continue;
      group(routine, std::exchange(done, begin + past), begin + first, tasks);
      std::ranges::move(unrolled, std::back_inserter(tasks));
    }
    group(routine, done, end, tasks);
  }

  void group(int routine, std::size_t begin, std::size_t end, Tasks& tasks) {
    std::size_t done = begin;
    block(routine, begin, end, done, tasks);
    fuse_all(routine, done, end, tasks);
  }

  // The stages [begin, end) of a routine are blocked as a whole, or on both sides of an obstacle.
  // Those from `done` on are not yet among the tasks.
  void block(int routine, std::size_t begin, std::size_t end, std::size_t& done, Tasks& tasks) {
    while (begin < end) {
      auto outcome = try_stencil(routine, begin, end, false);
      if (auto* scheduled = std::get_if<StencilLaunches>(&outcome)) {
        fuse_all(routine, std::exchange(done, end), begin, tasks);
        append(std::move(*scheduled), tasks, context_);
        return;
      }
      const Obstacle& obstacle = std::get<Obstacle>(outcome);
      if (obstacle.stage < 0) return;
      block(routine, begin, begin + obstacle.stage, done, tasks);
      begin += obstacle.stage + (obstacle.may_lead ? 0 : 1);
    }
  }

  std::variant<StencilLaunches, Obstacle> try_stencil(int routine, std::size_t begin,
                                                      std::size_t end, bool repeats) {
    const auto stages = std::span(module_.routines[routine]).subspan(begin, end - begin);
    const auto wanted = repeats ? module_.wanted.find(routine) : module_.wanted.end();
    return schedule_stencil(stages, results_of(routine, begin, end), repeats,
                            wanted == module_.wanted.end() ? Wanted() : wanted->second, context_);
  }

 private:
  // The arrays that these stages write, and something reads after them.
  [[nodiscard]] std::set<int> results_of(int routine, std::size_t begin, std::size_t end) const {
    std::set<int> results;
    for (std::size_t at = begin; at < end; ++at) {
      const int array = module_.routines[routine][at].store.buffer;
      if (module_.is_visible[array] || last_reader_[array] >= std::pair(routine, end))
        results.insert(array);
    }
    return results;
  }

  // [stage]: what runs in its place. That is nothing, for all but the last stage of a kernel.
  std::map<std::size_t, std::vector<Launch>> attention_kernels(int routine) {
    std::map<std::size_t, std::vector<Launch>> kernels;
    const auto is_taken = [&](int stage) { return kernels.contains(stage); };
    for (int at = 0; at < std::ssize(module_.routines[routine]); ++at) {
      const std::optional<AttentionStages> found = finder_.from(routine, at);
      if (!found || std::ranges::any_of(found->stages, is_taken)) continue;
      std::optional<std::vector<Launch>> launches = schedule_attention(*found, context_);
      if (!launches) continue;
      const std::size_t last = *found->stages.rbegin();
      for (const int stage : found->stages) kernels.try_emplace(stage);
      kernels[last] = *std::move(launches);
      for (const int array : found->inputs)
        last_reader_[array] = std::max(last_reader_[array], {routine, last});
    }
    return kernels;
  }

  // A variable is dead, too, when the next stage to touch it replaces it whole.
  [[nodiscard]] bool is_dead_after(int array, int routine, std::size_t at) const {
    if (!module_.is_visible[array]) return last_reader_[array] == std::pair(routine, at);
    constexpr std::size_t look_ahead = 64;
    const auto later = std::span(module_.routines[routine]).subspan(at + 1);
    for (const Stage& stage : later.first(std::min(later.size(), look_ahead))) {
      if (std::ranges::any_of(stage.body,
                              [&](const Value& value) { return value.access.buffer == array; }))
        return false;
      if (stage.store.buffer == array) return copied_array(stage, module_.arrays).has_value();
    }
    return false;
  }

  // Whether it is a temporary that only holds a variable's value while that trades places.
  [[nodiscard]] bool is_copied_on(int array, int routine) const {
    const auto [reader, at] = last_reader_[array];
    return reader == routine &&
           copied_array(module_.routines[routine][at], module_.arrays) == array;
  }

  void fuse_all(int routine, std::size_t begin, std::size_t end, Tasks& tasks) {
    const auto stages = std::span(module_.routines[routine]).subspan(begin, end - begin);
    const RewrittenStages rewritten =
        recompute_temporaries(stages, results_of(routine, begin, end), context_);
    for (std::size_t at = begin; at < end; ++at) {
      const auto found = rewritten.find(at - begin);
      if (found == rewritten.end()) {
        fuse(routine, at, tasks);
      } else if (found->second) {
        fuse_or_append(tasks, *found->second, context_);
      }
    }
  }

  void fuse(int routine, std::size_t at, Tasks& tasks) {
    const Stage& stage = module_.routines[routine][at];
    const std::optional<int> from = copied_array(stage, module_.arrays);
    const int to = stage.store.buffer;
    if (from && *from != to && is_dead_after(*from, routine, at) &&
        (module_.is_visible[to] || (module_.is_visible[*from] && is_copied_on(to, routine)))) {
      tasks.emplace_back(Launch::swap(*from, to));
    } else {
      fuse_or_append(tasks, stage, context_);
    }
  }

  const Module& module_;
  Context& context_;
  AttentionFinder finder_;
  std::vector<std::pair<int, std::size_t>> last_reader_;  // [array]: a routine and a stage
};

// A temporary whose readers all took it from registers is never stored.
void drop_unread_stores(std::vector<Tasks>& routines, std::vector<bool> is_read) {
  for (auto routine = routines.rbegin(); routine != routines.rend(); ++routine) {
    for (auto task = routine->rbegin(); task != routine->rend(); ++task) {
      if (const auto* launch = std::get_if<Launch>(&*task)) {
        for (const int array : launch->arrays) is_read[array] = true;
        continue;
      }
      Nest& nest = std::get<Nest>(*task);
      std::erase_if(nest.stores, [&](const Store& store) {
        return store.access.buffer >= 0 && !is_read[store.access.buffer];
      });
      for (const Access& load : nest.loads()) is_read[load.buffer] = true;
    }
  }
}

}  // namespace

std::vector<Tasks> fuse_routines(const Module& module, Context& context,
                                 std::map<int, Blocked>& blocked) {
  Grouper grouper(module, context);
  std::vector<Tasks> routines(module.routines.size());
  const JoinedLoops joined = join_short_loops(module, context);
  for (int routine = 0; routine < std::ssize(module.routines); ++routine) {
    const auto [begin, end] = joined.kept[routine];
    routines[routine] = grouper.tasks_of(routine, begin, end);
  }
  const auto add_pass = [&](std::variant<StencilLaunches, Obstacle> pass) {
    append(std::get<StencilLaunches>(std::move(pass)), routines.emplace_back(), context);
    return static_cast<int>(routines.size()) - 1;
  };
  for (const auto& [loop, stages, results] : joined.loops) {
    blocked[loop.routine] = {add_pass(schedule_stencil(stages, results, false, {}, context)),
                             loop.times};
  }
  std::vector<int> carried;
  for (const int routine : module.repeated) {
    if (blocked.contains(routine)) continue;
    auto outcome = grouper.try_stencil(routine, 0, module.routines[routine].size(), true);
    if (const auto* scheduled = std::get_if<StencilLaunches>(&outcome)) {
      const Index steps = scheduled->steps;
      blocked[routine] = {add_pass(std::move(outcome)), steps};
    } else if (const std::optional<RotatedLoop> loop = rotate_extremes(module, routine, context)) {
      const auto prologue = static_cast<int>(routines.size());
      routines.emplace_back();
      for (const Stage& stage : loop->prologue) {
        fuse_or_append(routines.back(), stage, context);
        carried.push_back(stage.store.buffer);
      }
      blocked[routine] = {
          add_pass(schedule_stencil(loop->stages, loop->results, false, loop->wanted, context)), 1,
          prologue};
    }
  }
  std::vector<bool> is_read = module.is_visible;
  is_read.resize(context.arrays.size());
  for (const int array : carried) is_read[array] = true;
  drop_unread_stores(routines, is_read);
  join_vector_products(routines, module, context);
  drop_unread_stores(routines, std::move(is_read));
  store_sums_rounded(routines, module, context);
  return routines;
}

std::string text(const std::vector<Tasks>& routines, const std::vector<Buffer>& arrays) {
  std::string lines;
  for (std::size_t routine = 0; routine < routines.size(); ++routine) {
    lines += fmt::format("routine {}\n", routine);
    for (const Task& task : routines[routine]) {
      if (const auto* launch = std::get_if<Launch>(&task)) {
        lines += launch->is_swap ? "swap" : "kernel on";
        for (const int array : launch->arrays) lines += " " + arrays[array].name;
        lines += '\n';
      } else {
        lines += text(std::get<Nest>(task), arrays);
      }
    }
  }
  return lines;
}

}  // namespace tilewright::detail
