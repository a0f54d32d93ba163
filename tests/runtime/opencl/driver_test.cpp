// Devices and drivers that fall short, mocked on top of the real one, and the cache of built
// kernels.
#include <boost/test/unit_test.hpp>

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <fstream>

#include "runtime/comm/communicator.hpp"
#include "runtime/exactness.hpp"
#include "runtime/opencl/build_helpers.hpp"
#include "runtime/opencl/opencl.hpp"
#include "tests/support/checks.hpp"
#include "tests/support/mock_driver.hpp"

using namespace tilewright;
using namespace tilewright::testing;

namespace {

// What a case changes of the default device lasts for that case.
struct MockedDevice {
  MockedDevice() { graph.add_program("main", assign(x, x + 2)); }
  MockedDevice(const MockedDevice&) = delete;
  MockedDevice& operator=(const MockedDevice&) = delete;
  ~MockedDevice() {
    device = real;
    mock_driver.reset();
  }

  // Makes an engine and checks its result.
  int builds_needed() {
    mock_driver.builds_from_source = 0;
    Engine engine(graph);
    engine.run();
    check_tensor(engine, x, Values(1000, 2));
    return mock_driver.builds_from_source;
  }

  void mock_f32(cl_device_fp_config abilities) {
    mock_driver.device_numbers = {{CL_DEVICE_SINGLE_FP_CONFIG, abilities}};
    device = detail::describe_device(real.handle);
    device.context = real.context;
  }

  detail::OpenClDevice mocked(cl_device_type type, const std::string& name, cl_ulong gib,
                              cl_ulong compute_units, bool shares_memory) const {
    mock_driver.device_texts = {{CL_DEVICE_NAME, name}};
    mock_driver.device_numbers = {
        {CL_DEVICE_TYPE, type},
        {CL_DEVICE_GLOBAL_MEM_SIZE, gib << 30},
        {CL_DEVICE_MAX_COMPUTE_UNITS, compute_units},
        {CL_DEVICE_HOST_UNIFIED_MEMORY, shares_memory ? CL_TRUE : CL_FALSE}};
    return detail::describe_device(real.handle);
  }

  // Only checks, so that no kernel need be built.
  void check_exact(const Tensor& formula) const {
    const detail::Exactness exactness(graph, {}, *detail::lone_communicator());
    const Program program = to_host("read", formula);
    exactness.check("read", detail::Internals::node(program));
  }

