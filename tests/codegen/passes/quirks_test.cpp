// The table of quirks, and the remedies whose faults only some versions of PoCL have.
#include "codegen/passes/quirks.hpp"

#include <boost/test/tree/traverse.hpp>
#include <boost/test/tree/visitor.hpp>
#include <boost/test/unit_test.hpp>

#include <regex>

#include "codegen/driver.hpp"
#include "codegen/shard_module.hpp"
#include "mapping/devices/places.hpp"
#include "tests/support/checks.hpp"
#include "tests/support/dice.hpp"
#include "tests/support/nvidia.hpp"

using namespace tilewright;
using namespace tilewright::testing;

namespace {

std::string source_for(detail::Driver driver, const Graph& graph, const Schedule& schedule) {
  const detail::Module work = module_of(plan_for_one_device(detail::dataflow_of(graph)));
  return generate(work, {.driver = driver}, schedule, true).source;
}

Graph drifting_components(const Shape& shape) {
  Graph graph;
  const Tensor f = graph.variable("f", f32, shape);
  Tensors moved;
  for (Index part = 0; part < shape[0]; ++part)
    moved.push_back(shift(f[part], {1 - part % 3, 1, 1}, Boundary::periodic()));
  graph.add_program("main", repeat(2, assign(f, stack(moved))));
  return graph;
}

struct TestNames : boost::unit_test::test_tree_visitor {
  bool visit(const boost::unit_test::test_unit& unit) override {
    names.insert(unit.full_name());
    return true;
  }
  using test_tree_visitor::visit;
  std::set<std::string> names;
};

}  // namespace

BOOST_AUTO_TEST_SUITE(driver_quirks)

BOOST_AUTO_TEST_CASE(each_names_a_test_that_exists) {
  TestNames tests;
  traverse_test_tree(boost::unit_test::framework::master_test_suite(), tests, true);
  for (const detail::Quirk& quirk : detail::quirks())
    BOOST_TEST(tests.names.contains(std::string(quirk.test)), quirk.test);
}

BOOST_AUTO_TEST_CASE(a_remedy_goes_to_its_own_driver_alone) {
  Graph graph;
  const Tensor x = graph.variable("x", f32, {3, 7, 50});
  graph.add_program("main", assign(x, exp(x + cast(iota(x.shape(), 1), f32))));
  using enum detail::Driver;
  for (const detail::Driver driver : {other, nvidia, pocl}) {
    const std::string source = source_for(driver, graph, {});
    BOOST_TEST((source.find("opaque") != std::string::npos) == (driver == pocl));
    BOOST_TEST((source.find("asm") != std::string::npos) == (driver == nvidia));
  }
}

BOOST_AUTO_TEST_CASE(ptx_is_mended_for_the_devices_that_need_it) {
  using enum detail::QuirkId;
  const auto mended = [](const detail::DeviceTraits& device) {
    std::set<detail::QuirkId> ids;
    for (const detail::Quirk& quirk : detail::ptx_quirks(device)) ids.insert(quirk.id);
    return ids;
  };
  detail::DeviceTraits device{.driver = detail::Driver::pocl};
  BOOST_TEST(mended(device).empty());
  device.driver = detail::Driver::nvidia;
  device.compute_capability = 80;
  BOOST_CHECK(mended(device) == std::set({positive_abs, positive_zeros}));
  device.compute_capability = 90;
  BOOST_CHECK(mended(device) == std::set({fused_extremes, positive_abs, positive_zeros}));
}

BOOST_AUTO_TEST_CASE(a_choice_keeps_the_sign_of_a_zero) {
  Batch batch;
  for (const DType type : {f32, f64}) {
    const Tensor x = batch.input(type, {-0.0, 0.0, -2, 3});
    batch.expect(where(x < 0, x, 0), {0.0, 0.0, -2, 0.0});
    batch.expect(-where(x < 0, x, 0), {-0.0, -0.0, 2, -0.0});
    batch.expect(where(x < 0, 0, x), {-0.0, 0.0, 0.0, 3});
    batch.expect(where(x >= 0, x, 0), {-0.0, 0.0, 0.0, 3});
    batch.expect(where(x > 0, 0, x), {-0.0, 0.0, -2, 0.0});
  }
  batch.check({Backend::reference, Backend::opencl});

  const std::string source = source_for(detail::Driver::nvidia, batch.graph, {});
  for (const char* visible : {"< 0.0", "0.0f <", "0.0 <"})
    BOOST_TEST(source.find(visible) == std::string::npos, visible);
  BOOST_TEST(source.find("< zero") != std::string::npos);
}

