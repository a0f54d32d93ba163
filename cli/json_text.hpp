#pragma once

#include <string>
#include <string_view>

namespace cli {

std::string json_string(std::string_view);  // quoted and escaped

}  // namespace cli
