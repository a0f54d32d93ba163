// What becomes one kernel, and how users steer it.
#include <boost/test/unit_test.hpp>

#include "tests/support/checks.hpp"
#include "tests/support/dice.hpp"

using namespace tilewright;
using namespace tilewright::testing;

namespace {

struct Kernels {
  Tensor field(const Shape& shape) { return graph.variable("v" + text(fields++), f32, shape); }

  // Needs no device.
  [[nodiscard]] Index count(const Program& main, const Schedule& schedule = {}) {
    graph.add_program("p" + text(programs++), main);
    const std::string source = opencl_source(graph, schedule);
    Index all = 0;
    for (auto at = source.find("kernel void"); at != std::string::npos;
         at = source.find("kernel void", at + 1)) {
      ++all;
    }
    return all - std::exchange(counted, all);
  }

  Graph graph;
  Index fields = 0, programs = 0, counted = 0;
};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(fusion, Kernels)

BOOST_AUTO_TEST_CASE(rows_are_normalised_in_one_kernel) {
  const Tensor x = field({4096, 1024}), y = field(x.shape());
  const Tensor powers = exp(x - max(x, {1}, true));
  BOOST_TEST(count(assign(y, powers / sum(powers, {1}, true))) == 1);
  const Tensor centred = x - mean(x, {1}, true);
  BOOST_TEST(count(assign(y, centred / sqrt(mean(centred * centred, {1}, true) + 1e-5))) == 1);
}

BOOST_AUTO_TEST_CASE(an_update_takes_in_its_sum_and_its_siblings) {
  const Tensor x = field({1 << 24}), a = field(x.shape()), b = field(x.shape()), z = field({});
  // The second kernel adds up the groups' sums.
  BOOST_TEST(count({assign(x, x * 0.5), assign(z, sum(a * x))}) == 2);
  BOOST_TEST(count({assign(a, x + 1), assign(b, x * x), assign(x, a - b)}) == 1);
}

BOOST_AUTO_TEST_CASE(it_can_be_turned_off) {
  const Tensor x = field({1 << 20}), a = field(x.shape());
  BOOST_TEST(count({assign(a, x + 1), assign(x, a * a)}, {.all = {{"fuse", 0}}}) == 2);
}

BOOST_AUTO_TEST_CASE(a_chain_of_stencils_is_one_kernel) {
  const Tensor e = field({256, 256, 256}), h = field(e.shape());
  BOOST_TEST(count({assign(h, h + shift(e, {1, 0, 0}) - shift(e, {0, 1, 0})),
                    assign(e, e + shift(h, {-1, 0, 0}) - shift(h, {0, 0, -1}))},
                   {.all = {{"steps_per_pass", 1}}}) == 1);
}

BOOST_AUTO_TEST_CASE(a_stream_with_many_sums_keeps_to_1024_bytes_of_arguments) {
  const Tensor u = field({64, 64, 64}), v = field(u.shape());
  std::vector<Program> steps = {assign(v, shift(u, {1, 0, 0}) + shift(u, {0, 1, 0}))};
  for (int at = 2; at < 72; ++at)
    steps.push_back(assign(field({}), sum(v * field(u.shape()) * at)));
  graph.add_program("main", sequence(steps));
  BOOST_TEST(opencl_source(graph, {.all = {{"steps_per_pass", 1}}}).find(" a128") ==
             std::string::npos);
}

BOOST_AUTO_TEST_SUITE_END()

BOOST_FIXTURE_TEST_SUITE(schedules, Kernels)

BOOST_AUTO_TEST_CASE(what_cannot_apply_is_refused_with_the_reason) {
  const Tensor x = field({1 << 16, 1 << 16}), total = field({1 << 16});
  graph.add_program("main", assign(total, max(x, {1})));
  const auto with = [&](const std::string& kernel, const std::string& parameter, Index value) {
    return opencl_source(graph, {.kernels = {{kernel, {{parameter, value}}}}});
  };
  CHECK_ERROR(with("v1", "colour", 1), "no parameter 'colour'", "group_size");
  CHECK_ERROR(with("v1", "group_size", 100), "group_size 100", "a power of two");
  CHECK_ERROR(with("v0", "group_size", 64), "no kernel writes 'v0'", "'v1'");
  CHECK_ERROR(with("v1", "tile_rows", 64), "no use for tile_rows");
  CHECK_ERROR(with("v1", "index_bits", 32), "index_bits 32", "address");
  CHECK_ERROR(with("v1", "inner_loop", 5), "inner_loop 5", "[65536, 65536]");
  BOOST_TEST(with("%77", "group_size", 64) == opencl_source(graph));
  BOOST_TEST(with("v1", "group_size", 64).find("size(64, 1, 1)") != std::string::npos);
  BOOST_TEST(opencl_source(graph, {.all = {{"index_bits", 32}, {"tile_rows", 64}}}) ==
             opencl_source(graph));
}

BOOST_AUTO_TEST_CASE(the_choices_taken_can_be_saved_and_given_back) {
  const Tensor x = field({300, 200}), y = field({200, 300}), total = field({200});
  graph.add_program("main", {assign(y, x.transpose() + 1), assign(total, sum(y * y, {1}))});
  const Scratch scratch;
  for (const DeviceKind form : {DeviceKind::gpu, DeviceKind::cpu}) {
    const Schedule taken = Engine(graph, {.schedule = {.form = form}}).schedule();
    BOOST_TEST(taken.kernels.at("v1").contains("index_bits"));
    taken.save(scratch / "taken.json");
    BOOST_CHECK(Engine(graph, {.schedule = Schedule::load(scratch / "taken.json")}).schedule() ==
                taken);
  }
  CHECK_ERROR(Schedule::load(scratch.file("odd.json", R"({"format": "tilewright-schedule",
      "version": 1, "kernels": {"y": {"unroll": 3}}})")),
              "odd.json", "unroll 3");
}

BOOST_AUTO_TEST_CASE(atomics_add_what_a_tree_adds) {
  const Tensor x = field({5, 40'000}), totals = field({5});
  graph.add_program("main", assign(totals, sum(x, {1})));
  const Values values = Dice(3).small_integers(f32, x.size());
  Engine reference(graph, {.backend = Backend::reference});
  Engine engine(graph, {.schedule = {.form = DeviceKind::gpu,
                                     .kernels = {{"v1", {{"atomics", 1}, {"split", 4}}}}}});
  for (Engine* one : {&engine, &reference}) {
    write(*one, x, values);
    one->run("main", 2);
  }
  check_tensor(engine, totals, read(reference, totals));
}

// A fused reduction has a result in every lane, though all are the same.
BOOST_AUTO_TEST_CASE(a_cpu_takes_at_a_position_that_a_reduction_finds) {
  const Tensor table = field({4}), x = field({5}), y = field({5});
  const Tensor positions = graph.variable("positions", i64, {3});
  graph.add_program("main", assign(y, x * take(table, max(positions.broadcast_to({5, 3}), {1}))));
  Engine engine(graph, {.schedule = {.form = DeviceKind::cpu}});
  write(engine, table, {10, 20, 30, 40});
  write(engine, x, {1, 2, 3, 4, 5});
  write(engine, positions, {0, 2, 1});
  engine.run();
  check_tensor(engine, y, {30, 60, 90, 120, 150});
}

// A wider load would race with the store of the element between, which is another work-item's.
BOOST_AUTO_TEST_CASE(an_array_that_is_stored_to_is_loaded_no_wider_than_it_is_used) {
  for (const bool is_in_place : {false, true}) {
    Graph own;
    const Tensor x = own.variable("x", f32, {4096, 4}), y = own.variable("y", f32, {4096, 4});
    own.add_program("main",
                    assign((is_in_place ? x : y).index(1, 1), x.index(1, 0) + x.index(1, 3)));
    const std::string source = opencl_source(own, {.all = {{"vector_width", 1}}});
    BOOST_TEST((source.find("float4") == std::string::npos) == is_in_place);
  }
}

BOOST_AUTO_TEST_CASE(a_cpu_fetches_ahead_in_large_arrays_only) {
  for (const Index size : {1'001, 1'200'001}) {
    Graph own;
    const Tensor x = own.variable("x", i32, {size}), at = own.variable("at", i64, {});
    own.add_program("fill", assign(x, iota({size}, 0)));
    own.add_program("main", assign(at, argmax(x, 0)));
    const Schedule schedule{.form = DeviceKind::cpu};
    BOOST_TEST((opencl_source(own, schedule).find("fetch_ahead") != std::string::npos) ==
               (size > 1'001));
    Engine engine(own, {.schedule = schedule});
    engine.run("fill");
    engine.run();
    BOOST_TEST(engine.item<Index>(at) == size - 1);
  }
}

BOOST_AUTO_TEST_SUITE_END()
