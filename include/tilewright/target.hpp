// The tile machine that a graph is mapped on.
#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

#include <tilewright/types.hpp>

namespace tilewright {

namespace detail {
struct Hardware;
}

class Target {
 public:
  [[nodiscard]] static Target uniform(Index tiles_per_device,
                                      Index devices = 1);  // no memory limit
  [[nodiscard]] static Target preset(std::string_view name, Index devices = 1);
  [[nodiscard]] static std::vector<std::string> preset_names();  // "ipu-mk2", "wormhole", ...
  [[nodiscard]] static Target load(const std::filesystem::path& json);

  [[nodiscard]] Index tiles() const;           // over all devices
  [[nodiscard]] Index bytes_per_tile() const;  // the largest Index when there is no limit
  [[nodiscard]] std::string json() const;      // what load() reads

 private:
  friend detail::Internals;
  Target() = default;
  std::shared_ptr<const detail::Hardware> node_;
};

}  // namespace tilewright
