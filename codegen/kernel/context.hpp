// What every schedule is told. It needs no device, only the figures of one.
#pragma once

#include "codegen/kernel/device_traits.hpp"
#include "codegen/kernel/launch.hpp"
#include "codegen/kernel/module.hpp"
#include "codegen/kernel/tunables.hpp"

namespace tilewright::detail {

// The size, a multiple of `unit`, of even pieces that are no larger than about `most`.
inline Index even_piece(Index whole, Index most, Index unit = 1) {
  return ceil_div(ceil_div(whole, ceil_div(whole, std::max<Index>(most, 1))), unit) * unit;
}

struct Context {
  std::vector<Buffer>& arrays;  // a schedule adds its scratch arrays
  DeviceTraits device;          // its kind is the form to generate
  const Schedule& schedule;
  Decisions& decisions;
  const std::map<int, Tiles>& tiles;
  std::map<int, int> swapped_into = {};  // as in DeviceCode
  ir::Lifting lifting = ir::Lifting::none;
  bool is_exact = true;  // as in Options
  bool may_use_second_buffers = true, has_second_buffers = false;
  std::vector<std::string> notes = {};  // for the profile: the fast paths that were declined

  [[nodiscard]] int known_as(int array) const {
    const auto swap = swapped_into.find(array);
    return swap == swapped_into.end() ? array : swap->second;
  }

  // For a kernel that writes these arrays. The same ones give the same tunables at any time.
  [[nodiscard]] Tunables tunables_for(const std::set<int>& written) const {
    std::vector<std::string> names;
    for (const int array : written) names.push_back(arrays[known_as(array)].name);
    return {schedule, decisions, std::move(names)};
  }

  int add_scratch(DType dtype, Index size) {
    arrays.push_back({"%" + std::to_string(arrays.size()), dtype, {size}, nullptr});
    return static_cast<int>(arrays.size()) - 1;
  }
  int add_scratch_like(int array) {
    const int scratch = add_scratch(arrays[array].dtype, 0);
    arrays[scratch].shape = arrays[array].shape;
    arrays[scratch].row_pitch = arrays[array].row_pitch;
    return scratch;
  }
};

}  // namespace tilewright::detail
