#include "bench/harness/raw_device.hpp"

#include <dlfcn.h>

#define CL_HPP_CL_1_2_DEFAULT_BUILD
#define CL_HPP_ENABLE_EXCEPTIONS
#define CL_HPP_TARGET_OPENCL_VERSION 120
#define CL_HPP_MINIMUM_OPENCL_VERSION 120
#include <CL/opencl.hpp>

#include "bench/harness/timing.hpp"

namespace bench {
namespace {

using tilewright::Error, tilewright::Index;

constexpr const char* copy_source = R"(
kernel void scramble(global uint* out) {
  uint bits = (uint)get_global_id(0) * 2654435761u;
  out[get_global_id(0)] = (bits ^ bits >> 15) * 2246822519u >> 2;
}
kernel void copy(global const float4* restrict in, global float4* restrict out) {
  out[get_global_id(0)] = in[get_global_id(0)];
})";

// The peers are loaded when they are run, so that the benchmark builds and travels without them.
template <class Function>
Function* function_of(const char* library, const char* name) {
  void* handle = dlopen(library, RTLD_NOW);
  return handle ? reinterpret_cast<Function*>(dlsym(handle, name)) : nullptr;
}

// CBLAS's constants, which CLBlast shares.
constexpr int row_major = 101;
int transposition(bool transposed) { return transposed ? 112 : 111; }

cl::Device device_at(int index) {
  std::vector<cl::Platform> platforms;
  cl::Platform::get(&platforms);
  std::vector<cl::Device> all;
  for (const cl::Platform& platform : platforms) {
    std::vector<cl::Device> devices;
    platform.getDevices(CL_DEVICE_TYPE_ALL, &devices);
    all.insert(all.end(), devices.begin(), devices.end());
  }
  return all.at(index);
}

}  // namespace

struct RawDevice::Handles {
  cl::Device device;
  cl::Context context{device};
  cl::CommandQueue queue{context, device};

  double time(const std::function<void()>& enqueue) const {
    return median_seconds([&](Index runs) {
      for (Index run = 0; run < runs; ++run) enqueue();
      queue.finish();
    });
  }
};

RawDevice::RawDevice(int index, const std::string& name) : handles_(new Handles{device_at(index)}) {
  if (handles_->device.getInfo<CL_DEVICE_NAME>().find(name) == std::string::npos) {
    throw Error("cannot find " + name + " again, to measure its copy");
  }
}

RawDevice::~RawDevice() = default;

double RawDevice::copy_bytes_per_second(Index floats) {
  const auto& [device, context, queue] = *handles_;
  const cl::Program program(context, copy_source, true);
  cl::Kernel scramble(program, "scramble"), copy(program, "copy");
  const std::size_t group =
      std::min<std::size_t>(256, copy.getWorkGroupInfo<CL_KERNEL_WORK_GROUP_SIZE>(device));
  const std::size_t items = std::max<std::size_t>(1, floats / 4 / group) * group;
  const std::size_t bytes = items * sizeof(cl_float4);

  const cl::Buffer in(context, CL_MEM_READ_WRITE, bytes), out(context, CL_MEM_READ_WRITE, bytes);
  scramble.setArg(0, in);
  queue.enqueueNDRangeKernel(scramble, cl::NullRange, items * 4);
  copy.setArg(0, in);
  copy.setArg(1, out);
  const double by_kernel = handles_->time(
      [&] { handles_->queue.enqueueNDRangeKernel(copy, cl::NullRange, items, group); });
  const double by_driver =
      handles_->time([&] { handles_->queue.enqueueCopyBuffer(in, out, 0, 0, bytes); });
  return 2 * static_cast<double>(bytes) / std::min(by_kernel, by_driver);
}

std::optional<GemmResult> RawDevice::clblast(const Gemm& gemm, const std::vector<float>& a,
                                             const std::vector<float>& b) {
  using std::size_t;
  auto* sgemm =
      function_of<int(int, int, int, size_t, size_t, size_t, float, cl_mem, size_t, size_t, cl_mem,
                      size_t, size_t, float, cl_mem, size_t, size_t, cl_command_queue*, cl_event*)>(
          "libclblast.so.1", "CLBlastSgemm");
  if (!sgemm) return {};

  GemmResult result{"CLBlast", 0, std::vector<float>(gemm.m * gemm.n)};
  const auto upload = [&](const std::vector<float>& values) {
    return cl::Buffer(handles_->queue, values.begin(), values.end(), false);
  };
  const cl::Buffer on_a = upload(a), on_b = upload(b), on_c = upload(result.c);
  result.seconds = handles_->time([&] {
    const int status = sgemm(
        row_major, transposition(gemm.a_transposed), transposition(gemm.b_transposed), gemm.m,
        gemm.n, gemm.k, 1, on_a(), 0, gemm.a_transposed ? gemm.m : gemm.k, on_b(), 0,
        gemm.b_transposed ? gemm.k : gemm.n, 0, on_c(), 0, gemm.n, &handles_->queue(), nullptr);
    if (status != 0) throw Error("CLBlast failed with status " + std::to_string(status));
  });
  cl::copy(handles_->queue, on_c, result.c.begin(), result.c.end());
  return result;
}

std::optional<GemmResult> openblas(const Gemm& gemm, const std::vector<float>& a,
                                   const std::vector<float>& b) {
  constexpr const char* library = "libopenblas.so.0";
  auto* sgemm = function_of<void(int, int, int, int, int, int, float, const float*, int,
                                 const float*, int, float, float*, int)>(library, "cblas_sgemm");
  auto* core_name = function_of<const char*()>(library, "openblas_get_corename");
  if (!sgemm || !core_name) return {};

  const auto m = static_cast<int>(gemm.m), n = static_cast<int>(gemm.n),
             k = static_cast<int>(gemm.k);
  GemmResult result{std::string("OpenBLAS-") + core_name(), 0, std::vector<float>(gemm.m * gemm.n)};
  result.seconds = median_seconds([&] {
    sgemm(row_major, transposition(gemm.a_transposed), transposition(gemm.b_transposed), m, n, k, 1,
          a.data(), gemm.a_transposed ? m : k, b.data(), gemm.b_transposed ? k : n, 0,
          result.c.data(), n);
  });
  return result;
}

}  // namespace bench
