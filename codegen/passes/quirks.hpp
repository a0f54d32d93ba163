// The faults and oddities of OpenCL drivers. A quirk is no capability, and applies to its own
// driver alone.
#pragma once

#include "codegen/ir/kernel.hpp"
#include "codegen/kernel/device_traits.hpp"

namespace tilewright::detail {

enum class QuirkId {
  fused_extremes,
  positive_abs,
  positive_zeros,
  inverted_extremes,
  merged_addresses,
  wrapped_addresses,
  signed_widening,
  zeros_in_extremes,
  vector_optimiser,
  flat_group_limit,
  unreported_local_memory,
  costly_buffer_arguments,
  undefined_library,
  vector_fmod,
  implicit_barriers,
  return_before_barrier,
  compiles_twice,
  compiles_in_turn,
  late_allocation,
};

using KernelRemedy = void (*)(ir::Kernel&);
// On the PTX that the driver has built. It gives nothing if that is safe as it is.
using PtxRemedy = std::optional<std::string> (*)(std::string_view);

struct Quirk {
  QuirkId id;
  Driver driver;
  std::string_view seen_in;  // the remedy applies to every version, since it is harmless in all
  std::string_view symptom;
  // Null if it lies elsewhere, where has_quirk is asked.
  std::variant<std::nullptr_t, KernelRemedy, PtxRemedy> remedy;
  std::string_view test;
  int least_compute_capability = 0, most_compute_capability = 1000;
};

std::span<const Quirk> quirks();
bool has_quirk(const DeviceTraits&, QuirkId);
DeviceTraits with_unreported_memory(DeviceTraits);

// Runs the passes of the device's quirks, on a kernel that is otherwise ready to print.
void avoid_quirks(ir::Kernel&, const DeviceTraits&);
// The device's quirks that have a PtxRemedy.
std::vector<Quirk> ptx_quirks(const DeviceTraits&);

}  // namespace tilewright::detail
