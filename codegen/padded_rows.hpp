// A GPU loads whole aligned vectors, and whole cache lines. With AVX-512, a vector that is not
// aligned takes two lines. So the rows of a stencil's grids lie a round number of elements apart.
// Only addresses change: nothing uses the gap after a row.
#pragma once

#include "codegen/kernel/context.hpp"

namespace tilewright::detail {

struct RowPadding {
  std::set<Index> lengths;
  Index unit = 8;  // elements, of which a short row's pitch is a multiple
};

// The rows of the grids that are worth padding.
RowPadding rows_to_pad(const Module&, const DeviceTraits&, const Schedule&);

// Pads each array whose rows are about that long. Its shape alone decides, so modules that share
// variables agree, and so do arrays that trade places.
Module with_padded_rows(Module, const RowPadding&);

inline Module with_padded_rows(Module module, const DeviceTraits& device,
                               const Schedule& schedule) {
  const RowPadding padding = rows_to_pad(module, device, schedule);
  return with_padded_rows(std::move(module), padding);
}

}  // namespace tilewright::detail
