// Several kernels as one, whose groups each run the code of one of them.
#pragma once

#include "codegen/kernel/device_traits.hpp"
#include "codegen/kernel/launch.hpp"

namespace tilewright::detail {

// Whether its kernel can run as some of the groups of another.
bool can_share_a_launch(const Launch&);

// They must need nothing of each other. They stay apart if they do not fit one kernel.
std::vector<Launch> as_one_launch(std::vector<Launch>, const DeviceTraits&);

}  // namespace tilewright::detail
