// Tensor cores take their factors in aligned runs of 16 bytes. A window over an image has such runs
// only along its channels, so temporaries around a convolution keep those innermost. A variable is
// copied.
#pragma once

#include <optional>

#include "codegen/kernel/context.hpp"

namespace tilewright::detail {

// The module with such temporaries' axes reordered; nothing if it has none.
std::optional<Module> with_channels_last(const Module&, Context&);

}  // namespace tilewright::detail
