// Gives bytes to one of the readers, as the fuzzer and the test of its findings do.
#pragma once

#include <string_view>

namespace tilewright::testing {

// `reader` is graph, target, mapping, schedule, npy or einsum. What it accepts is then used a
// little. False if it gave an Error; anything else that is thrown is a fault.
bool accepts(std::string_view reader, std::string_view bytes);

}  // namespace tilewright::testing
