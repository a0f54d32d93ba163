#include "codegen/print/hopper_lines.hpp"

#include <fmt/format.h>
#include <boost/algorithm/string/replace.hpp>

namespace tilewright::detail::ir {
namespace {

constexpr std::string_view hopper_mark = "//sm_90a ";

}  // namespace

std::string hopper_line(std::string_view instruction) {
  return fmt::format("{}{};\\n", hopper_mark, instruction);
}

bool has_hopper_lines(std::string_view source_or_ptx) {
  return source_or_ptx.find(hopper_mark) != std::string_view::npos;
}

int ptx_version(const std::string& ptx) {
  constexpr std::string_view directive = ".version ";
  const std::size_t at = ptx.find(directive);
  if (at == std::string::npos) return 0;
  return std::stoi(ptx.substr(at + directive.size(), 8)) * 10 + ptx[ptx.find('.', at + 1) + 1] -
         '0';
}

std::string with_hopper_lines_on(std::string ptx) {
  if (ptx.find(".target sm_90a") == std::string::npos)
    boost::replace_first(ptx, ".target sm_90", ".target sm_90a");
  boost::replace_all(ptx, hopper_mark, "");
  return ptx;
}

}  // namespace tilewright::detail::ir
