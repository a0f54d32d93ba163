#include "python/bindings/graph_use.hpp"

#include "graph/base/error.hpp"

namespace tilewright::python {

GraphUse::GraphUse(const Graph* graph, Kind kind) : graph_(graph), kind_(kind) {
  for (const GraphUse* other : all()) {
    // A signal handler that asked for the plan would wait for the search that it has interrupted.
    const bool clashes = kind == changing || other->kind_ == changing || other->thread_ == thread_;
    if (other->graph_ != graph || !clashes) continue;
    detail::fail(
        "Graph: the graph is in another call; a callback or a second thread must wait until that "
        "returns");
  }
  all().push_back(this);
}

GraphUse::~GraphUse() { all().remove(this); }

std::list<const GraphUse*>& GraphUse::all() {
  static std::list<const GraphUse*> uses;
  return uses;
}

}  // namespace tilewright::python
