// What lies behind a Graph.
#pragma once

#include <tilewright/graph.hpp>
#include "graph/lower/fold_constants.hpp"
#include "graph/node/statement.hpp"
#include "mapping/api/plan_cache.hpp"
#include "mapping/api/reason.hpp"
#include "mapping/layout/pins.hpp"

namespace tilewright::detail {

class Checksums;

struct Mapping {
  NodePtr storage;
  Pins pins;
  std::optional<Reason> reason = {};  // from auto_map, until it is mapped again
};

struct MappedGraph {
  Target target;
  Dataflow dataflow;
  std::map<std::uint64_t, Mapping> mappings;  // by the storage's serial
  std::shared_ptr<Checksums> checksums;       // of its constants
  std::unique_ptr<PlanCache> compiled = std::make_unique<PlanCache>();
  FoldedConstants folded = {};

  void check_name_is_free(std::string_view op, const std::string& name) const;
  NodePtr add_variable(std::string name, DType, Shape);
  NodePtr add_hidden_variable(std::string_view purpose, DType, Shape);  // under a free name
  // The program, with a new variable for each counter of passes in it.
  StatementPtr with_own_counters(const StatementPtr&);
  // An Error unless the tensor is a view of this graph's variables, or of constants.
  [[nodiscard]] const NodePtr& view_of(std::string_view op, const Tensor&) const;

  Pins& edit(const NodePtr& storage);
  [[nodiscard]] OwnedRun run_at(const Node& storage, Index offset) const;
  [[nodiscard]] Distribution pinned(const Node& storage) const;  // `unmapped` owns the rest
};

// A graph that has been moved from is an Error. Every change goes through the first, which
// therefore drops the compiled plan.
MappedGraph& state_of(Graph&);
const MappedGraph& state_of(const Graph&);
const Dataflow& dataflow_of(const Graph&);

// Equal for equal graphs: their file, with a checksum in place of the values of each constant.
std::string graph_digest(const MappedGraph&);

// The layout's tiles for an array. An Error when it does not suit the shape or the tiles.
Distribution apply_layout(std::string_view op, const Layout&, const Shape&, Index tiles);
bool is_linear(const Layout&);

}  // namespace tilewright::detail
