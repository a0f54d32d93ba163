// Fourier transforms of any length.
#pragma once

#include "codegen/lines/stockham.hpp"

namespace tilewright::detail {

void schedule_fourier(const FourierLines&, Context&, Launches&);

}  // namespace tilewright::detail
