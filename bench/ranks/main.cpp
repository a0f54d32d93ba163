// How the Yee update and an acoustic shot scale over MPI ranks. docs/ranks.md has the commands.
#include <fmt/core.h>
#include <sys/resource.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <string>
#include <vector>

#include "bench/physics/grids.hpp"
#include "cli/command.hpp"
#include "examples/yee.hpp"

namespace {

namespace tw = tilewright;

struct Flags {
  tw::Index cells = 128, steps = 24, rounds = 9, ranks = 4096;
  tw::Index device = -1, steps_per_pass = -1;
  bool profile = false;
  std::string solver = "both";
};

// These add the programs "randomise" and "main", and give the fields to compare.
using Equations = tw::Tensors (*)(tw::Graph&, const tw::Shape& cells);

tw::Tensors yee(tw::Graph& graph, const tw::Shape& cells) {
  const examples::Yee grid(graph, tw::f32, cells);
  graph.add_program("randomise", grid.randomise(1));
  graph.add_program("main", grid.step);
  return {grid.e.begin(), grid.e.end()};
}

// Of order 8, with a source and 200 receivers anywhere.
tw::Tensors acoustic_shot(tw::Graph& graph, const tw::Shape& cells) {
  constexpr tw::Index samples = 512, receiver_count = 200;
  constexpr std::array weights{-205.0 / 24, 8.0 / 5, -1.0 / 5, 8.0 / 315, -1.0 / 560};
  std::vector<tw::Program> fills;
  const auto noise = [&](tw::DType dtype, const tw::Shape& shape, double least, double most) {
    const auto seed = std::ssize(fills);
    const tw::Tensor x = graph.variable(fmt::format("x{}", seed), dtype, shape);
    fills.push_back(assign(x, cast(least + (most - least) * uniform(tw::f32, shape, seed), dtype)));
    return x;
  };
  const tw::Tensor u = noise(tw::f32, cells, -1, 1), old = noise(tw::f32, cells, -1, 1);
  const tw::Tensor speed = noise(tw::f32, cells, 0.25, 0.35);
  const tw::Tensor damping = noise(tw::f32, cells, 0, 0.001);
  const tw::Tensor wavelet = noise(tw::f32, {samples}, -1, 1);
  tw::Tensors source, receivers;
  for (const tw::Index extent : cells) {
    source.push_back(noise(tw::i32, {1}, 0, static_cast<double>(extent - 1)));
    receivers.push_back(noise(tw::i32, {receiver_count}, 0, static_cast<double>(extent - 1)));
  }
  const tw::Tensor time = graph.variable("time", tw::i32, {});
  const tw::Tensor traces = graph.variable("traces", tw::f32, {samples, receiver_count});

  const auto beside = [&](int axis, tw::Index by) { return bench::beside(u, axis, by); };
  tw::Tensor laplacian = weights[0] * u;
  for (tw::Index r = 1; r <= 4; ++r)
    laplacian = laplacian + weights[r] * bench::ring_of(3, beside, r);
  const tw::Tensor next = (2 * u - (1 - damping) * old + speed * speed * laplacian) / (1 + damping);
  graph.add_program("randomise", tw::sequence(fills));
  graph.add_program("main", {tw::assign({{u, next}, {old, u}}),
                             assign(u, scatter_add(u, source, take(wavelet, time))),
                             assign(traces, scatter(traces, time, take(u, receivers))),
                             assign(time, (time + 1) % samples)});
  return {u, traces};
}

struct Solver {
  Solver(Equations equations, const tw::Shape& cells, const tw::Options& options)
      : fields(equations(graph, cells)), engine(with_nothing_to_do(), options) {
    engine.run("randomise");
  }

  const tw::Graph& with_nothing_to_do() {
    graph.add_program("nothing", {});
    return graph;
  }

  // Whether this rank's boxes have the same bits as the other solver's.
  bool agrees_with(Solver& other) {
    for (std::size_t at = 0; at < fields.size(); ++at) {
      for (const std::vector<tw::Range>& box : engine.local_boxes(fields[at])) {
        if (engine.read_local<float>(fields[at].slice(box)) !=
            other.engine.read_local<float>(other.fields[at].slice(box))) {
          return false;
        }
      }
    }
    return true;
  }

  tw::Graph graph;
  tw::Tensors fields;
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

void check_against_reference(Equations equations, const Flags& flags, const tw::Ranks& world) {
  const tw::Shape cells = {20 * world.size(), 16, 16};
  Solver spread(equations, cells, options_of(flags, world));
  Solver reference(equations, cells, {.backend = tw::Backend::reference});
  for (Solver* solver : {&spread, &reference}) solver->engine.run("main", 5);
  if (!spread.agrees_with(reference)) throw tw::Error("the ranks and the reference disagree");
}

void print_profile(Equations equations, const Flags& flags, const tw::Ranks& world) {
  tw::Options options = options_of(flags, world);
  options.profile = true;
  Solver solver(equations, {flags.cells * world.size(), flags.cells, flags.cells}, options);
  for (int run = 0; run < 2; ++run) solver.engine.run("main", flags.steps);
  if (world.rank() == world.size() / 2) fmt::print("{}\n", solver.engine.profile().text());
}

// The three take turns, so that each round's ratios see the same load on the machine.
void scaling(const std::string& name, Equations equations, const Flags& flags) {
  if (flags.solver != "both" && flags.solver != name) return;
  if (flags.rounds < 1) throw tw::Error("--rounds must be 1 or more");
  const tw::Ranks world = tw::Ranks::world();
  check_against_reference(equations, flags, world);
  const tw::Index n = flags.cells;
  Solver alone(equations, {n, n, n}, options_of(flags, {}));
  Solver overlapped(equations, {n * world.size(), n, n}, options_of(flags, world));
  Solver blocking(equations, {n * world.size(), n, n}, options_of(flags, world, false));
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
  if (flags.profile) print_profile(equations, flags, world);
  if (world.rank() != 0) return;
  fmt::print(
      "{}, {} ranks of {}^3 on {}: uncoupled {:.3f} ms a step; overlapped {:.3f} of that speed, "
      "blocking {:.3f}\n",
      name, world.size(), n, device_name(flags),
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
  check_against_reference(yee, flags, world);
  const double baseline = peak_mib();
  Solver solver(yee, {flags.cells, flags.cells, flags.cells}, options_of(flags, world));
  solver.engine.run("main", 12);
  fmt::print("rank {} of {} on {}: {:.0f} MiB above a baseline of {:.0f}\n", world.rank(),
             world.size(), device_name(flags), peak_mib() - baseline, baseline);
}

void planning(const Flags& flags) {
  tw::Graph graph;
  graph.add_program("main", examples::Yee(graph, tw::f32, {2048, 2048, 2048}).step);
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
       .summary = "Measure stencils on MPI ranks.",
       .subcommands = {{"scaling",
                        "A cube for each rank, against as many uncoupled cubes",
                        {cells,
                         device,
                         {"--solver", &flags.solver, "The equations", {"yee", "shot", "both"}},
                         {"--steps", &flags.steps, "In a round"},
                         {"--rounds", &flags.rounds, "Of which the median counts"},
                         {"--steps-per-pass", &flags.steps_per_pass, "Fix this schedule parameter"},
                         {"--profile", &flags.profile, "Also profile the middle rank"}},
                        [&] {
                          scaling("yee", yee, flags);
                          scaling("shot", acoustic_shot, flags);
                        }},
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
