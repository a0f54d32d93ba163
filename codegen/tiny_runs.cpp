#include "codegen/tiny_runs.hpp"

#include <algorithm>

#include "codegen/loop_kernel.hpp"
#include "codegen/one_group.hpp"

namespace tilewright::detail {
namespace {

constexpr Index least_launches = 8;  // that a run must replace
constexpr Index most_run_passes = 256;
// Nests in one kernel share no code, so these bound the time to build.
constexpr std::size_t most_run_nests = 160, most_joined_nests = 3 * most_run_nests;

// The tasks [begin, end) of a turn's routine. A turn that repeats gives all of them or none.
struct Stretch {
  Turn turn;
  std::size_t begin, end;
  std::vector<Nest> nests;
};
using TinyRun = std::vector<Stretch>;

std::vector<TinyRun> tiny_runs_of(const Sequence& sequence, const std::vector<Tasks>& routines,
                                  const std::map<int, Blocked>& blocked,
                                  const std::vector<Buffer>& arrays) {
  std::vector<TinyRun> runs(1);
  for (const Turn& turn : sequence.turns) {
    const Tasks& tasks = routines[turn.routine];
    std::vector<Stretch> stretches{{turn, 0, 0, {}}};
    for (std::size_t at = 0; at < tasks.size(); ++at) {
      // The swaps after a stencil's kernel may pass buffers on, which copies would not.
      const bool ends_a_kernel =
          at > 0 && stretches.back().nests.empty() && std::holds_alternative<Launch>(tasks[at]);
      if (std::optional<Nest> nest =
              ends_a_kernel ? std::nullopt : as_tiny_nest(tasks[at], arrays)) {
        stretches.back().nests.push_back(*std::move(nest));
        stretches.back().end = at + 1;
      } else {
        stretches.push_back({turn, at + 1, at + 1, {}});
      }
    }
    if (blocked.contains(turn.routine) || turn.times > most_run_passes ||
        (turn.times > 1 && stretches.size() > 1)) {
      runs.emplace_back();
      continue;
    }
    for (Stretch& stretch : stretches) {
      if (stretch.begin > 0) runs.emplace_back();
      runs.back().push_back(std::move(stretch));
    }
  }
  return runs;
}

class RunJoiner {
 public:
  RunJoiner(std::vector<Tasks>& routines, const Context& context)
      : routines_(routines), context_(context) {}

  void join_if_worthwhile(const TinyRun& run) {
    const auto host = std::ranges::find(run, 1, [](const Stretch& one) { return one.turn.times; });
    if (host == run.end() || !is_worthwhile(run)) return;
    OneGroupKernel kernel(context_);
    for (const auto& [turn, begin, end, nests] : run) {
      if (turn.times > 1) kernel.builder().open_loop("pass", turn.times);
      kernel.add(nests);
      if (turn.times > 1) kernel.builder().close();
      Tasks& tasks = routines_[turn.routine];
      const auto first = tasks.begin() + static_cast<Index>(begin),
                 last = tasks.begin() + static_cast<Index>(end);
      std::move(first, last, std::back_inserter(replaced));
      tasks.erase(first, last);
    }
    Tasks& tasks = routines_[host->turn.routine];
    tasks.emplace(tasks.begin() + static_cast<Index>(host->begin), kernel.finish());
  }

  Tasks replaced;

 private:
  [[nodiscard]] bool is_worthwhile(const TinyRun& run) const {
    Index launches = 0;
    std::size_t count = 0;
    std::set<int> used, written;
    for (const auto& [turn, begin, end, nests] : run) {
      // A long loop would have a kernel of its own.
      const Index times = turn.times < least_loop_passes ? turn.times : 1;
      for (const Nest& nest : nests) {
        if (nest.takes_choices && !nest.stores.empty()) launches += times;
        used.merge(arrays_used_by(nest));
        written.merge(nest.written());
      }
      count += nests.size();
    }
    if (launches < least_launches || count > most_run_nests ||
        replaced.size() + count > most_joined_nests || used.size() > most_kernel_arrays)
      return false;
    Tunables tunables = context_.tunables_for(written);
    return tunables.choose("join_loops", tunables.given("passes_per_launch") == 1 ? 0 : 1) != 0;
  }

  std::vector<Tasks>& routines_;
  const Context& context_;
};

}  // namespace

Tasks join_tiny_runs(std::vector<Tasks>& routines, const Module& module,
                     const std::map<int, Blocked>& blocked, const Context& context) {
  if (module.takes_any_offsets || !context.tiles.empty()) return {};
  RunJoiner joiner(routines, context);
  for (const Sequence& sequence : module.sequences) {
    const std::vector<TinyRun> runs = tiny_runs_of(sequence, routines, blocked, context.arrays);
    // What is tiny throughout takes no time unless it is repeated, and one short routine then
    // gets a loop kernel.
    const bool has_loop_kernel =
        sequence.turns.size() == 1 && routines[sequence.turns[0].routine].size() <= most_loop_nests;
    if (runs.size() == 1 && (sequence.times < least_loop_passes || has_loop_kernel)) continue;
    // From the end, so that the positions of earlier tasks hold.
    for (auto run = runs.rbegin(); run != runs.rend(); ++run) joiner.join_if_worthwhile(*run);
  }
  return std::move(joiner.replaced);
}

}  // namespace tilewright::detail
