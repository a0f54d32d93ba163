// Work on constants alone is done once, on the host: folded batch norms, cast or scaled weights.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string_view>
#include <tuple>

#include "graph/node/statement.hpp"

namespace tilewright::detail {

// Equal results are one constant, so that a formula which is written twice is stored once, and
// what uses it is still computed once.
class FoldedConstants {
 public:
  NodePtr of(const NodePtr& formula);  // null if an index is out of range, which a run reports

 private:
  std::map<std::uint64_t, NodePtr> by_serial_;
  std::map<std::tuple<DType, Shape, std::string_view>, NodePtr> by_value_;
};

// The program with a constant in place of each such formula, unless that would take more memory
// than the constants that it reads, or one of those `stays`. `known` lets programs share them.
StatementPtr fold_constants(const StatementPtr&, FoldedConstants& known,
                            const std::function<bool(const Node& constant)>& stays);

}  // namespace tilewright::detail
