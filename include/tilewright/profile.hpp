// Where the time of one run on OpenCL devices went.
#pragma once

#include <filesystem>
#include <memory>
#include <string>

#include <tilewright/types.hpp>

namespace tilewright {

namespace detail {
struct Span;
}

struct RunProfile {
  enum class Kind { kernel, copy, message };
  struct Entry {
    std::string name;  // a kernel's is what it writes and reads, such as "y <- x, bias"
    Kind kind = Kind::kernel;
    int device = 0;  // a position in this rank's Options::devices
    Index calls = 0;
    double seconds = 0;  // of all the calls, as the bytes are
    Index bytes = 0;
    double share_of_copy = 0;  // its bytes per second over those of a plain copy on the device
  };

  double seconds = 0;          // of the whole run, by the host's clock
  std::vector<Entry> entries;  // longest first
  std::vector<std::string> notes;

  [[nodiscard]] std::string text() const;  // a table
  [[nodiscard]] std::string json() const;
  // The timeline in Chrome's trace format, which Perfetto opens.
  void save_trace(const std::filesystem::path&) const;

  std::shared_ptr<const std::vector<detail::Span>> spans_ = {};  // not part of the public interface
};

}  // namespace tilewright
