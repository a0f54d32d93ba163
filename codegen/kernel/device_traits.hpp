// What the generator knows of a device. It needs no device, only these figures.
#pragma once

#include <algorithm>
#include <bit>
#include <limits>

#include <tilewright/schedule.hpp>
#include "graph/base/box.hpp"

namespace tilewright::detail {

constexpr Index cache_line = 64;      // bytes, on a CPU
constexpr Index widest_access = 16;   // bytes, on a GPU
constexpr Index bank_bytes = 128;     // all the banks of local memory, side by side
constexpr Index ptx_warp = 32;        // work-items that PTX's collective instructions span
constexpr Index ptx_warpgroup = 128;  // and those that Hopper's wgmma does

// Groups and vectors come in powers of two.
inline Index ceil_power(Index value) {
  return static_cast<Index>(std::bit_ceil(static_cast<std::uint64_t>(value)));
}
inline Index floor_power(Index value) {  // at least 1
  return static_cast<Index>(std::bit_floor(static_cast<std::uint64_t>(std::max<Index>(value, 1))));
}

enum class Driver { other, nvidia, pocl };

// What OpenCL does not report of a GPU, and the cost models need. The defaults were measured on an
// H100, and the tuner makes up for other GPUs.
struct GpuTraits {
  // Of each compute unit.
  Index warp = 32;  // work-items that run in step
  Index schedulers = 4;
  Index registers_per_lane = 512;  // of one scheduler
  Index most_registers = 255;      // of one work-item
  Index most_warps = 64, most_groups = 16;

  // Memory.
  Index sector_bytes = 32, line_bytes = 128;
  Index cache_bytes = 50 << 20;            // that all units share
  double bytes_in_flight = 20000;          // that a unit needs to keep memory busy
  double instructions_per_byte = 18;       // that run in the time of one byte from memory
  double paced_instructions_per_byte = 9;  // those of a lone group, which waits at its barriers
  double loads_per_byte = 1;               // of single words from a cache, likewise

  // In the time of one unit's f32 product.
  double launch_products = 6e5;
  double products_per_partial_sum = 60;  // to store one and add it up later
  double tensor_core_speedup = 10;
};

struct DeviceTraits {
  DeviceKind kind = DeviceKind::gpu;
  Driver driver = Driver::other;
  int compute_capability = 0;  // NVIDIA's, times ten
  Index compute_units = 128;
  Index max_group = 1024;  // work-items
  Index local_bytes = 49152;
  Index unreported_local_bytes = 0;                       // that kernels may use beyond those
  Index spare_bytes = std::numeric_limits<Index>::max();  // that a plan may fill to run faster
  Index vector_bytes = 32;                                // of a CPU's registers
  GpuTraits gpu = {};
  bool refuses_warpgroups = false;  // its driver has failed to build their instructions
  Index unforeseen_registers = 0;   // that its compiler gives a stencil beyond the model's count

  [[nodiscard]] bool has_ptx() const { return driver == Driver::nvidia; }  // as inline assembly
  [[nodiscard]] bool has_async_copies() const {
    return kind == DeviceKind::gpu && compute_capability >= 80;
  }
  [[nodiscard]] bool has_half_arithmetic() const {
    return kind == DeviceKind::gpu && compute_capability >= 86;
  }
  [[nodiscard]] bool has_quick_f64() const {
    return kind == DeviceKind::gpu && (compute_capability == 80 || compute_capability == 90);
  }
  [[nodiscard]] bool has_warpgroups() const {
    return compute_capability == 90 && max_group >= 3 * ptx_warpgroup && !refuses_warpgroups;
  }
  // A CPU's second level, which PoCL reports as its local memory.
  [[nodiscard]] Index core_cache_bytes() const {
    return std::clamp<Index>(local_bytes, 512 << 10, 2 << 20);
  }
  [[nodiscard]] Index usable_local_bytes() const { return local_bytes + unreported_local_bytes; }
};

}  // namespace tilewright::detail
