// A graph's variables and programs, and the mapping of its views.
#include <atomic>

#include "graph/base/error.hpp"
#include "graph/base/names.hpp"
#include "graph/io/constant_file.hpp"
#include "graph/node/annotation.hpp"
#include "graph/node/strips.hpp"
#include "mapping/api/mapped_graph.hpp"
#include "mapping/target/hardware.hpp"

namespace tilewright {
namespace detail {
namespace {

// Maps the view as one rule, if it fills a box of its storage with axes swapped or reversed at
// most.
bool map_as_box(MappedGraph& graph, const NodePtr& view, const Distribution& tiles) {
  const auto projected = as_projected(view);
  if (!projected) return false;
  Box box = Box::whole(projected->storage->shape);
  Projection inverse(view->shape.size());
  for (std::size_t axis = 0; axis < box.rank(); ++axis) {
    const auto [source, stride, offset] = projected->projection[axis];
    const Index last = source < 0 ? 0 : view->shape[source] - 1;
    if (std::abs(stride) > 1) return false;
    box.begin[axis] = stride < 0 ? offset - last : offset;
    box.end[axis] = box.begin[axis] + last + 1;
    if (source >= 0) inverse[source] = {static_cast<int>(axis), stride, stride < 0 ? last : 0};
  }
  if (box.volume() != view->size()) return false;
  graph.edit(projected->storage).set(box, tiles.pull_back(box.extents(), inverse));
  return true;
}

// `tile_at` gives the run that starts at a position of the view.
template <class TileAt>
void map_strips(MappedGraph& graph, const NodePtr& view, TileAt tile_at) {
  for (const auto& [storage, position, offset, stride, length] : strips_of(view)) {
    Pins& pins = graph.edit(storage);
    for (Index done = 0; done < length;) {
      const OwnedRun run = tile_at(position + done);
      const Index count = std::abs(stride) > 1 ? 1 : std::min(run.end - position, length) - done;
      const Index first = offset + done * stride, last = first + (count - 1) * stride;
      pins.set(std::min(first, last), std::max(first, last) + 1, run.place);
      done += count;
    }
  }
}

// For a layout that follows row-major order alone, and so suits any shape of the view's size.
template <class TilesFor>
void map_in_order(MappedGraph& graph, const NodePtr& view, TilesFor tiles_for) {
  if (const auto stored = as_stored_box(view)) {
    graph.edit(stored->storage).set(stored->box, tiles_for(stored->box.extents()));
  } else if (const Distribution tiles = tiles_for(view->shape); !map_as_box(graph, view, tiles)) {
    map_strips(graph, view, [&](Index position) { return tiles.run_at(position); });
  }
}

}  // namespace

void MappedGraph::check_name_is_free(std::string_view op, const std::string& name) const {
  if (dataflow.named.contains(name)) fail("{}: the name '{}' is taken; choose another", op, name);
}

NodePtr MappedGraph::add_variable(std::string name, DType dtype, Shape shape) {
  NodePtr variable = make_variable(dataflow.id, name, dtype, std::move(shape));
  dataflow.variables.push_back(variable);
  dataflow.named.emplace(std::move(name), variable);
  return variable;
}

const NodePtr& MappedGraph::view_of(std::string_view op, const Tensor& tensor) const {
  const NodePtr& node = node_of(op, tensor);
  if (node->graph != 0 && node->graph != dataflow.id) {
    fail("{}: the tensor of shape {} belongs to another graph", op, text(node->shape));
  }
  if (!is_view(node)) {
    fail(
        "{}: the tensor of shape {} is a formula, which has no elements of its own; assign it to a "
        "variable and use that",
        op, text(node->shape));
  }
  return node;
}

Pins& MappedGraph::edit(const NodePtr& storage) {
  auto found = mappings.find(storage->serial);
  if (found == mappings.end()) {
    found = mappings.emplace(storage->serial, Mapping{storage, Pins(storage->shape)}).first;
  }
  found->second.reason.reset();
  return found->second.pins;
}

OwnedRun MappedGraph::run_at(const Node& storage, Index offset) const {
  const auto found = mappings.find(storage.serial);
  return found == mappings.end() ? OwnedRun{unmapped, storage.size()}
                                 : found->second.pins.run_at(offset);
}

Distribution MappedGraph::pinned(const Node& storage) const {
  const auto found = mappings.find(storage.serial);
  if (found == mappings.end()) return Distribution::on_one_place(storage.shape, unmapped);
  return found->second.pins.distribution();
}

const MappedGraph& state_of(const Graph& graph) {
  if (!Internals::node(graph)) fail("this graph has been moved from");
  return *Internals::node(graph);
}

const Dataflow& dataflow_of(const Graph& graph) { return state_of(graph).dataflow; }

MappedGraph& state_of(Graph& graph) {
  state_of(std::as_const(graph)).compiled->clear();
  return *Internals::node(graph);
}

}  // namespace detail

using namespace detail;

Graph::Graph()
    : Graph([] {
        static const Target small = Target::uniform(16);
        return small;
      }()) {}

Graph::Graph(Target target) : node_(std::make_unique<MappedGraph>(MappedGraph{std::move(target)})) {
  static std::atomic<std::uint64_t> graphs = 0;
  node_->dataflow.id = ++graphs;
  node_->checksums = std::make_shared<Checksums>();
}

Graph::Graph(Graph&&) noexcept = default;
Graph& Graph::operator=(Graph&&) noexcept = default;
Graph::~Graph() = default;

const Target& Graph::target() const { return state_of(*this).target; }

Tensor Graph::variable(std::string name, DType dtype, Shape shape) {
  MappedGraph& graph = state_of(*this);
  graph.check_name_is_free("variable", name);
  return tensor_of(graph.add_variable(std::move(name), dtype, std::move(shape)));
}

Tensor Graph::find(std::string_view name) const {
  const auto& named = state_of(*this).dataflow.named;
  if (const auto found = named.find(name); found != named.end()) return tensor_of(found->second);
  constexpr std::size_t most_listed = 12;
  std::string known;
  std::size_t listed = 0;
  for (auto next = named.begin(); next != named.end() && listed < most_listed; ++next) {
    known += fmt::format("{}'{}'", listed++ == 0 ? "" : ", ", next->first);
  }
  fail("find: no variable is named '{}'; the graph has {}{}", name, named.empty() ? "none" : known,
       named.size() > most_listed ? fmt::format(" and {} more", named.size() - listed) : "");
}

std::vector<Tensor> Graph::variables() const {
  const Dataflow& dataflow = dataflow_of(*this);
  std::vector<Tensor> found;
  found.reserve(dataflow.variables.size());
  for (const NodePtr& variable : dataflow.variables) {
    found.push_back(find(variable->as<Variable>()->name));
  }
  return found;
}

std::vector<std::string> Graph::program_names() const {
  std::vector<std::string> names;
  for (const auto& [name, program] : dataflow_of(*this).programs) names.push_back(name);
  return names;
}

void Graph::add_program(std::string name, Program program) {
  detail::check_name("add_program", name);
  Dataflow& dataflow = state_of(*this).dataflow;
  StatementPtr& statement = Internals::node(program);
  if (dataflow.programs.contains(name)) {
    fail("add_program: the name '{}' is taken; choose another", name);
  }
  if (statement && statement->graph != 0 && statement->graph != dataflow.id) {
    fail("add_program: '{}' uses the tensors of another graph", name);
  }
  MappedGraph& graph = state_of(*this);
  const auto is_mapped = [&](const detail::Node& one) {
    return graph.mappings.contains(one.serial);
  };
  dataflow.programs.emplace(
      std::move(name), fold_constants(graph.with_own_counters(statement), graph.folded, is_mapped));
}

void Graph::map(const Tensor& view, Index tile) {
  MappedGraph& graph = state_of(*this);
  const NodePtr& node = graph.view_of("map", view);
  if (const Index tiles = graph.target.tiles(); tile < 0 || tile >= tiles) {
    fail("map: tile {} is not on the target, which has {} tiles, from 0 to {}", tile, tiles,
         tiles - 1);
  }
  if (node->size() <= 1) {
    map_strips(graph, node, [&](Index) { return OwnedRun{tile, 1}; });
  } else {
    map_in_order(graph, node,
                 [&](const Shape& shape) { return Distribution::on_one_place(shape, tile); });
  }
}

void Graph::map(const Tensor& view, const Layout& layout) {
  MappedGraph& graph = state_of(*this);
  const NodePtr& node = graph.view_of("map", view);
  const auto tiles_for = [&](const Shape& shape) {
    return apply_layout("map", layout, shape, graph.target.tiles());
  };
  const Distribution tiles = tiles_for(node->shape);
  if (node->size() == 0) return;
  const Hardware& hardware = hardware_of(graph.target);
  if (Internals::node(layout)->kind == LayoutRule::Kind::dram && !hardware.has_dram()) {
    const auto* variable = strips_of(node).front().storage->as<Variable>();
    require_dram("map", variable != nullptr ? "'" + variable->name + "'" : "a constant", hardware);
  }
  if (is_linear(layout)) {
    map_in_order(graph, node, tiles_for);
  } else if (!map_as_box(graph, node, tiles)) {
    map_strips(graph, node, [&](Index position) { return tiles.run_at(position); });
  }
}

}  // namespace tilewright
