#include "codegen/gate.hpp"

#include <algorithm>

#include "graph/error.hpp"

namespace tilewright::detail {
namespace {

void gate(std::vector<Launch>& launches) {
  for (Launch& launch : launches) {
    if (launch.is_swap() || std::exchange(launch.is_gated, true)) continue;
    constexpr std::string_view start = ") {\n";
    launch.definition.replace(launch.definition.find(start), start.size(),
                              ",\n    global long* gate,\n    const long pass) {\n"
                              "  if (*gate < pass) return;\n");
  }
}

}  // namespace

void add_gates(const WhileLoop& loop, Code& code) {
  std::vector<Launch>& test = code.routines[loop.test];
  if (test.empty() || !test.back().written.contains(loop.condition) || test.back().groups > 1) {
    return;
  }
  gate(test);
  for (const int routine : loop.body) {
    gate(code.routines[routine]);
    if (code.blocked.contains(routine)) gate(code.routines[code.blocked.at(routine).routine]);
  }
  Launch& last = test.back();
  last.definition.insert(
      last.definition.rfind('}'),
      fmt::format("{}  if (get_local_id(0) == 0) *gate = pass + a{}[0];\n",
                  last.group_size > 1 ? "  barrier(CLK_GLOBAL_MEM_FENCE);\n" : "",
                  std::ranges::find(last.arrays, loop.condition) - last.arrays.begin()));
  code.gated_conditions.insert(loop.condition);
}

}  // namespace tilewright::detail
