// Devices and drivers that fall short, played by the real one, and the cache of built kernels.
#include <boost/test/unit_test.hpp>

#include <dlfcn.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <fstream>

#include "runtime/opencl.hpp"
#include "tests/support/checks.hpp"

using namespace tilewright;
using namespace tilewright::testing;

namespace {

// The OpenCL calls below stand between the library and the driver, and follow these.
constexpr std::size_t plenty = std::numeric_limits<std::size_t>::max();
std::size_t kernel_group_limit = plenty, largest_allocation = plenty;
Index launches_before_failure = -1;  // negative: none fails
std::atomic<int> builds_from_source = 0;
std::map<cl_device_info, std::string> device_texts;

#define REAL(function) reinterpret_cast<decltype(&function)>(dlsym(RTLD_NEXT, #function))

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
cl_int clGetDeviceInfo(cl_device_id device, cl_device_info name, std::size_t size, void* value,
                       std::size_t* size_given) {
  if (!device_texts.contains(name))
    return REAL(clGetDeviceInfo)(device, name, size, value, size_given);
  const std::string& text = device_texts.at(name);
  if (size_given != nullptr) *size_given = text.size() + 1;
  if (value != nullptr) std::copy_n(text.c_str(), text.size() + 1, static_cast<char*>(value));
  return CL_SUCCESS;
}

cl_int clGetKernelWorkGroupInfo(cl_kernel kernel, cl_device_id device,
                                cl_kernel_work_group_info name, std::size_t size, void* value,
                                std::size_t* size_given) {
  const cl_int status =
      REAL(clGetKernelWorkGroupInfo)(kernel, device, name, size, value, size_given);
  if (name == CL_KERNEL_WORK_GROUP_SIZE && value != nullptr) {
    auto* limit = static_cast<std::size_t*>(value);
    *limit = std::min(*limit, kernel_group_limit);
  }
  return status;
}

cl_int clEnqueueNDRangeKernel(cl_command_queue queue, cl_kernel kernel, cl_uint axes,
                              const std::size_t* offset, const std::size_t* items,
                              const std::size_t* group, cl_uint waits, const cl_event* awaited,
                              cl_event* event) {
  static const auto real = REAL(clEnqueueNDRangeKernel);
  if (group != nullptr && *group > kernel_group_limit) return CL_INVALID_WORK_GROUP_SIZE;
  if (launches_before_failure >= 0 && launches_before_failure-- == 0) return CL_OUT_OF_RESOURCES;
  return real(queue, kernel, axes, offset, items, group, waits, awaited, event);
}

cl_mem clCreateBuffer(cl_context context, cl_mem_flags flags, std::size_t bytes, void* host,
                      cl_int* status) {
  if (bytes <= largest_allocation) return REAL(clCreateBuffer)(context, flags, bytes, host, status);
  *status = CL_MEM_OBJECT_ALLOCATION_FAILURE;
  return nullptr;
}

cl_program clCreateProgramWithSource(cl_context context, cl_uint count, const char** texts,
                                     const std::size_t* lengths, cl_int* status) {
  ++builds_from_source;
  return REAL(clCreateProgramWithSource)(context, count, texts, lengths, status);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

namespace {

// What a case changes of the default device lasts for that case.
struct PlayedDevice {
  PlayedDevice() {
    // On PoCL the library would leave caching to the driver.
    device.traits.is_pocl = false;
    graph.add_program("main", assign(x, x + 2));
  }
  PlayedDevice(const PlayedDevice&) = delete;
  PlayedDevice& operator=(const PlayedDevice&) = delete;
  ~PlayedDevice() {
    device = real;
    kernel_group_limit = largest_allocation = plenty;
    device_texts.clear();
  }

  // Makes an engine and checks its result.
  int builds_needed() {
    builds_from_source = 0;
    Engine engine(graph);
    engine.run();
    check_tensor(engine, x, Values(1000, 2));
    return builds_from_source;
  }

  detail::OpenClDevice& device =
      const_cast<detail::OpenClDevice&>(detail::open_device(detail::best_devices().front()));
  const detail::OpenClDevice real = device;
  Scratch scratch;
  Graph graph;
  Tensor x = graph.variable("x", f32, {1000});
};

std::vector<std::filesystem::path> files_in(const std::filesystem::path& folder) {
  return {std::filesystem::directory_iterator(folder), {}};
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(lesser_devices, PlayedDevice)

BOOST_AUTO_TEST_CASE(kernels_whose_own_group_limit_is_under_the_devices) {
  device.traits.is_pocl = real.traits.is_pocl;
  device.traits.has_ptx = false;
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
  kernel_group_limit = 24;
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
  device_texts = {{CL_DEVICE_VERSION, "OpenCL 1.2 played"}};
  BOOST_TEST(detail::is_usable(device.handle));
  device_texts = {{CL_DEVICE_VERSION, "OpenCL 1.1 played"}};
  BOOST_TEST(!detail::is_usable(device.handle));
  device_texts = {{CL_DEVICE_PROFILE, "EMBEDDED_PROFILE"}};
  BOOST_TEST(!detail::is_usable(device.handle));
}

BOOST_AUTO_TEST_CASE(a_device_without_f64_says_what_to_choose) {
  device.about.has_f64 = false;
  graph.add_program("wide", assign(x, cast(sqrt(cast(x, f64)), f32)));
  CHECK_ERROR(Engine(graph), "no f64", "'x'", "use f32");
}

BOOST_AUTO_TEST_CASE(memory_that_runs_out_is_an_error_and_the_device_goes_on) {
  device.traits.is_pocl = real.traits.is_pocl;
  device.largest_buffer = 3000;
  CHECK_ERROR(Engine(graph), "'x'", "largest buffer", "3000", "split it");
  device.largest_buffer = real.largest_buffer;
  device.about.memory_bytes = 3000;
  CHECK_ERROR(Engine(graph), "has 3000", "more devices");
  device.about.memory_bytes = real.about.memory_bytes;

  // Another process has taken the rest.
  largest_allocation = 3000;
  CHECK_ERROR(Engine(graph), "ran out of memory", "smaller tensors");
  largest_allocation = 5000;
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
    if (options.ranks.rank() == options.ranks.size() - 1) launches_before_failure = launch;
    CHECK_ERROR(engine.run(), "clEnqueueNDRangeKernel");
    launches_before_failure = -1;
    engine.run();
    check_tensor(engine, u, read(reference, u));
  }
}

BOOST_AUTO_TEST_SUITE_END()

BOOST_FIXTURE_TEST_SUITE(kernel_cache, PlayedDevice)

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

BOOST_AUTO_TEST_CASE(a_cache_that_cannot_be_written_is_done_without) {
  const ChangedVariable cache("TILEWRIGHT_CACHE", scratch.file("not a folder", "") / "cache");
  BOOST_TEST(builds_needed() == 1);
  BOOST_TEST(builds_needed() == 1);
}

// The next case starts this one, in processes of its own.
BOOST_AUTO_TEST_CASE(one_of_eight, *boost::unit_test::disabled()) {
  BOOST_TEST(builds_needed() <= 1);
}

BOOST_AUTO_TEST_CASE(eight_processes_fill_one_cold_cache) {
  const ChangedVariable cache("TILEWRIGHT_CACHE", scratch / "cache");
  {
    const ChangedVariable drivers_cache("POCL_CACHE_DIR", scratch / "pocl");
    std::string program = "/proc/self/exe", choice = "--run_test=kernel_cache/one_of_eight";
    const std::array<char*, 3> words = {program.data(), choice.data(), nullptr};
    std::array<pid_t, 8> processes{};
    for (pid_t& process : processes) {
      BOOST_TEST(posix_spawn(&process, words[0], nullptr, nullptr, words.data(), environ) == 0);
    }
    for (const pid_t process : processes) {
      int status = -1;
      waitpid(process, &status, 0);
      BOOST_TEST(status == 0);
    }
  }
  BOOST_TEST(files_in(scratch / "cache").size() == 1);
  BOOST_TEST(builds_needed() == 0);
}

BOOST_AUTO_TEST_SUITE_END()
