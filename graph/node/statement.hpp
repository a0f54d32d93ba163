// What lies behind every Program, and the variables and programs of a graph.
#pragma once

#include <map>

#include <tilewright/program.hpp>
#include "graph/node/node.hpp"

namespace tilewright::detail {

struct Statement;
using StatementPtr = std::shared_ptr<const Statement>;  // null does nothing

// Control flow nests no deeper, so passes may recurse over it. Sequences nest without limit.
constexpr int max_nesting = 256;

struct Assignment {
  NodePtr destination;  // a view of variables with no element twice
  NodePtr value;        // of the destination's dtype and shape
};

struct Statement {
  enum class Kind { assign, sequence, repeat, while_loop, if_else, to_host, from_host };
  Kind kind = Kind::sequence;
  std::vector<Assignment> assignments;  // at once; the destinations are disjoint
  std::vector<StatementPtr> children;   // a sequence's parts; a body; the two sides of if_else
  Index times = 0;
  NodePtr tensor;  // a condition, as a boolean of shape []; a stream's value or destination
  std::string stream;
  std::uint64_t graph = 0;
  int nesting = 0;

  ~Statement();  // releases long chains without recursion
};

// The statements of nested sequences in running order: none is null or a sequence.
std::vector<const Statement*> flatten(const StatementPtr&);

// A graph without its mapping.
struct Dataflow {
  std::uint64_t id = 0;
  std::vector<NodePtr> variables;                     // in order of creation
  std::map<std::string, NodePtr, std::less<>> named;  // what `find` returns: a variable or its view
  std::map<std::string, StatementPtr, std::less<>> programs;
};

// Every statement of its programs once, after its children. Null is one of them, where it is used.
std::vector<const Statement*> statements_of(const Dataflow&);
// The destinations, values, conditions and streamed tensors of those.
std::vector<NodePtr> roots_of(const Dataflow&);

}  // namespace tilewright::detail
