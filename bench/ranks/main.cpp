// How the Yee update scales over MPI ranks. docs/ranks.md has the commands.
#include <fmt/core.h>
#include <sys/resource.h>

#include <algorithm>
#include <chrono>

#include "cli/command.hpp"
#include "examples/yee.hpp"

namespace {

namespace tw = tilewright;

struct Flags {
  tw::Index cells = 128, steps = 24, rounds = 9, ranks = 4096;
  tw::Index device = -1, steps_per_pass = -1;
  bool profile = false;
};

struct Solver {
  Solver(const tw::Shape& cells, const tw::Options& options)
      : yee(graph, tw::f32, cells), engine(with_programs(), options) {
    engine.run("randomise");
  }

  const tw::Graph& with_programs() {
    graph.add_program("randomise", yee.randomise(1));
    graph.add_program("main", yee.step);
    graph.add_program("nothing", {});
    return graph;
  }

  // Whether this rank's boxes have the same bits as the other solver's.
  bool agrees_with(Solver& other) {
    for (int axis = 0; axis < 3; ++axis) {
      for (const std::vector<tw::Range>& box : engine.local_boxes(yee.e[axis])) {
        if (engine.read_local<float>(yee.e[axis].slice(box)) !=
            other.engine.read_local<float>(other.yee.e[axis].slice(box))) {
          return false;
        }
      }
    }
    return true;
  }

  tw::Graph graph;
  examples::Yee yee;
  tw::Engine engine;
};

template <class Action>
double seconds(Action action) {
  const auto start = std::chrono::steady_clock::now();
  action();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

tw::Options options_of(const Flags& flags, const tw::Ranks& ranks, bool overlap = true) {
  tw::Options options{.ranks = ranks, .overlap = overlap};
  if (flags.device >= 0) options.devices = {static_cast<int>(flags.device)};
  if (flags.steps_per_pass >= 0) options.schedule.all["steps_per_pass"] = flags.steps_per_pass;
  return options;
}

std::string device_name(const Flags& flags) {
  const std::vector<tw::Device> all = tw::devices();
  if (flags.device >= 0) return all.at(flags.device).name;
  const auto gpu = std::ranges::find(all, tw::DeviceKind::gpu, &tw::Device::kind);
  return (gpu != all.end() ? *gpu : all.at(0)).name;
}

void check_against_reference(const Flags& flags, const tw::Ranks& world) {
  const tw::Shape cells = {20 * world.size(), 16, 16};
  Solver spread(cells, options_of(flags, world));
  Solver reference(cells, {.backend = tw::Backend::reference});
  for (Solver* solver : {&spread, &reference}) solver->engine.run("main", 5);
  if (!spread.agrees_with(reference)) throw tw::Error("the ranks and the reference disagree");
}

void print_profile(const Flags& flags, const tw::Ranks& world) {
  tw::Options options = options_of(flags, world);
  options.profile = true;
  Solver solver({flags.cells * world.size(), flags.cells, flags.cells}, options);
  for (int run = 0; run < 2; ++run) solver.engine.run("main", flags.steps);
  if (world.rank() == world.size() / 2) fmt::print("{}\n", solver.engine.profile().text());
}

// The three take turns, so that each round's ratios see the same load on the machine.
void scaling(const Flags& flags) {
  if (flags.rounds < 1) throw tw::Error("--rounds must be 1 or more");
  const tw::Ranks world = tw::Ranks::world();
  check_against_reference(flags, world);
  const tw::Index n = flags.cells;
  Solver alone({n, n, n}, options_of(flags, {}));
  Solver overlapped({n * world.size(), n, n}, options_of(flags, world));
  Solver blocking({n * world.size(), n, n}, options_of(flags, world, false));
  const auto time = [&](Solver& solver) {
    const auto meet = [&] { overlapped.engine.run("nothing"); };
    meet();
    return seconds([&] {
      solver.engine.run("main", flags.steps);
      meet();
    });
  };
  for (Solver* solver : {&alone, &overlapped, &blocking}) time(*solver);
  std::vector<double> uncoupled, with_overlap, without;
  for (tw::Index round = 0; round < flags.rounds; ++round) {
    uncoupled.push_back(time(alone));
    with_overlap.push_back(uncoupled.back() / time(overlapped));
    without.push_back(uncoupled.back() / time(blocking));
  }
  if (!overlapped.agrees_with(blocking)) throw tw::Error("overlap changed the result");
  if (flags.profile) print_profile(flags, world);
  if (world.rank() != 0) return;
  fmt::print(
      "{} ranks of {}^3 on {}: uncoupled {:.3f} ms a step; overlapped {:.3f} of that speed, "
      "blocking {:.3f}\n",
      world.size(), n, device_name(flags),
      median(uncoupled) * 1e3 / static_cast<double>(flags.steps), median(with_overlap),
      median(without));
}

double peak_mib() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return static_cast<double>(usage.ru_maxrss) / 1024;
}

// A CPU device's buffers are the process's own memory.
void memory(const Flags& flags) {
  const tw::Ranks world = tw::Ranks::world();
  check_against_reference(flags, world);
  const double baseline = peak_mib();
  Solver solver({flags.cells, flags.cells, flags.cells}, options_of(flags, world));
  solver.engine.run("main", 12);
  fmt::print("rank {} of {} on {}: {:.0f} MiB above a baseline of {:.0f}\n", world.rank(),
             world.size(), device_name(flags), peak_mib() - baseline, baseline);
}

void planning(const Flags& flags) {
  tw::Graph graph;
  const examples::Yee yee(graph, tw::f32, {2048, 2048, 2048});
  graph.add_program("main", yee.step);
  const int ranks = static_cast<int>(std::clamp<tw::Index>(flags.ranks, 0, 1 << 30));
  const double all = seconds([&] { static_cast<void>(tw::ranks_json(graph, ranks)); });
  fmt::print("the plan and the shares of all {} ranks: {:.3f} s\n", ranks, all);
}

}  // namespace

int main(int argc, char** argv) {
  Flags flags;
  const cli::Flag cells{"--cells", &flags.cells, "The side of the cube"};
  const cli::Flag device{"--device", &flags.device, "A number from `tilewright devices`"};
  return cli::execute(
      {.name = "tilewright-ranks-bench",
       .summary = "Measure the Yee update on MPI ranks.",
       .subcommands = {{"scaling",
                        "A cube for each rank, against as many uncoupled cubes",
                        {cells,
                         device,
                         {"--steps", &flags.steps, "In a round"},
                         {"--rounds", &flags.rounds, "Of which the median counts"},
                         {"--steps-per-pass", &flags.steps_per_pass, "Fix this schedule parameter"},
                         {"--profile", &flags.profile, "Also profile the middle rank"}},
                        [&] { scaling(flags); }},
                       {"memory",
                        "Each rank's peak for one cube in all",
                        {cells, device},
                        [&] { memory(flags); }},
                       {"planning",
                        "The time to plan a large job, without running it",
                        {{"--ranks", &flags.ranks, "How many"}},
                        [&] { planning(flags); }}}},
      argc, argv);
}
