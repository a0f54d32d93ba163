// The reference for the primitives that walk along an axis or loop. All arrays are row-major.
#pragma once

#include "graph/node/evaluate.hpp"

namespace tilewright::detail {

// An Iterate or a Scan, given the operands of its body.
Bytes evaluate_loop(const Node&, const std::unordered_map<const Node*, Bytes>& operands);

// A Prefix, a Sort or a Fourier.
Bytes evaluate_lines(const Node&, const Bytes& input);

}  // namespace tilewright::detail
