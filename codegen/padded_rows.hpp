// A GPU loads whole aligned vectors, and whole cache lines. So the rows of a stencil's grids lie a
// round number of elements apart. Only addresses change: nothing uses the gap after a row.
#pragma once

#include "codegen/kernel/context.hpp"

namespace tilewright::detail {

using RowLengths = std::set<Index>;

// Those of the grids that are worth padding.
RowLengths rows_to_pad(const Module&, const DeviceTraits&, const Schedule&);

// Pads each array whose rows are about that long. Its shape alone decides, so modules that share
// variables agree, and so do arrays that trade places.
Module with_padded_rows(Module, const RowLengths&);

inline Module with_padded_rows(Module module, const DeviceTraits& device,
                               const Schedule& schedule) {
  const RowLengths lengths = rows_to_pad(module, device, schedule);
  return with_padded_rows(std::move(module), lengths);
}

}  // namespace tilewright::detail
