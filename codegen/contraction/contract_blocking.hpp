// How a contraction is cut into the work of groups and of work-items.
#pragma once

#include "codegen/contraction/contraction.hpp"

namespace tilewright::detail {

using Pair = std::array<Index, 2>;  // for the rows, and for the columns

// So many products of bytes cannot overflow the 32 bits in which tensor cores add them.
constexpr Index longest_tensor_chain = 32768;

struct Blocking {
  Pair tile{};  // the sums of one group
  Pair item{};  // those that a work-item holds in registers
  Index k = 1;  // of a k-tile: the part of each factor that passes through local memory at once
  Index stages = 2;  // k-tiles in local memory
  Index splits = 1;  // groups that share a tile's k; a second kernel adds their results
  Index lanes = 1;   // of the CPU form's vectors, which lie along the columns
  int panels = -1;   // the array of the CPU form's columns, if they are packed beforehand
  bool copies_async = false;
  std::optional<DType> tensor_type = {};    // what tensor cores multiply, if they do
  bool uses_warpgroups = false;             // Hopper's wgmma, rather than mma.sync
  std::array<bool, 2> copies_in_bulk = {};  // [side], through a tensor map

  [[nodiscard]] Index group_size() const { return tile[0] / item[0] * (tile[1] / item[1]); }
};

// Nothing if the device has no room for any.
std::optional<Blocking> choose_gpu_blocking(const Contraction&, std::optional<DType> tensor_type,
                                            const Context&, Tunables&);
std::optional<Blocking> choose_warpgroup_blocking(const Contraction&, DType tensor_type,
                                                  const Context&, Tunables&);
std::optional<Blocking> choose_cpu_blocking(const Contraction&, const DeviceTraits&, Tunables&);

// Gives the blocking its array of panels, and the nest that fills that.
Nest pack_panels(const Contraction&, Blocking&, Context&);

// The number of splits, with none left empty.
Index choose_splits(const Contraction&, const Blocking&, Index by_default, Tunables&);

// The one kernel of each form. With `partials` it leaves its sums in that array.
Launch build_gpu_contraction(const Contraction&, const Blocking&, int partials, const Context&);
Launch build_warpgroup_contraction(const Contraction&, const Blocking&, int partials, Context&);
Launch build_cpu_contraction(const Contraction&, const Blocking&, int partials, const Context&);

}  // namespace tilewright::detail
