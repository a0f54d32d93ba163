#include "codegen/nest/run_work.hpp"

#include <algorithm>
#include <ranges>

#include "graph/stage/cloner.hpp"
#include "graph/stage/op_costs.hpp"

namespace tilewright::detail {

bool is_long_formula(const std::vector<Value>& values, const std::vector<int>& live) {
  constexpr double fewest_ops = 80;
  double ops = 0;
  for (const int at : live) {
    const OpClass kind = class_of(values[at].op);
    if (kind != OpClass::internal && kind != OpClass::choice)
      ops += stencil_op_costs.of(values[at].op);
  }
  return ops >= fewest_ops;
}

double ops_in_run(const std::vector<Value>& values, const std::vector<int>& live,
                  const Shape& extents, int loop) {
  const Index length = std::min<Index>(loop == std::ssize(extents) - 1 ? 4 : 8, extents[loop]);
  Indices point = loop_indices(extents);
  const IndexExpr first = IndexExpr::loop(loop, extents[loop] - length + 1);
  Body run;
  for (Index step = 0; step < length; ++step) {
    point[loop] = first + step;
    Cloner move(values, run, point);
    for (const int at : live | std::views::reverse) move(at);
  }
  double ops = 0;
  for (const Value& value : run.values())
    ops += stencil_op_costs.of(value.op) * (value.type == f64 ? 2 : 1);
  return ops / static_cast<double>(length);
}

}  // namespace tilewright::detail
