#include "tests/support/trial.hpp"

#include <boost/test/unit_test.hpp>

namespace tilewright::testing {
namespace {

// Sets some fields of the schedule, and says which.
std::string vary(Schedule& schedule, Index seed) {
  Dice dice(~seed);
  std::string choices;
  if (!dice.one_in(3)) {
    schedule.form = dice.pick({DeviceKind::gpu, DeviceKind::cpu});
    choices += schedule.form == DeviceKind::gpu ? ", GPU form" : ", CPU form";
  }
  if (dice.one_in(2)) {
    schedule.all["vector_width"] = dice.pick({1, 2, 4, 8, 16});
    choices += ", vector width " + text(schedule.all["vector_width"]);
  }
  if (!dice.one_in(4)) {
    const auto set = [&](const std::string& parameter, Index value) {
      schedule.all[parameter] = value;
      choices += ", " + parameter + " " + text(value);
    };
    set("steps_per_pass", dice.between(1, 4) + (seed % 5 == 4 ? 4 : 0));
    for (const char* parameter : {"patch_rows", "patch_columns", "planes_per_group"}) {
      if (dice.one_in(2)) set(parameter, dice.between(1, 7));
    }
  }
  const std::map<std::string, std::vector<Index>> others = {{"fuse", {0}},
                                                            {"merge_loops", {0}},
                                                            {"sort_loops", {0}},
                                                            {"inner_loop", {0, 1, 2}},
                                                            {"parallel_loops", {0, 1}},
                                                            {"unroll", {1, 2, 4}},
                                                            {"group_size", {1, 4, 32, 64}},
                                                            {"team_size", {1, 2, 16}},
                                                            {"split", {2, 3, 7}},
                                                            {"index_bits", {64}},
                                                            {"bypass_cache", {1}},
                                                            {"follow_tiles", {1}}};
  const bool varies_much = dice.one_in(2);
  const auto pick = [&](const std::string& parameter, const std::vector<Index>& values) {
    schedule.all[parameter] = dice.pick(values);
    choices += ", " + parameter + " " + text(schedule.all[parameter]);
  };
  for (const auto& [parameter, values] : others) {
    if (varies_much && dice.one_in(4)) pick(parameter, values);
  }
  if (dice.one_in(2)) pick("box_points", {8, 64, 512});
  if (dice.one_in(2)) pick("sort_scatter", {1});
  if (dice.one_in(2)) pick("passes_per_launch", {1, 2, 2, 3});
  if (!dice.one_in(4)) pick("sharing", {0, 1, 2, 3, 3});
  if (dice.one_in(2)) pick("join_loops", {0, 1, 1});
  if (dice.one_in(2)) pick("register_blocks", {1});
  if (dice.one_in(2)) pick("copied_planes", {0, 1, 3});
  if (dice.one_in(2)) pick("pad_rows", {1});
  if (dice.one_in(2)) pick("band_rows", {1, 2, 3, 5});
  if (dice.one_in(2)) pick("blocks_in_turn", {2, 3});
  if (dice.one_in(2)) pick("recompute", {1});
  if (dice.one_in(3)) pick("sweep", {1});
  return choices;
}

// Leaves out one part after another, as long as the trial still fails.
std::string smallest_failure(const auto& generate, Index seed, const Options& options) {
  std::set<int> left_out;
  for (int part = generate(seed, {}).parts() - 1; part >= 0; --part) {
    left_out.insert(part);
    const Trial trial = generate(seed, left_out);
    if (trial.disagreement(trial.graph(), options).empty()) left_out.erase(part);
  }
  const Trial trial = generate(seed, left_out);
  return trial.disagreement(trial.graph(), options) + "\n" + trial.description();
}

}  // namespace

Trial::Trial(Target target, std::set<int> left_out)
    : graph_(std::move(target)),
      left_out_(std::move(left_out)),
      description_(text(graph_.target().tiles()) + " tiles\n") {}

Tensor Trial::variable(DType dtype, const Shape& shape, Values initial) {
  const std::string name = "v" + text(initial_.size());
  initial_.emplace_back(name, std::move(initial));
  description_ += name + ": " + text(dtype) + text(shape) + "  ";
  return storage(graph_.variable(name, dtype, shape));
}

Program Trial::stream_out(const Tensor& value) {
  streams_.push_back({"out" + text(streams_.size()), value.dtype(), false});
  const Program step = offer(to_host(streams_.back().name, value));
  if (left_out_.contains(parts_ - 1)) streams_.back().name.clear();
  return step;
}

Program Trial::stream_in(const Tensor& destination) {
  streams_.push_back({"in" + text(streams_.size()), destination.dtype(), true});
  const Program step = offer(from_host(streams_.back().name, destination));
  if (left_out_.contains(parts_ - 1)) streams_.back().name.clear();
  return step;
}

bool Trial::keep_next_part() { return !left_out_.contains(parts_++); }

Program Trial::offer(const Program& step) { return keep_next_part() ? step : Program(); }

void Trial::offer_mapping(const Tensor& view, Index seed) {
  if (!keep_next_part()) return;
  description_ += "\nmap " + text(view) + " to " + Dice(seed).map(graph_, view);
  mappings_.emplace_back(view, seed);
}

void Trial::map_the_rest(Index seed) {
  Dice dice(seed);
  for (const Tensor& whole : storages_)
    description_ += "\nmap the rest of " + text(whole) + " to " + dice.map(graph_, whole);
  for (const auto& [view, its_seed] : mappings_) Dice(its_seed).map(graph_, view);
}

void Trial::finish(const Program& main, Index runs) {
  graph_.add_program("main", main);
  runs_ = runs;
  description_ += "\nruns: " + text(runs) + "\n" + text(main);
}

std::map<std::string, Values> Trial::run(const Graph& graph, const Options& options) const {
  Engine engine(graph, options);
  for (const auto& [name, values] : initial_) write(engine, graph.find(name), values);

  // One count over all streams, so that a call out of order changes what is seen.
  Index calls = 0;
  std::map<std::string, Values> seen;
  for (const Stream& stream : streams_) {
    if (stream.name.empty()) continue;
    connect(engine, stream.name, stream.dtype, [&](Values& values) {
      if (stream.incoming) values = Dice(calls).smooth_data(stream.dtype, std::ssize(values));
      seen[stream.name + ", call " + text(calls++)] = values;
    });
  }
  engine.run("main", runs_);
  for (const auto& [name, values] : initial_) seen[name] = read(engine, graph.find(name));
  return seen;
}

std::string Trial::disagreement(const Graph& graph, const Options& options) const {
  try {
    const auto expected = run(graph_, options_for(Backend::reference));
    auto got = run(graph, options);
    for (const auto& [name, values] : expected) {
      const std::string fault = difference(got[name], values);
      if (!fault.empty()) return name + ": " + fault;
    }
    return got.size() == expected.size() ? "" : "a stream was called too often";
  } catch (const std::exception& error) {
    return std::string("threw: ") + error.what();
  }
}

void check_seeds(Generator generator, Backend backend, Index count) {
  const auto generate = [&](Index seed, const std::set<int>& left_out) {
    Trial trial = generator(seed, left_out);
    // The search for a mapping takes far longer than the run, so only some seeds get one.
    if (backend == Backend::simulator && seed % 10 != 1) trial.map_the_rest(seed);
    return trial;
  };
  constexpr int most_failures = 5;
  const Index first = setting("TILEWRIGHT_TEST_SEED", 1);
  const Index end = first + setting("TILEWRIGHT_TEST_COUNT", count);
  int failures = 0;
  for (Index seed = first; seed < end && failures < most_failures; ++seed) {
    Options options = options_for(backend);
    const std::string label = "seed " + text(seed) + " on " + name_of(backend) +
                              (backend == Backend::opencl ? vary(options.schedule, seed) : "");
    BOOST_TEST_CHECKPOINT(label);  // shown after a crash
    const Trial trial = generate(seed, {});
    BOOST_TEST_MESSAGE(label << "\n" << trial.description());
    std::string fault = trial.disagreement(trial.graph(), options);
    if (!fault.empty()) {
      ++failures;
      fault += "\ncut down: " + smallest_failure(generate, seed, options);
    }
    BOOST_CHECK_MESSAGE(fault.empty(), label << ": " << fault);
  }
}

}  // namespace tilewright::testing
