// Work on constants alone is done once, on the host: folded batch norms, cast or scaled weights.
#pragma once

#include <cstdint>
#include <functional>
#include <map>

#include "graph/node/statement.hpp"

namespace tilewright::detail {

using FoldedConstants = std::map<std::uint64_t, NodePtr>;  // by the serial of the formula

// The program with a constant in place of each such formula, unless that would take more memory
// than the constants that it reads, or one of those `stays`. `known` lets programs share them.
StatementPtr fold_constants(const StatementPtr&, FoldedConstants& known,
                            const std::function<bool(const Node& constant)>& stays);

}  // namespace tilewright::detail
