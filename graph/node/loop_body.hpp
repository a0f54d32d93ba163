// The bodies of Iterate and Scan nodes. A node is open if it depends on the state of a loop that is
// not complete within it, and so has a value only during a pass of that loop.
#pragma once

#include "graph/node/node.hpp"

namespace tilewright::detail {

constexpr int most_loop_levels = 16;

// For Node::open. The node has its primitive and its inputs.
std::uint32_t open_levels_of(const Node&);

// Of an Iterate or a Scan.
int level_of(const Node& loop);
inline std::size_t states_of(const Node& loop) { return loop.inputs.size() / 2; }

struct LoopBody {
  std::vector<NodePtr> open;      // inputs first, with those of nested loops
  std::vector<NodePtr> operands;  // the nodes that these and the loop take from outside
};
LoopBody body_of(const Node& loop);

// An Error unless each element can run the loop by itself.
void check_body(std::string_view op, const Node& loop);

// An Error if the node is open.
void check_closed(std::string_view op, const Node&);

}  // namespace tilewright::detail
