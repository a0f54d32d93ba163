#include <boost/test/unit_test.hpp>

#include "tests/autodiff/smooth.hpp"

namespace tilewright::testing {
namespace {

class SmoothPrograms {
 public:
  SmoothPrograms(Dice& dice, Derivation& made, int ops) : dice_(dice), made_(made), ops_(ops) {}

  Program steps(int depth) {
    std::vector<Program> all;
    for (Index left = dice_.between(1, 3); left > 0; --left)
      all.push_back(depth > 0 && dice_.one_in(2) ? nest(depth - 1) : assignment());
    return sequence(all);
  }

  Program nest(int depth) {
    const Index times = dice_.pick({0, 1, 2, 3, 5, depth > 0 ? 4 : 11});
    switch (dice_.below(5)) {
      case 0: {
        const Program then = steps(depth);
        return if_else(value({}) > 0.123, then, dice_.one_in(2) ? steps(depth) : Program());
      }
      case 1: {
        const Tensor count = made_.graph.variable("count" + text(counters_++), i32, {});
        const Program body = steps(depth);
        return {assign(count, 0), while_loop((count < times) & (value({}) < 0.912),
                                             {body, assign(count, count + 1)})};
      }
      case 2:
        return repeat(times, [&](const Tensor& pass) {
          const Tensor table = made_.inputs[1], row = pass % table.shape()[0];
          const Program body = steps(depth);
          return Program{body, assign(table, scatter(table, row, value({table.shape()[1]})))};
        });
      default:
        return repeat(times, steps(depth));
    }
  }

 private:
  Tensor value(const Shape& shape) {
    return refilled(0.9 * sin(smooth_formula(dice_, made_.inputs, ops_)), shape);
  }

  Program assignment() {
    const Tensor &u = made_.inputs[0], &v = made_.inputs[1], variable = dice_.pick(made_.inputs);
    const Tensor view = dice_.writable_view(variable);
    if (view.size() == 0) return {};
    const Tensor points = constant({3}, {1, 0, 1});
    switch (dice_.below(8)) {
      case 0:
        return assign({{u, v}, {v, 0.6 * v - 0.5 * u + 0.2 * shift(v, {1, -1}, dice_.boundary())}});
      case 1:
        return assign(view, view + 0.3 * value(view.shape()));
      case 2:
        return assign(u, scatter_add(u, points, 0.3 * take(v, points)));
      case 3:
        return assign(concat({u[0], v[1].reverse(0)}), value({2 * u.shape()[1]}));
      case 4:
        return assign(u.slice(1, {1}), u.slice(1, {0, -1}) * v.slice(1, {1}));
      case 5:
        return assign(view, 0.7 * view);
      default:
        return assign(view, value(view.shape()));
    }
  }

