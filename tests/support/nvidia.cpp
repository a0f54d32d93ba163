#include "tests/support/nvidia.hpp"

#include <fmt/format.h>
#include <boost/algorithm/string.hpp>
#include <boost/test/unit_test.hpp>

#include <algorithm>
#include <cstdlib>
#include <iostream>
#include <regex>

#include "codegen/print/hopper_lines.hpp"
#include "runtime/opencl/opencl.hpp"
#include "tests/support/dice.hpp"

namespace tilewright::testing {
namespace {

bool has_nvidia_gpu(int least, int most) {
  const std::vector<int>& chosen = base_options().devices;
  const auto& traits =
      detail::open_device(chosen.empty() ? detail::best_devices().front() : chosen.front()).traits;
  if (traits.has_ptx() && least <= traits.compute_capability && traits.compute_capability <= most)
    return true;
  std::cerr << "SKIPPED: this needs an NVIDIA GPU\n";
  return false;
}

}  // namespace

boost::unit_test::precondition needs_nvidia_gpu(int compute_capability, int at_most) {
  return boost::unit_test::precondition(
      [=](boost::unit_test::test_unit_id) { return has_nvidia_gpu(compute_capability, at_most); });
}

std::string output_of(const std::string& command, const std::string& input) {
  const Scratch scratch;
  const std::string folder = scratch.file("in", input).parent_path();
  // NOLINTNEXTLINE(cert-env33-c)
  BOOST_TEST_REQUIRE(std::system(fmt::format("cd '{}' && {}", folder, command).c_str()) == 0);
  return contents(scratch / "out");
}

std::string ptx_of(const std::string& source) {
  return output_of(
      "clang-19 -w -O3 -S -x cl -cl-std=CL1.2 -Dasm=__asm__ -target nvptx64-nvidia-nvcl "
      "-march=sm_90 -Xclang -target-feature -Xclang +ptx85 -Xclang -mlink-builtin-bitcode "
      "-Xclang /usr/lib/clc/nvptx64--nvidiacl.bc in -o out",
      source);
}

std::string machine_code_of(const std::string& ptx, int architecture) {
  return output_of(
      fmt::format("ptxas -w -arch sm_{} in -o cubin && nvdisasm -c cubin >out", architecture), ptx);
}

std::optional<std::string> optimised_ptx_of(const std::string& source) {
  std::string cuda = R"(
#define restrict __restrict__
#define get_group_id(axis) blockIdx.x
#define get_local_id(axis) threadIdx.x
#define barrier(fence) __syncthreads()
)";
  for (const char* type : {"int", "uint", "long", "ulong"})
    cuda += fmt::format("#define as_{0}(x) (({0})(x))\n", type);
  cuda += std::regex_replace(source, std::regex(R"(\n(u?int|u?long) )"), "\n__device__ $1 ");
  boost::erase_all(cuda, "global ");
  boost::replace_all(cuda, "  local ", "  __shared__ ");
  boost::replace_all(cuda, "kernel void", "__global__ void");
  const std::string ptx = output_of(
      ": >out; timeout 20 nvcc -w -x cu -ptx -arch compute_90 in -o out || test $? = 124", cuda);
  return ptx.empty() ? std::nullopt : std::optional(ptx);
}

void check_assembly(const std::string& source, const std::string& instruction) {
  // Clang's library converts halves bit by bit, and NVIDIA's in one instruction.
  const std::string halves = R"(
#define vload_half(at, p) ({ float x_; asm("cvt.f32.f16 %0, %1;" : "=f"(x_) : "h"(*(ushort*)p)); x_; })
#define vstore_half_rte(x, at, p) asm("cvt.rn.f16.f32 %0, %1;" : "=h"(*(ushort*)p) : "f"(x))
)";
  const std::string report =
      output_of("ptxas -v -arch sm_90a in -o cubin >out 2>&1 && nvdisasm -c cubin >>out",
                detail::ir::with_hopper_lines_on(ptx_of(halves + source)));
  BOOST_TEST(report.find(instruction) != std::string::npos);
  for (const char* trouble : {"serialized", "injected", " STL"})
    BOOST_TEST(report.find(trouble) == std::string::npos, trouble);
}

void expect_negated_extremes(Batch& batch) {
  constexpr Index n = 501;
  const auto larger = [](const Tensor& a, const Tensor& b) { return where(a > b, a, b); };
  const auto smaller = [](const Tensor& a, const Tensor& b) { return where(b < a, b, a); };
  Dice dice(7);
  for (const DType type : {i32, i8}) {
    const Values values = dice.small_integers(type, 4 * n);
    const Tensor x = batch.input(type, {4, n}, values), a = x[0], b = x[1], c = x[2], d = x[3];
    const auto each = [&](const auto& function) {
      Values results;
      for (Index at = 0; at < n; ++at) {
        const auto row = [&](Index k) { return static_cast<int>(values[k * n + at].re); };
        results.emplace_back(function(row(0), row(1), row(2), row(3)));
      }
      return results;
    };
    const Values most = each([](auto... all) { return std::max({-all...}); });
    batch.expect(larger(larger(-a, -b), larger(-c, -d)), most);
    batch.expect(maximum(maximum(maximum(-a, -b), -c), -d), most);
    batch.expect(max(-x, {0}), most);
    batch.expect(max_pool2d(-x.reshape({1, 1, 4, n}), {.window = {4, 1}}).values.flatten(), most);
    batch.expect(smaller(smaller(a, -b), smaller(c, -d)),
                 each([](int p, int q, int r, int s) { return std::min({p, -q, r, -s}); }));
    batch.expect(larger(larger(-abs(a), -abs(b)), c), each([](int p, int q, int r, int) {
                   return std::max({-std::abs(p), -std::abs(q), r});
                 }));
  }
}

void expect_extremes_of_complements(Batch& batch) {
  constexpr Index n = 101;
  const auto larger = [](const Tensor& a, const Tensor& b) { return where(~(a > b), b, a); };
  Dice dice(11);
  for (const DType type : {i32, i64}) {
    const Values values = dice.small_integers(type, 3 * n);
    Values most, middle;
    for (Index at = 0; at < n; ++at) {
      const double p = -1 - values[at].re, q = values[n + at].re + 2, r = 0 - values[2 * n + at].re;
      most.emplace_back(std::max({p, q, r}));
      middle.emplace_back(std::max(p, std::min(q, r)));
    }
    // The optimiser leaves alone what several formulas share, so each has its own input.
    const auto input = [&] { return batch.input(type, {3, n}, values); };
    const Tensor x = input(), y = input(), z = input();
    batch.expect(maximum(~x[0], maximum(x[1] + 2, -x[2])), most);
    batch.expect(larger(-(y[0] + 1), larger(y[1] + 2, -y[2])), most);
    batch.expect(larger(~z[0], minimum(z[1] + 2, -z[2])), middle);
  }
}

}  // namespace tilewright::testing
