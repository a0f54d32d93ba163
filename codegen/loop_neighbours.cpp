#include "codegen/loop_neighbours.hpp"

#include <algorithm>
#include <ranges>

#include "codegen/stencil/stencil_schedule.hpp"
#include "graph/stage/carried.hpp"

namespace tilewright::detail {
namespace {

using StageSpan = std::span<const Stage>;

constexpr Index most_joined_passes = 4;
constexpr std::size_t most_neighbours = 16;  // stages on each side

std::set<int> visible_results(StageSpan stages, const Module& module) {
  std::set<int> results;
  for (const Stage& stage : stages) {
    if (module.is_visible[stage.store.buffer]) results.insert(stage.store.buffer);
  }
  return results;
}

// At least what the stages cost in a kernel of their own.
double bytes_moved(StageSpan stages, const Module& module) {
  std::set<int> loaded;
  for (const Stage& stage : stages) {
    for (const Access* load : loads_of(stage)) {
      if (module.is_visible[load->buffer]) loaded.insert(load->buffer);
    }
  }
  Index bytes = 0;
  for (const std::set<int>& arrays : {loaded, visible_results(stages, module)}) {
    for (const int array : arrays)
      bytes += product(module.arrays[array].shape) * size_of(module.arrays[array].dtype);
  }
  return static_cast<double>(bytes);
}

void count_uses(StageSpan stages, std::map<int, int>& uses) {
  for (const Stage& stage : stages)
    for_each_access(stage, [&](const Access& access) { ++uses[access.buffer]; });
}

class LoopJoiner {
 public:
  LoopJoiner(const Module& module, const Context& context) : module_(module), context_(context) {
    for (const auto& routine : module.routines) joined.kept.emplace_back(0, routine.size());
  }

  // A side with no neighbour is -1.
  void consider(int before, const Turn& loop, int after) {
    const StageSpan body = module_.routines[loop.routine];
    if (body.empty() || !std::ranges::all_of(body, is_map)) return;
    const Index points = std::ranges::max(body | std::views::transform(points_of));
    if (uses_.empty()) {
      for (const auto& routine : module_.routines) count_uses(routine, uses_);
    }
    const StageSpan tail = tail_of(before, points), head = head_of(after, points);
    if (tail.empty() && head.empty()) return;

    const std::set<int> results = visible_results(body, module_);
    const std::optional<double> step =
        stencil_cost(body, results, true, {.times = loop.times}, context_);
    std::optional<Candidate> best;
    const auto price = [&](StageSpan first, StageSpan last) {
      Candidate candidate{{loop, {first.begin(), first.end()}, {}}, first.size(), last.size(), 0};
      std::vector<Stage>& stages = candidate.joined.stages;
      for (Index pass = 0; pass < loop.times; ++pass)
        stages.insert(stages.end(), body.begin(), body.end());
      stages.insert(stages.end(), last.begin(), last.end());
      candidate.joined.results = visible_results(stages, module_);
      const auto cost = stencil_cost(stages, candidate.joined.results, false, {}, context_);
      if (!cost) return;
      // Any pass that the model accepts beats a loop that it does not block.
      const double apart = step ? *step * static_cast<double>(loop.times) : *cost;
      candidate.saving = apart + bytes_moved(first, module_) + bytes_moved(last, module_) - *cost;
      if (!best || candidate.saving > best->saving) best = std::move(candidate);
    };
    if (!tail.empty() && !head.empty()) price(tail, head);
    if (!tail.empty()) price(tail, {});
    if (!head.empty()) price({}, head);
    if (!best) return;

    Tunables tunables = context_.tunables_for(results);
    const bool may_join = tunables.given("steps_per_pass").value_or(loop.times) >= loop.times;
    if (tunables.choose("join_loops", may_join && best->saving > 0 ? 1 : 0) == 0) return;
    if (before >= 0) joined.kept[before].second -= best->before;
    if (after >= 0) joined.kept[after].first += best->after;
    joined.loops.push_back(std::move(best->joined));
  }

  JoinedLoops joined;

 private:
  struct Candidate {
    JoinedLoop joined;
    std::size_t before, after;  // stages that it takes
    double saving;
  };

  static Index points_of(const Stage& stage) { return product(stage.extents); }
  static bool is_map(const Stage& stage) { return !stage.combiner && !has_loops(stage.body); }

  static std::size_t on_the_grid(auto&& stages, Index points) {
    const auto other = std::ranges::find_if(stages, [&](const Stage& stage) {
      return !is_map(stage) || 2 * points_of(stage) <= points || points_of(stage) >= 2 * points;
    });
    return std::min<std::size_t>(other - stages.begin(), most_neighbours);
  }