  Dice& dice_;
  Derivation& made_;
  int ops_, counters_ = 0;
};

Derivation random_adjoint(Index seed, Index checkpoints) {
  Dice dice(seed);
  Derivation made;
  const Shape grid{dice.between(2, 6), dice.between(2, 7)};
  for (const Shape& shape : {grid, grid, Shape{dice.between(1, 5)}, Shape{}})
    made.input(dice, shape.size() == 1 && dice.one_in(3) ? c128 : f64, shape);
  SmoothPrograms programs(dice, made, static_cast<int>(dice.below(2)));
  const Program forward{programs.steps(1), programs.nest(1), programs.steps(0)};
  Tensor loss = weighted_total(dice, sin(made.inputs[1]));
  std::vector<std::pair<Tensor, Tensor>> wanted;
  for (const Tensor& input : made.inputs) {
    if (dice.one_in(2)) loss = loss + weighted_total(dice, real(input) - imag(input));
    wanted.emplace_back(input, made.gradients[wanted.size()]);
  }
  made.graph.add_program("loss", {forward, assign(made.loss, loss)});
  made.graph.add_program("main", adjoint(made.graph, forward, loss, wanted, checkpoints));
  BOOST_TEST_MESSAGE(forward << loss);
  return made;
}

void check_on_backend(Backend backend, Index count) {
  for_seeds(count, [&](Index seed) {
    const Derivation few = random_adjoint(seed, 1 + seed % 3);
    few.check_against_reference(options_for(backend));
    const auto got = few.results(options_for(backend));
    const auto with_more = random_adjoint(seed, 16).results(options_for(backend));
    for (std::size_t at = 0; at < got.size(); ++at) check_values(got[at], with_more[at]);
  });
}

// Two fields that update each other in turn. Thin layers, which may meet, remember a difference.
Derivation staggered_waves(Dice& dice, Index checkpoints) {
  Derivation made;
  const Shape grid{dice.between(14, 20), dice.between(14, 20)};
  const Tensor e = made.input(dice, f64, grid), h = made.input(dice, f64, grid);
  const Tensor speed = made.input(dice, f64, grid), gain = made.input(dice, f64, {});
  const Tensor slope = shift(h, {1, 0}, dice.boundary()) - shift(h, {0, -1}, dice.boundary());
  std::vector<std::pair<Tensor, Tensor>> memories;
  Tensor absorbed = 0;
  for (Index left = dice.between(1, 3); left > 0; --left) {
    const Index thickness = dice.between(1, 2);
    const Tensor layer = slope.slice(static_cast<int>(dice.below(2)),
                                     dice.one_in(2) ? Range{0, thickness} : Range{-thickness});
    const Tensor memory = made.input(dice, f64, layer.shape());
    memories.emplace_back(memory, 0.5 * memory + 0.2 * layer);
    absorbed = absorbed + memory[-1][-1];
  }
  const Program forward =
      repeat(dice.between(3, 12), {assign(h, h + 0.3 * (e - shift(e, {-1, 0}))), assign(memories),
                                   assign(e, e + 0.2 * speed * (slope + absorbed)),
                                   assign(gain, 0.9 * gain + 0.1 * gain * h[3][4])});
  const Tensor loss = weighted_total(dice, sin(e)) + gain;
  std::vector<std::pair<Tensor, Tensor>> wanted;
  for (const Tensor& input : made.inputs) wanted.emplace_back(input, made.gradients[wanted.size()]);
  made.graph.add_program("loss", {forward, assign(made.loss, loss)});
  made.graph.add_program("main", adjoint(made.graph, forward, loss, wanted, checkpoints));
  return made;
}

// A wave on a string, which records one point. Its speed is what is sought.
struct Wave {
  Wave(Index steps, Index checkpoints) {
    const Program step = assign({{u, u + speed * (shift(v, {1}) - v)}});
    const Program forward{
        assign({{u, uniform(f32, u.shape(), 1)}, {v, 0}, {misfit, 0}, {clock, 0}}),
        repeat(steps, {step, assign(v, v + 0.5 * (u - shift(u, {-1}))),
                       assign({{misfit, misfit + u[7] * u[7]}, {clock, clock + 1}})})};
    graph.add_program("main", adjoint(graph, forward, misfit, {{speed, slope}}, checkpoints));
  }

  [[nodiscard]] Index elements() const {
    Index total = 0;
    for (const Tensor& variable : graph.variables()) total += variable.size();
    return total;
  }

