// How kernels are laid out on an OpenCL device.
#pragma once

#include <map>
#include <optional>

#include <tilewright/graph.hpp>

namespace tilewright {

enum class DeviceKind { gpu, cpu };

// The compiler chooses what is left out. No choice changes a bit-identical result.
//   Schedule{.all = {{"group_size", 128}}, .kernels = {{"y", {{"vector_width", 2}}}}}
struct Schedule {
  using Choices = std::map<std::string, Index, std::less<>>;  // docs/schedules.md has the names

  std::optional<DeviceKind> form = {};  // unset: the device's own kind
  Choices all = {};                     // for every kernel to which they can apply
  // For the kernels that write the named array. One that cannot apply is an Error.
  std::map<std::string, Choices, std::less<>> kernels = {};
  // Of the compiler that made these choices; 0 if a person did. An older one's kernels may be gone,
  // so its choices apply only as far as they can.
  int revision = 0;

  [[nodiscard]] std::string json() const;
  void save(const std::filesystem::path& json) const;
  [[nodiscard]] static Schedule load(const std::filesystem::path& json);
  friend bool operator==(const Schedule&, const Schedule&) = default;
};

// The OpenCL C of every program of the graph. Needs no device; an unset form is the GPU's.
[[nodiscard]] std::string opencl_source(const Graph&, const Schedule& = {});

// The names of the compiler's passes, in order, and the form that one of them leaves of the graph.
// The text is for people, and may change in any release.
[[nodiscard]] std::vector<std::string> compiler_passes();
[[nodiscard]] std::string printed_after(std::string_view pass, const Graph&, const Schedule& = {});

}  // namespace tilewright
