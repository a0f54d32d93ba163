#include "codegen/map_reduce/joined_loads.hpp"

#include <algorithm>
#include <numeric>

namespace tilewright::detail {

bool chooses_a_load(const std::vector<Value>& values, int value) {
  if (values[value].op != Op::select) return false;
  const auto [test, then, otherwise] = values[value].operands;
  const Value &a = values[then], &b = values[otherwise];
  return values[test].op == Op::holds && values[test].access.guard.conditions().size() == 1 &&
         a.op == Op::load && b.op == Op::load && a.access.buffer == b.access.buffer &&
         a.part == b.part && !has_data(a.access) && !has_data(b.access);
}

int with_loads_joined(Body& body, int value) {
  if (!chooses_a_load(body.values(), value)) return value;
  const auto [test, then, otherwise] = body[value].operands;
  const Access chosen = body[then].access;
  Value joined = body[otherwise];

  // Beside the test, both must ask the same.
  const IndexExpr passes = body[test].access.guard.conditions()[0], fails = IndexExpr(-1) - passes;
  const auto without = [](const Guard& guard, const IndexExpr& known) {
    Guard given, rest;
    given.require(known);
    for (const IndexExpr& condition : guard.conditions()) {
      Guard one;
      one.require(condition);
      if (!given.implies(one)) rest.require(condition);
    }
    return rest;
  };
  joined.access.guard = without(joined.access.guard, fails);
  if (joined.access.guard != without(chosen.guard, passes)) return value;

  const IndexExpr distance = chosen.index[0] - joined.access.index[0];
  Index unit = distance.constant();
  for (const IndexExpr::Term& term : distance.terms()) unit = std::gcd(unit, term.coefficient);
  if (unit == 0) return value;
  unit = std::abs(unit);
  const IndexExpr units = distance / unit;
  const Index least = std::min<Index>(units.bounds().min, 0),
              most = std::max<Index>(units.bounds().max, 0);
  const int step =
      body.op(Op::select, i64, test, body.index(units - least), body.integer(i64, -least));
  joined.access.index[0] =
      joined.access.index[0] + (IndexExpr::data(step, most - least + 1) + least) * unit;
  return body.add(std::move(joined));
}

}  // namespace tilewright::detail