  Graph graph;
  Tensor u = graph.variable("u", f32, {1000}), v = graph.variable("v", f32, {1000});
  Tensor speed = graph.variable("speed", f32, {1000}), slope = graph.variable("slope", f32, {1000});
  Tensor misfit = graph.variable("misfit", f32, {}), clock = graph.variable("clock", i32, {});
};

BOOST_AUTO_TEST_SUITE(adjoints)

BOOST_AUTO_TEST_CASE(agree_with_central_differences) {
  for_seeds(150, [](Index seed) {
    Dice dice(~seed);
    random_adjoint(seed, 1 + seed % 5).check_against_differences(dice);
  });
}

BOOST_AUTO_TEST_CASE(reference) { check_on_backend(Backend::reference, 20); }
BOOST_AUTO_TEST_CASE(simulator) { check_on_backend(Backend::simulator, 3); }
BOOST_AUTO_TEST_CASE(opencl) { check_on_backend(Backend::opencl, 1); }

BOOST_AUTO_TEST_CASE(a_longer_loop_needs_no_more_memory_or_program) {
  const Wave brief(1000, 16), long_one(10000, 16);
  BOOST_TEST(brief.elements() == long_one.elements());
  BOOST_TEST(brief.elements() < (4 + 2 * 16 + 8) * 1000);
  BOOST_TEST(std::ranges::count(plan_text(brief.graph), '\n') ==
             std::ranges::count(plan_text(long_one.graph), '\n'));
}

BOOST_AUTO_TEST_CASE(staggered_waves_with_layers_agree_with_central_differences) {
  for_seeds(12, [](Index seed) {
    Dice dice(seed);
    const Derivation made = staggered_waves(dice, 1 + seed % 4 * 5);
    made.check_against_differences(dice);
    if (seed % 6 == 0) made.check_against_reference(options_for(Backend::opencl));
  });
}

BOOST_AUTO_TEST_CASE(a_staggered_loop_keeps_one_field_for_each_pass) {
  Dice dice(1);
  const Derivation made = staggered_waves(dice, 16);
  const auto is_tape = [&](const Tensor& variable) {
    return variable.ndim() == 3 && variable[0].shape() == made.inputs[0].shape();
  };
  BOOST_TEST(std::ranges::count_if(made.graph.variables(), is_tape) == 1);
}

BOOST_AUTO_TEST_CASE(a_leapfrog_loop_keeps_its_two_fields_and_saves_none) {
  Graph graph;
  const auto field = [&](const char* name) { return graph.variable(name, f32, {50}); };
  const Tensor u = field("u"), old = field("old"), speed = field("speed"), slope = field("slope");
  const Program step{assign({{u, 2 * u - old + speed * shift(u, {1})}, {old, u}}),
                     assign(u, scatter_add(u, constant({1}, {7}), 1))};
  static_cast<void>(adjoint(graph, repeat(100, step), sum(u), {{speed, slope}}));
  const auto is_tape = [](const Tensor& variable) { return variable.shape() == Shape{16, 50}; };
  BOOST_TEST(std::ranges::count_if(graph.variables(), is_tape) == 2);
}

BOOST_AUTO_TEST_CASE(an_estimate_counts_the_replays) {
  const Wave wave(60, 4);
  Engine engine(wave.graph, options_for(Backend::simulator));
  engine.run();
  BOOST_TEST(estimate(wave.graph).cycles == engine.report().cycles);
}

BOOST_AUTO_TEST_CASE(a_linear_loop_keeps_no_field) {
  Graph graph;
  const Tensor u = graph.variable("u", f64, {50}), du = graph.variable("du", f64, {50});
  const Program halving = repeat(10, assign(u, 0.5 * shift(u, {1}, Boundary::periodic())));
  graph.add_program("main", adjoint(graph, halving, sum(u), {{u, du}}));
  BOOST_TEST(graph.variables().size() == 2);
  on_each(host_backends(), graph, [&](Engine& engine) {
    engine.run();
    check_tensor(engine, du, Values(50, 1.0 / 1024));
  });
}

BOOST_AUTO_TEST_CASE(streams_flow_once) {
  Graph graph;
  const Tensor x = graph.variable("x", f64, {}), dx = graph.variable("dx", f64, {});
  const Tensor a = graph.variable("a", f64, {});
  const Program forward{from_host("a", a), repeat(5, {assign(x, a * x * x), to_host("x", x)})};
  graph.add_program("main", adjoint(graph, forward, x, {{x, dx}}, 2));
  on_each(host_backends(), graph, [&](Engine& engine) {
    Index calls = 0;
    engine.connect<double>("a", [&](std::span<double> value) { value[0] = calls++ == 0 ? 2 : 9; });
    engine.connect<double>("x", [&](std::span<double>) { ++calls; });
    engine.write(x, 0.5);
    engine.run();
    BOOST_TEST(calls == 6);
    check_tensor(engine, dx, {32});  // x = 2^31 x^32
  });
}

BOOST_AUTO_TEST_CASE(a_saved_graph_keeps_its_adjoint) {
  const Scratch scratch;
  const Wave wave(9, 2);
  wave.graph.save(scratch / "wave.json");
  const auto slope_of = [](const Graph& graph) {
    Engine engine(graph, options_for(Backend::reference));
    engine.write(graph.find("speed"), 0.5);
    engine.run();
    return read(engine, graph.find("slope"));
  };
  check_values(slope_of(Graph::load(scratch / "wave.json")), slope_of(wave.graph));
  BOOST_TEST(slope_of(wave.graph)[7].re != 0);
}

BOOST_AUTO_TEST_CASE(bad_input) {
  Graph graph;
  const Tensor x = graph.variable("x", f32, {3}), dx = graph.variable("dx", f32, {3});
  const Tensor n = graph.variable("n", i32, {3}), wide = graph.variable("wide", f32, {4});
  const Program square = assign(x, x * x);
  CHECK_ERROR(adjoint(graph, square, x, {{x, dx}}), "adjoint", "f32 [3]", "sum");
  CHECK_ERROR(adjoint(graph, square, sum(x), {{n, dx}}), "adjoint", "'n'", "i32");
  CHECK_ERROR(adjoint(graph, square, sum(x), {{x, wide}}), "adjoint", "'wide'", "[4]", "[3]");
  CHECK_ERROR(adjoint(graph, {square, assign(dx[0], 1)}, sum(x), {{x, dx}}), "writes 'dx'");
  CHECK_ERROR(adjoint(graph, square, sum(x), {{x, dx + 1}}), "adjoint");
  CHECK_ERROR(adjoint(graph, square, sum(x), {{x, dx}}, 0), "adjoint", "0 checkpoints");
  const Program fed = repeat(40, {from_host("gain", wide), assign(x, x * wide[0])});
  CHECK_ERROR(adjoint(graph, fed, sum(x), {{x, dx}}), "adjoint", "'gain'", "before the loop");
  BOOST_TEST(graph.variables().size() == 4);
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace
}  // namespace tilewright::testing
