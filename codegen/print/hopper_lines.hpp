// OpenCL builds for sm_90, and wgmma and tensor maps need sm_90a. So their instructions pass the
// driver's compiler as comments, and are switched on in the PTX that it makes.
#pragma once

#include <string>
#include <string_view>

namespace tilewright::detail::ir {

// Times ten. Earlier assemblers count a tensor map's strides in units of 16 bytes.
constexpr int least_hopper_ptx = 85;

std::string hopper_line(std::string_view instruction);  // as it stands in a string of OpenCL C
bool has_hopper_lines(std::string_view source_or_ptx);
int ptx_version(const std::string& ptx);  // times ten; 0 if it has none
std::string with_hopper_lines_on(std::string ptx);

}  // namespace tilewright::detail::ir