  [[nodiscard]] bool shares_temporaries(StageSpan stages) const {
    std::map<int, int> own;
    count_uses(stages, own);
    return std::ranges::any_of(own, [&](const auto& use) {
      return !module_.is_visible[use.first] && use.second < uses_.at(use.first);
    });
  }

  [[nodiscard]] StageSpan tail_of(int routine, Index points) const {
    if (routine < 0) return {};
    const StageSpan stages =
        StageSpan(module_.routines[routine]).subspan(joined.kept[routine].first);
    std::size_t count = on_the_grid(stages | std::views::reverse, points);
    while (count > 0 && shares_temporaries(stages.last(count))) --count;
    return stages.last(count);
  }

  [[nodiscard]] StageSpan head_of(int routine, Index points) const {
    if (routine < 0) return {};
    const StageSpan stages = module_.routines[routine];
    std::size_t count = on_the_grid(stages, points);
    while (count > 0 && shares_temporaries(stages.first(count))) --count;
    return stages.first(count);
  }

  const Module& module_;
  const Context& context_;
  std::map<int, int> uses_;  // [array]: its loads and stores in all routines
};

// A maximum or minimum of a whole field, which is the same in any order.
bool is_extreme(const Stage& stage) {
  const auto may_fault = [](const Value& value) { return value.op == Op::checked; };
  return (stage.combiner == Op::maximum || stage.combiner == Op::minimum) && !stage.accumulates &&
         product({stage.extents.begin(), stage.extents.begin() + stage.parallel}) == 1 &&
         std::ranges::none_of(stage.body, may_fault);
}

}  // namespace

JoinedLoops join_short_loops(const Module& module, const Context& context) {
  LoopJoiner joiner(module, context);
  for (const Sequence& sequence : module.sequences) {
    const std::vector<Turn>& turns = sequence.turns;
    const auto neighbour = [&](Index at) {
      return at >= 0 && at < std::ssize(turns) && turns[at].times == 1 ? turns[at].routine : -1;
    };
    for (Index at = 0; at < std::ssize(turns); ++at) {
      if (turns[at].times > 1 && turns[at].times <= most_joined_passes)
        joiner.consider(neighbour(at - 1), turns[at], neighbour(at + 1));
    }
  }
  return std::move(joiner.joined);
}

std::optional<RotatedLoop> rotate_extremes(const Module& module, int routine, Context& context) {
  const StageSpan all = module.routines[routine];
  const StageSpan extremes(all.begin(), std::ranges::find_if_not(all, is_extreme));
  const StageSpan rest = all.subspan(extremes.size());
  if (extremes.empty() || rest.empty() || module.sequences.empty() ||
      context.device.kind != DeviceKind::gpu)
    return std::nullopt;
  const auto reads_an_extreme = [&](const Stage& stage) {
    return std::ranges::any_of(loads_of(stage), [&](const Access* load) {
      return std::ranges::count(extremes, load->buffer,
                                [](const Stage& one) { return one.store.buffer; }) > 0;
    });
  };
  if (std::ranges::any_of(extremes, reads_an_extreme)) return std::nullopt;

  RotatedLoop loop{.results = visible_results(all, module),
                   .wanted = {.spared_bytes = bytes_moved(extremes, module)}};
  for (Stage extreme : extremes) {
    const DType dtype = context.arrays[extreme.store.buffer].dtype;
    const Access carried{context.add_scratch(dtype, 1), {IndexExpr(0)}, {}};
    loop.stages.push_back(
        {.extents = Shape(extreme.parallel, 1),
         .parallel = extreme.parallel,
         .body = {{.op = Op::load, .type = register_type(dtype), .access = carried}},
         .store = std::exchange(extreme.store, carried),
         .results = {0}});
    loop.prologue.push_back(std::move(extreme));
  }
  loop.stages.insert(loop.stages.end(), rest.begin(), rest.end());
  loop.stages.insert(loop.stages.end(), loop.prologue.begin(), loop.prologue.end());
  const auto cost = stencil_cost(loop.stages, loop.results, false, loop.wanted, context);
  if (!cost) return std::nullopt;
  const auto apart = stencil_cost(rest, visible_results(rest, module), false, {}, context);
  const bool saves = *cost < apart.value_or(*cost) + loop.wanted.spared_bytes;
  if (context.tunables_for(loop.results).choose("join_loops", saves ? 1 : 0) == 0)
    return std::nullopt;
  return loop;
}

}  // namespace tilewright::detail
