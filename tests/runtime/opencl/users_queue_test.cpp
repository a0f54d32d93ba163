#include <boost/test/unit_test.hpp>

#include <tilewright/opencl.hpp>
#include "runtime/opencl/opencl.hpp"
#include "tests/support/checks.hpp"

namespace tilewright::testing {
namespace {

BOOST_AUTO_TEST_SUITE(users_queue)

BOOST_AUTO_TEST_CASE(a_kernel_of_the_user_s_works_on_variables_between_runs) {
  const cl::Device device = detail::open_device(0).handle;
  const cl::Context context(device);
  const cl::CommandQueue queue(context, device);
  const cl::Program program(
      context, "kernel void bump(global int* x) { x[get_global_id(0)] += 100; }", true);

  Graph graph;
  const Tensor now = graph.variable("now", i32, {2, 3}), old = graph.variable("old", i32, {2, 3});
  // Both of these trade buffers.
  graph.add_program("main", assign({{now, shift(now, {0, 1}) + old + 1}, {old, now}}));
  Engine engine(graph, {.queue = queue()});
  const std::vector<DeviceArray> arrays = device_arrays(engine, now);
  BOOST_REQUIRE(arrays.size() == 1);
  BOOST_TEST(arrays[0].strides == Shape({3, 1}));
  cl::Kernel bump(program, "bump");
  bump.setArg(0, cl::Buffer(arrays[0].memory, true));

  Engine plain(graph, {.backend = Backend::reference});
  for (const Index passes : {1, 2, 1, 3}) {
    queue.enqueueNDRangeKernel(bump, cl::NullRange, 6);
    write(plain, now, read(plain, now + 100));
    engine.run("main", passes);
    plain.run("main", passes);
    check_tensor(engine, concat({now, old}), read(plain, concat({now, old})));
  }
  CHECK_ERROR(device_arrays(engine, now[0]), "device_arrays", "whole variable");
  CHECK_ERROR(device_arrays(plain, now), "device_arrays", "opencl");
  CHECK_ERROR(Engine(graph, {.profile = true, .queue = queue()}), "CL_QUEUE_PROFILING_ENABLE");
}

BOOST_AUTO_TEST_CASE(the_boxes_of_a_spread_variable_have_their_layout) {
  Graph graph;
  const Tensor u = graph.variable("u", i32, {60, 50});
  const Tensor numbers = iota({3000}, 0).reshape(u.shape());
  graph.add_program("main", assign(u, numbers + shift(u, {1, 1}) * shift(u, {-1, -1})));
  Engine engine(graph, {.devices = {0, 0, 0, 0}});
  const std::vector<DeviceArray> arrays = device_arrays(engine, u);
  engine.run();
  const detail::OpenClDevice& device = detail::open_device(0);
  const cl::CommandQueue queue(device.context, device.handle);
  BOOST_TEST(arrays.size() == 4);
  for (const auto& [memory, box, offset, strides] : arrays) {
    int element = 0;
    queue.enqueueReadBuffer(cl::Buffer(memory, true), CL_TRUE,
                            (offset + 2 * strides[0] + 3 * strides[1]) * sizeof element,
                            sizeof element, &element);
    BOOST_TEST(element == engine.item<int>(numbers.slice(box)[2][3]));
  }
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace
}  // namespace tilewright::testing