BOOST_AUTO_TEST_CASE(extremes_of_complements) {
  Batch batch;
  expect_extremes_of_complements(batch);
  batch.check({Backend::reference, Backend::opencl});
  BOOST_TEST(source_for(detail::Driver::nvidia, batch.graph, {}).find("moved_") !=
             std::string::npos);
}

BOOST_AUTO_TEST_CASE(a_gated_kernel_with_barriers_ends_with_one) {
  Graph graph;
  const Tensor x = graph.variable("x", i32, {32, 4, 5}), y = graph.variable("y", i32, {5, 4, 32});
  graph.add_program("main", while_loop(sum(y) < 1000, assign(y, y + x.transpose())));
  const Schedule schedule{.form = DeviceKind::gpu,
                          .all = {{"passes_per_launch", 1}, {"box_points", 512}}};
  Engine engine(graph, {.schedule = schedule});
  engine.write(x, 1);
  engine.run();
  check_tensor(engine, y, Values(640, 2));

  const std::string source = source_for(detail::Driver::pocl, graph, schedule);
  int with_barriers = 0;
  for (auto at = source.find("return;"); at != std::string::npos;
       at = source.find("return;", at + 1)) {
    const std::string rest = source.substr(at, source.find("\n}", at) - at);
    if (rest.find("barrier(") == std::string::npos) continue;
    ++with_barriers;
    BOOST_TEST(rest.ends_with("\n  barrier(CLK_LOCAL_MEM_FENCE);"));
  }
  BOOST_TEST(with_barriers >= 2);
}

BOOST_AUTO_TEST_CASE(a_lone_item_s_loops_come_after_a_branch_on_its_number) {
  Graph graph;
  const Tensor x = graph.variable("x", i32, {37, 61});
  graph.add_program("main", while_loop(max(x) < 100, assign(x, x.reverse(1) + 1)));
  const std::string source = source_for(detail::Driver::pocl, graph, {.form = DeviceKind::cpu});
  int kernels = 0;
  for (auto at = source.find("kernel void"); at != std::string::npos;
       at = source.find("kernel void", at + 1), ++kernels) {
    BOOST_TEST(source.find("if (0 < get_local_id(0)) return;", at) < source.find("for (", at));
  }
  BOOST_TEST(kernels >= 3);
}

BOOST_AUTO_TEST_SUITE_END()

BOOST_AUTO_TEST_SUITE(nvidia_assembler)

BOOST_AUTO_TEST_CASE(the_optimiser_returns_from_extremes_of_complements) {
  Batch batch;
  expect_extremes_of_complements(batch);
  batch.check({Backend::reference});
  const Schedule scalars{.all = {{"vector_width", 1}}};
  BOOST_TEST(
      optimised_ptx_of(source_for(detail::Driver::nvidia, batch.graph, scalars)).has_value());
}

// An offset that has wrapped is about 2^32 elements long.
BOOST_AUTO_TEST_CASE(offsets_in_large_periodic_grids_do_not_wrap) {
  const std::regex offset(R"(add.s64\s+%\w+, %\w+, -?(\d+);)");
  Dice dice(3);
  for (int trial = 0; trial < 4; ++trial) {
    const Shape shape{9, dice.between(500, 600), dice.between(500, 600), dice.between(500, 600)};
    const std::string source = source_for(detail::Driver::nvidia, drifting_components(shape),
                                          {.all = {{"vector_width", 1}, {"steps_per_pass", 2}}});
    const std::string ptx = optimised_ptx_of(source).value_or("");
    BOOST_TEST(ptx.find("bar.sync") != std::string::npos);
    for (std::sregex_iterator at(ptx.begin(), ptx.end(), offset), end; at != end; ++at)
      BOOST_TEST(std::stoll((*at)[1]) < 4 * detail::product(shape), detail::text(shape)
                                                                        << ": " << at->str());
  }
}

BOOST_AUTO_TEST_SUITE_END()
