// The tiles of stencils that fill a GPU's registers.
#include <boost/test/unit_test.hpp>

#include "codegen/shard_module.hpp"
#include "runtime/opencl/build.hpp"
#include "tests/support/dice.hpp"
#include "tests/support/model/modelled_gpu.hpp"
#include "tests/support/nvidia.hpp"

using namespace tilewright;
using namespace tilewright::detail;
using namespace tilewright::testing;

namespace {

// Each field takes in a neighbour of another along each axis, through periodic walls.
Graph coupled_fields(Index fields, const Shape& cells) {
  Graph graph;
  Tensors f;
  for (Index q = 0; q < fields; ++q)
    f.push_back(graph.variable("f" + std::to_string(q), f32, cells));
  std::vector<std::pair<Tensor, Tensor>> updates;
  for (Index q = 0; q < fields; ++q) {
    Tensor total = f[q];
    for (Index axis = 0; axis < std::ssize(cells); ++axis) {
      Shape by(cells.size());
      by[axis] = q % 2 == 0 ? 1 : -1;
      total = total + shift(f[(q + axis + 1) % fields], by, Boundary::periodic());
    }
    updates.emplace_back(f[q], total / 4);
  }
  graph.add_program("main", repeat(24, assign(updates)));
  return graph;
}

Module module_for(const Graph& graph) { return module_of(plan_for_one_device(dataflow_of(graph))); }

const Launch& blocked_pass(const DeviceCode& code) {
  BOOST_TEST_REQUIRE(code.blocked.size() == 1U);
  return code.routines[code.blocked.begin()->second.routine].front();
}

}  // namespace

BOOST_AUTO_TEST_SUITE(gpu_tiles)

BOOST_AUTO_TEST_CASE(a_group_shrinks_when_the_driver_takes_more_registers) {
  const Module module = module_for(coupled_fields(5, {359, 369, 331}));
  DeviceTraits hopper = hopper_traits();
  const Schedule schedule{.all = {{"steps_per_pass", 4}, {"vector_width", 1}, {"unroll", 1}}};
  const DeviceCode planned = generate(module, hopper, schedule, true);
  hopper.unforeseen_registers = 48;
  const DeviceCode again = generate(module, hopper, schedule, true);
  BOOST_TEST(blocked_pass(planned).must_not_spill);
  BOOST_TEST(blocked_pass(again).kernel.group_size < blocked_pass(planned).kernel.group_size);
}

BOOST_AUTO_TEST_CASE(many_inputs_are_copied_ahead_only_on_a_plane) {
  const auto copies = [](const Graph& graph) {
    return hopper_code(graph).source.find("cp.async") != std::string::npos;
  };
  BOOST_TEST(copies(coupled_fields(9, {4096, 4096})));
  BOOST_TEST(!copies(coupled_fields(9, {256, 256, 256})));
}

BOOST_AUTO_TEST_CASE(few_points_of_a_block_test_for_a_wall) {
  Dice dice(3);
  for (const Boundary& wall : {Boundary::clamp(), Boundary::mirror()}) {
    for (int trial = 0; trial < 4; ++trial) {
      Graph graph;
      const Tensor u = graph.variable(
          "u", f32, {dice.between(400, 600), dice.between(400, 600), dice.between(400, 600)});
      Tensor ring = -6 * u;
      for (const Index by : {1, -1}) {
        for (const Shape& offsets : {Shape{by, 0, 0}, Shape{0, by, 0}, Shape{0, 0, by}})
          ring = ring + shift(u, offsets, wall);
      }
      graph.add_program("main", repeat(24, assign(u, u + 0.1 * ring)));
      const auto chosen = hopper_code(graph).decisions.at("u").outcomes;
      BOOST_TEST(chosen.at("patch_rows").values.front() % chosen.at("unroll").values.front() == 0);
    }
  }
}

BOOST_AUTO_TEST_SUITE_END()

BOOST_AUTO_TEST_SUITE(nvidia_compiler)

// On Hopper, the first tile that is planned spills 76 bytes.
BOOST_AUTO_TEST_CASE(heavy_stencils_keep_their_registers, *needs_nvidia_gpu()) {
  const OpenClDevice& device = open_device(best_devices().front());
  const BuiltProgram built = build(device, module_for(coupled_fields(5, {359, 369, 331})), {});
  const cl::Kernel kernel = built.kernel(blocked_pass(built.code).number);
  BOOST_TEST(kernel.getWorkGroupInfo<CL_KERNEL_PRIVATE_MEM_SIZE>(device.handle) <= 8U);
}

BOOST_AUTO_TEST_SUITE_END()