  detail::OpenClDevice& device =
      const_cast<detail::OpenClDevice&>(detail::open_device(detail::best_devices().front()));
  const detail::OpenClDevice real = device;
  Scratch scratch;
  Graph graph;
  Tensor x = graph.variable("x", f32, {1000});
};

// On PoCL the library would leave caching to the driver. PoCL packs a binary from the files of its
// cache, and packs a broken one while another process replaces them. So a process that uses this
// fixture needs a POCL_CACHE_DIR of its own.
struct CachedDevice : MockedDevice {
  CachedDevice() {
    if (device.traits.driver == detail::Driver::pocl) device.traits.driver = detail::Driver::other;
  }
};

// Runs a case of kernel_cache in eight processes at once, each with one of PoCL's caches.
void check_in_eight_processes(const std::string& name, const std::filesystem::path& folder,
                              int caches) {
  std::string program = "/proc/self/exe", choice = "--run_test=kernel_cache/" + name;
  const std::array<char*, 3> words = {program.data(), choice.data(), nullptr};
  std::array<pid_t, 8> processes{};
  for (int at = 0; at < std::ssize(processes); ++at) {
    const ChangedVariable cache("POCL_CACHE_DIR", folder / std::to_string(at % caches));
    BOOST_TEST_REQUIRE(
        posix_spawn(&processes[at], words[0], nullptr, nullptr, words.data(), environ) == 0);
  }
  for (const pid_t process : processes) {
    int status = -1;
    waitpid(process, &status, 0);
    BOOST_TEST(status == 0);
  }
}

std::vector<std::filesystem::path> files_in(const std::filesystem::path& folder) {
  return {std::filesystem::directory_iterator(folder), {}};
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(lesser_devices, MockedDevice)

BOOST_AUTO_TEST_CASE(kernels_whose_own_group_limit_is_under_the_devices) {
  if (real.traits.driver != detail::Driver::pocl) device.traits.driver = detail::Driver::other;
  device.traits.compute_capability = 0;
  constexpr Index n = 128;
  const Tensor u = graph.variable("u", f32, {n, n}), v = graph.variable("v", f32, {n, n});
  const Tensor rows = graph.variable("rows", i32, {n}), total = graph.variable("total", f32, {});
  graph.add_program(
      "mixed", {assign(u, cast(iota({n, n}, 0) * iota({n, n}, 1) % 3, f32)),
                repeat(2, assign(u, shift(u, {1, 0}) - shift(u, {0, 1}))), assign(v, matmul(u, u)),
                assign(rows, iota({n}, 0) / 3), assign(u, scatter_add(u, rows, v.transpose())),
                assign(total, max(u))});
  Engine reference(graph, {.backend = Backend::reference});
  reference.run("mixed");
  mock_driver.kernel_group_limit = 24;
  Engine engine(graph, {.schedule = {.form = DeviceKind::gpu}});
  engine.run("mixed");
  for (const Tensor& result : {u, total}) check_tensor(engine, result, read(reference, result));
}

BOOST_AUTO_TEST_CASE(stencils_stay_in_place_when_second_buffers_do_not_fit) {
  const Tensor e = graph.variable("e", i32, {40, 48}), h = graph.variable("h", i32, {40, 48});
  graph.add_program(
      "steps", repeat(5, {assign(h, h + shift(e, {1, 0}) + 1), assign(e, e - shift(h, {0, -1}))}));
  device.traits.spare_bytes = 3 * e.size() * 4;
  Engine reference(graph, {.backend = Backend::reference});
  Engine engine(graph, {.schedule = {.all = {{"steps_per_pass", 2}}}, .profile = true});
  for (Engine* one : {&engine, &reference}) one->run("steps");
  BOOST_TEST(engine.profile().text().find("run in place") != std::string::npos);
  check_tensor(engine, e, read(reference, e));
}

BOOST_AUTO_TEST_CASE(old_and_embedded_devices_are_passed_over) {
  mock_driver.device_texts = {{CL_DEVICE_VERSION, "OpenCL 1.2 mock"}};
  BOOST_TEST(detail::is_usable(device.handle));
  mock_driver.device_texts = {{CL_DEVICE_VERSION, "OpenCL 1.1 mock"}};
  BOOST_TEST(!detail::is_usable(device.handle));
  mock_driver.device_texts = {{CL_DEVICE_PROFILE, "EMBEDDED_PROFILE"}};
  BOOST_TEST(!detail::is_usable(device.handle));
}

BOOST_AUTO_TEST_CASE(a_device_without_f64_says_what_to_choose) {
  device.about.has_f64 = false;
  graph.add_program("wide", assign(x, cast(sqrt(cast(x, f64)), f32)));
  CHECK_ERROR(Engine(graph), "no f64", "'x'", "use f32");
}

BOOST_AUTO_TEST_CASE(discrete_gpus_come_first_then_by_memory_and_ranks_get_like_ones) {
  const auto cpu = mocked(CL_DEVICE_TYPE_CPU, "cpu", 512, 128, true);
  const auto integrated = mocked(CL_DEVICE_TYPE_GPU, "integrated", 64, 96, true);
  const auto wide = mocked(CL_DEVICE_TYPE_GPU, "wide", 8, 512, false);
  const auto roomy = mocked(CL_DEVICE_TYPE_GPU, "roomy", 24, 30, false);
  auto with_screen = roomy, by_another_driver = roomy;
  with_screen.about.memory_bytes -= 200 << 20;
  by_another_driver.about.platform = "another";
  using Numbers = std::vector<int>;
  BOOST_TEST(detail::best_among({cpu, integrated}) == Numbers{1});
  BOOST_TEST(detail::best_among({cpu, integrated, roomy}) == Numbers{2});
  BOOST_TEST(detail::best_among({wide, roomy, integrated}) == Numbers{1});
  BOOST_TEST(detail::best_among({with_screen, wide, roomy, by_another_driver}) == (Numbers{0, 2}));
  BOOST_TEST(detail::best_among({mocked(CL_DEVICE_TYPE_CPU, "few", 999, 2, true), cpu}) ==
             Numbers{1});
}

BOOST_AUTO_TEST_CASE(exact_division_and_roots_need_a_device_that_rounds_them) {
  mock_f32(CL_FP_DENORM);
  const Tensor wide = graph.variable("wide", f64, {4}), n = graph.variable("n", i32, {4});
  for (const Tensor& formula : {x * x + exp(x), sqrt(wide) / 3, n / (n + 1)}) check_exact(formula);
  CHECK_ERROR(check_exact(sqrt(x)), "f32 sqrt", "exact = false");
  CHECK_ERROR(check_exact(cast(x, f16) / 3), "f32 division");

  Engine engine(graph);
  engine.run();
  CHECK_ERROR(engine.read<float>(1 / x), "read", device.about.name, "division", "exact = false");
  graph.add_program("third", assign(x, (x + 6) / 3));
  CHECK_ERROR(Engine(graph), "Engine", "'x'", "division", "exact = false");
  Engine inexact(graph, {.exact = false});
  inexact.run("third");
  check_values(read(inexact, x), Values(1000, 2), 1e-6);
}

BOOST_AUTO_TEST_CASE(exact_arithmetic_that_may_meet_subnormals_needs_a_device_that_keeps_them) {
  mock_f32(CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT);
  CHECK_ERROR(Engine(graph), "'x'", "subnormals", "exact = false");
  Engine(graph, {.exact = false}).run();
  Engine(graph, {.backend = Backend::reference}).run();

  graph = Graph();
  const Tensor u = graph.variable("u", f32, {4}), h = graph.variable("h", f16, {4});
  const Tensor wide = graph.variable("wide", f64, {4}), n = graph.variable("n", i32, {4});
  for (const Tensor& formula :
       {u.reverse(0), where(n > 0, u, 1), cast(u, f16), n * n + 1, wide * wide / 3, h * h / (h + 1),
        sqrt(h), sum(h), cast(n, f32) * 0.25 + 1, uniform(f32, {4}, n[0])}) {
    BOOST_TEST_CONTEXT(formula) { BOOST_CHECK_NO_THROW(check_exact(formula)); }
  }
  for (const Tensor& formula : {u + u, u > 0, maximum(u, 0), cast(u, f64), cast(u, boolean),
                                cast(wide, f32), sum(u), log(u), cast(h, f32) * 1e-35,
                                prod(cast(h, f32)), cast(u, bf16) * 2, 1e-30 / cast(n, f32)}) {
    BOOST_TEST_CONTEXT(formula) { CHECK_ERROR(check_exact(formula), "subnormals"); }
  }
}

BOOST_AUTO_TEST_CASE(memory_that_runs_out_is_an_error_and_the_device_goes_on) {
  device.about.memory_bytes = 3000;
  CHECK_ERROR(Engine(graph), "has 3000", "more devices");
  device.about.memory_bytes = real.about.memory_bytes;

  // Another process has taken the rest.
  mock_driver.largest_allocation = 3000;
  CHECK_ERROR(Engine(graph), "ran out of memory", "smaller tensors");
  mock_driver.largest_allocation = 5000;
  Engine engine(graph);
  engine.run();
  CHECK_ERROR(engine.read<float>(stack({x, x * 2})), "ran out of memory");
  engine.run();
  check_tensor(engine, x, Values(1000, 4));
}

BOOST_AUTO_TEST_SUITE_END()

// tests/mpi also runs this suite under mpirun, where only the last rank's device fails.
BOOST_AUTO_TEST_SUITE(failing_launches)

BOOST_AUTO_TEST_CASE(are_an_error_on_every_rank_and_the_engine_goes_on) {
  Graph graph;
  const Tensor u = graph.variable("u", i32, {96, 256}), passes = graph.variable("passes", i32, {});
  const Program step = assign(u, shift(u, {1, 0}) - shift(u, {-1, 1}) + 1);
  graph.add_program(
      "main",
      {assign(u, iota({96, 256}, 0)), assign(passes, 0), repeat(5, step),
       while_loop(passes < 3, {assign(u, u + max(u) % 5), step, assign(passes, passes + 1)})});
  Engine reference(graph, {.backend = Backend::reference});
  reference.run();
  Options options = options_for(Backend::opencl);
  options.schedule.all = {{"steps_per_pass", 2}, {"passes_per_launch", 1}};
  Engine engine(graph, options);
  for (Index launch = 0; launch < 16; ++launch) {
    if (options.ranks.rank() == options.ranks.size() - 1)
      mock_driver.launches_before_failure = launch;
    CHECK_ERROR(engine.run(), "clEnqueueNDRangeKernel");
    mock_driver.launches_before_failure = -1;
    engine.run();
    check_tensor(engine, u, read(reference, u));
  }
}

BOOST_AUTO_TEST_SUITE_END()

BOOST_FIXTURE_TEST_SUITE(kernel_cache, CachedDevice)

BOOST_AUTO_TEST_CASE(a_damaged_entry_or_a_changed_driver_is_built_again) {
  const ChangedVariable cache("TILEWRIGHT_CACHE", scratch / "cache");
  BOOST_TEST(builds_needed() == 1);
  BOOST_TEST(builds_needed() == 0);

  const std::filesystem::path entry = files_in(scratch / "cache").at(0);
  const std::string whole = contents(entry);
  std::string flipped = whole;
  flipped[whole.size() - 9] ^= 1;
  for (const std::string& damaged : {whole.substr(0, whole.size() - 1), std::string(), flipped}) {
    std::ofstream(entry, std::ios::binary) << damaged;
    BOOST_TEST(builds_needed() == 1);
    BOOST_TEST(builds_needed() == 0);
  }
  device.about.driver += ".1";
  BOOST_TEST(builds_needed() == 1);
}

BOOST_AUTO_TEST_CASE(a_long_source_is_built_and_kept_in_parts) {
  const ChangedVariable cache("TILEWRIGHT_CACHE", scratch / "cache");
  // The program "main" is in the last part.
  for (const Index size : {40, 50}) {
    const Tensor y = graph.variable("y" + std::to_string(size), f32, {size});
    Tensor formula = y;
    for (int step = 0; step < 330; ++step) formula = formula * y + step;
    graph.add_program("long" + std::to_string(size), assign(y, formula));
  }
  const int parts = builds_needed();
  BOOST_TEST(parts > 1);
  BOOST_TEST(builds_needed() == 0);
  std::filesystem::remove(files_in(scratch / "cache").at(0));
  BOOST_TEST(builds_needed() == 1);
  device.traits.driver = detail::Driver::pocl;
  BOOST_TEST(builds_needed() == 1);
}

BOOST_AUTO_TEST_CASE(helper_processes_build_what_they_are_given) {
  const ChangedVariable cache("TILEWRIGHT_CACHE", scratch / "cache");
  const std::vector<std::string> sources{"kernel void a() {}", "kernel void b() {}", "no program"};
  detail::BuildHelpers helpers;
  helpers.start(device, std::span(sources).first(2), "-w");
  BOOST_TEST(helpers.wait(std::chrono::minutes(1)) == 1);
  helpers.start(device, sources, "-w");
  BOOST_TEST(helpers.wait(std::chrono::minutes(1)) == 0);
}

BOOST_AUTO_TEST_CASE(pocl_is_left_to_its_own) {
  const ChangedVariable cache("TILEWRIGHT_CACHE", scratch / "cache");
  device.traits.driver = detail::Driver::pocl;
  BOOST_TEST(builds_needed() == 1);
  BOOST_TEST(!std::filesystem::exists(scratch / "cache"));
}

BOOST_AUTO_TEST_CASE(a_cache_that_cannot_be_written_is_done_without) {
  const ChangedVariable cache("TILEWRIGHT_CACHE", scratch.file("not a folder", "") / "cache");
  BOOST_TEST(builds_needed() == 1);
  BOOST_TEST(builds_needed() == 1);
}

BOOST_AUTO_TEST_CASE(a_build_that_fails_for_no_reason_is_tried_again) {
  const ChangedVariable cache("TILEWRIGHT_CACHE", "");
  mock_driver.builds_to_lose = 2;
  BOOST_TEST(builds_needed() == 3);
  mock_driver.builds_to_lose = 100;
  BOOST_CHECK_THROW(builds_needed(), Error);
}

// The next case starts this one, in processes of its own.
BOOST_AUTO_TEST_CASE(one_of_eight, *boost::unit_test::disabled()) {
  BOOST_TEST(builds_needed() <= 1);
}

BOOST_AUTO_TEST_CASE(eight_processes_fill_one_cold_cache) {
  const ChangedVariable cache("TILEWRIGHT_CACHE", scratch / "cache");
  check_in_eight_processes("one_of_eight", scratch / "pocl", 8);
  BOOST_TEST(files_in(scratch / "cache").size() == 1);
  BOOST_TEST(builds_needed() == 0);
}

// The next case starts this one.
BOOST_AUTO_TEST_CASE(one_of_eight_ranks, *boost::unit_test::disabled()) {
  const ChangedVariable cache("TILEWRIGHT_CACHE", "");
  device = real;
  BOOST_TEST(builds_needed() >= 1);
}

BOOST_AUTO_TEST_CASE(eight_processes_fill_the_drivers_cold_cache) {
  check_in_eight_processes("one_of_eight_ranks", scratch / "pocl", 1);
}

BOOST_AUTO_TEST_SUITE_END()
