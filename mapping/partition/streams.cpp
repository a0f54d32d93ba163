#include "mapping/partition/streams.hpp"

#include <algorithm>
#include <limits>

#include "graph/base/error.hpp"
#include "mapping/partition/alignment.hpp"
#include "mapping/partition/required_regions.hpp"
#include "mapping/partition/split_reduction.hpp"

namespace tilewright::detail {
namespace {

// How far apart two values of the index can lie within one chunk.
Index span_of(const IndexExpr& index, const Shape& chunk) {
  Index span = 0;
  for (const auto& [coefficient, atom] : index.terms()) {
    Index own = atom->bounds.max - atom->bounds.min;
    if (atom->kind == Atom::Kind::loop) {
      own = chunk[atom->id] - 1;
    } else if (atom->kind != Atom::Kind::data) {
      const Index inner = span_of(atom->dividend, chunk);
      if (atom->kind == Atom::Kind::quotient || inner == 0)
        own = std::min(own, ceil_div(inner, atom->divisor));
    }
    span += std::abs(coefficient) * own;
  }
  return span;
}

bool are_neighbours(const Access& one, const Access& other) {
  constexpr Index farthest = 8;
  if (one.buffer != other.buffer) return false;
  return std::ranges::equal(one.index, other.index, [](const IndexExpr& a, const IndexExpr& b) {
    const IndexExpr gap = a - b;
    return gap.is_constant() && std::abs(gap.constant()) <= farthest;
  });
}

// Whether the access reaches every element of the box around it, each at one point.
bool is_dense(const Access& access) {
  const std::optional<Projection> projection = as_projection(access.index);
  return projection && access.guard.always() && has_distinct_sources(*projection) &&
         std::ranges::all_of(*projection,
                             [](const AxisMap& axis) { return std::abs(axis.stride) <= 1; });
}

// Whether neighbouring points leave gaps that a window would have to carry.
bool is_sparse(const Access& access, const Shape& extents) {
  constexpr Index widest_gap = 4;
  if (has_data(access)) return true;
  return std::ranges::any_of(access.index, [&](const IndexExpr& index) {
    if (!index.is_affine()) return false;
    Index points = 1;
    for (const auto& term : index.terms()) points *= extents[term.atom->id];
    return span_of(index, extents) > widest_gap * points;
  });
}

const Access* only_load_of(int buffer, const Stage& stage) {
  const Access* found = nullptr;
  for (const Value& value : stage.body) {
    if (value.op != Op::load || value.access.buffer != buffer) continue;
    if (found != nullptr && *found != value.access) return nullptr;
    found = &value.access;
  }
  return found;
}

// The epilogue, with the loops of the head whose results it loads.
Stage in_loops_of(const Stage& head, Stage next) {
  const Projection load = as_projection(only_load_of(head.store.buffer, next)->index).value();
  const auto renamed = [&](const Atom& leaf) {
    if (leaf.kind == Atom::Kind::data) return IndexExpr::data(leaf.id, leaf.bounds.max + 1);
    const auto axis = std::ranges::find(load, leaf.id, &AxisMap::source);
    return axis == load.end() ? IndexExpr(0) : head.store.index[axis - load.begin()];
  };
  for (Value& value : next.body) value.access = rewrite(value.access, renamed);
  next.store = rewrite(next.store, renamed);
  next.extents.assign(head.extents.begin(), head.extents.begin() + head.parallel);
  next.parallel = head.parallel;
  return next;
}

}  // namespace

bool touches_dram(const Stage& stage, const std::vector<Buffer>& buffers) {
  bool touches = false;
  for_each_access(stage,
                  [&](const Access& access) { touches |= buffers[access.buffer].is_off_chip(); });
  return touches;
}

bool is_streamed(const PlacedStage& placed, const Plan& plan) {
  return placed.stream_bytes > 0 || touches_dram(placed.stage, plan.buffers);
}

bool is_streamed(const Phase& phase, const Plan& plan) {
  return !phase.empty() && is_streamed(phase.front(), plan);
}

std::string placement_text(const Plan& plan, int buffer) {
  const Residence memory = plan.buffers[buffer].memory;
  if (memory == Residence::tiles) return plan.distributions[buffer].text();
  return memory == Residence::dram ? "in DRAM" : "streamed";
}

bool can_be_epilogue(const Stage& head, const Stage& next, const std::vector<Buffer>& buffers) {
  const int between = head.store.buffer, result = next.store.buffer;
  const Index size = product(buffers[between].shape);
  const Access* load = only_load_of(between, next);
  if (std::ranges::any_of(next.body, &Value::is_owners_only)) return false;
  if (load == nullptr || head.accumulates || next.combiner || next.has_serial_loops()) return false;
  if (!is_dense(head.store) || !is_dense(*load) || !is_dense(next.store)) return false;
  const Projection order = as_projection(load->index).value();
  if (std::ranges::any_of(order, &AxisMap::offset) || product(next.extents) != size) return false;
  Index loaded = 1;
  for (const AxisMap& axis : order) loaded *= axis.source < 0 ? 1 : next.extents[axis.source];
  if (loaded != size ||
      product({head.extents.begin(), head.extents.begin() + head.parallel}) != size)
    return false;
  // Early chunks are written while later ones are still to be read.
  bool is_hazard = false;
  for_each_access(head, [&](const Access& access) { is_hazard |= access.buffer == result; });
  return !is_hazard;
}

bool is_plain_copy(const Stage& stage, const std::vector<Buffer>& buffers) {
  if (stage.has_serial_loops() || stage.body.size() != stage.results.size()) return false;
  const Access& from = stage.body.front().access;
  const auto loads_it = [&](const Value& value) {
    return value.op == Op::load && value.access == from;
  };
  if (!std::ranges::all_of(stage.body, loads_it) || !is_dense(stage.store)) return false;
  if (buffers[from.buffer].dtype != buffers[stage.store.buffer].dtype || has_data(from))
    return false;
  int inner = stage.parallel - 1;
  while (inner > 0 && stage.extents[inner] == 1) --inner;
  const auto step_of = [&](const Access& access) {
    return flatten(access.index, buffers[access.buffer].shape).coefficient(inner);
  };
  return from.guard.always() && (inner < 0 || (step_of(from) == 1 && step_of(stage.store) == 1));
}

ChunkStream::ChunkStream(const Phase& phase, const Plan& plan) : plan_(plan), head_(phase.front()) {
  invariant(phase.size() <= 2);
  add_stage(head_.stage);
  if (phase.size() == 1) return;
  ports_[ports_of_.front().back()].kind = StreamPort::Kind::passing;
  add_stage(in_loops_of(head_.stage, phase.back().stage));
}

void ChunkStream::add_stage(Stage stage) {
  const std::size_t loops = head_.stage.extents.size();
  const std::vector<LoopSet> of_values = loops_of_values(stage.body, loops);
  const int stored = static_cast<int>(ports_.size());
  ports_.push_back({.buffer = stage.store.buffer,
                    .accesses = {stage.store},
                    .loops = loops_of(stage.store, of_values, loops),
                    .is_read = stage.accumulates,
                    .is_written = true});
  const bool fills_boxes = is_dense(stage.store) && (head_.projection || !stages_.empty());
  if (plan_.buffers[stage.store.buffer].is_off_chip() && !fills_boxes) {
    ports_.back().kind = StreamPort::Kind::scattered;
  }
  std::vector<int> ports(stage.body.size(), -1);
  for (std::size_t at = 0; at < stage.body.size(); ++at) {
    const Access& load = stage.body[at].access;
    if (stage.body[at].op != Op::load) continue;
    if (rereads(load, stage.store)) {
      ports[at] = stored;
      ports_[stored].is_read = true;
    } else if (stage.body[at].is_owners_only) {
      ports[at] = static_cast<int>(ports_.size());
      ports_.push_back({load.buffer, {load}, of_values[at], true, false, StreamPort::Kind::owned});
    } else if (!stages_.empty() && load.buffer == head_.stage.store.buffer) {
      ports[at] = ports_of_.front().back();
    } else {
      ports[at] = port_for(load, of_values[at]);
    }
  }
  ports.push_back(stored);
  ports_of_.push_back(std::move(ports));
  stages_.push_back(std::move(stage));
}

int ChunkStream::port_for(const Access& load, const LoopSet& loops) {
  const bool is_scattered =
      plan_.buffers[load.buffer].is_off_chip() && is_sparse(load, head_.stage.extents);
  auto port = std::ranges::find_if(ports_, [&](const StreamPort& other) {
    return !other.is_written && !has_data(load) && !has_data(other.accesses.front()) &&
           !is_scattered && are_neighbours(other.accesses.front(), load);
  });
  if (port == ports_.end()) {
    port = ports_.insert(port, {.buffer = load.buffer, .loops = loops, .is_read = true});
    if (is_scattered) port->kind = StreamPort::Kind::scattered;
  }
  port->accesses.push_back(load);
  for (std::size_t loop = 0; loop < loops.size(); ++loop)
    port->loops[loop] = port->loops[loop] || loops[loop];
  return static_cast<int>(port - ports_.begin());
}

int ChunkStream::loops_to_cut() const {
  const Stage& stage = head_.stage;
  return can_split(stage) ? static_cast<int>(stage.extents.size()) : stage.parallel;
}

std::vector<StreamPiece> ChunkStream::pieces_of(Index tile) const {
  std::vector<StreamPiece> pieces;
  for (Box& box : head_.compute_owners.owned(tile)) {
    if (!head_.is_split) {
      if (auto points = points_storing_in(head_, box))
        pieces.push_back({std::move(*points), std::move(box)});
      continue;
    }
    // The partial results' axes are the slots, of which a tile has one, and then the parallel
    // loops.
    const int parallel = head_.stage.parallel;
    Box results = plan_.distributions[head_.stage.store.buffer].owned(tile).front();
    std::copy_n(box.begin.begin(), parallel, results.begin.end() - parallel);
    std::copy_n(box.end.begin(), parallel, results.end.end() - parallel);
    pieces.push_back({std::move(box), std::move(results)});
  }
  return pieces;
}

std::optional<Box> ChunkStream::box_of(const StreamPort& port, const Box& points) const {
  std::optional<Box> around;
  for (const Access& access : port.accesses) {
    if (auto box = touched_box(access, buffer_of(port).shape, points))
      around = around ? hull(*around, *box) : std::move(*box);
  }
  return around;
}

std::optional<Box> ChunkStream::at_hand(int port, const StreamPiece& piece, Index tile) const {
  const StreamPort& which = ports_[port];
  if (buffer_of(which).is_off_chip()) return std::nullopt;
  if (port == ports_of_.front().back()) return piece.kept;
  if (which.kind == StreamPort::Kind::owned) {
    const std::vector<Box> owned = plan_.distributions[which.buffer].owned(tile);
    return owned.empty() ? Box() : owned.front();
  }
  const std::optional<Box> box = box_of(which, piece.points);
  const OwnedBoxes owned(plan_.distributions[which.buffer], tile);
  return box && owned.containing(*box, 0) ? box : std::nullopt;
}

Index ChunkStream::elements_of(const StreamPort& port, const Shape& chunk) const {
  Index elements = 1;
  if (port.kind == StreamPort::Kind::scattered) {
    for (std::size_t loop = 0; loop < chunk.size(); ++loop)
      elements *= port.loops[loop] ? chunk[loop] : 1;
    return elements;
  }
  const Shape& shape = buffer_of(port).shape;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    Index low = std::numeric_limits<Index>::max(), high = std::numeric_limits<Index>::min();
    for (const Access& access : port.accesses) {
      low = std::min(low, access.index[axis].constant());
      high = std::max(high, access.index[axis].constant());
    }
    elements *=
        std::min(shape[axis], span_of(port.accesses.front().index[axis], chunk) + high - low + 1);
  }
  return elements;
}

Index times_moved(const StreamPort& port, const Shape& counts) {
  Index times = 1, outer = 1;
  for (std::size_t loop = 0; loop < counts.size(); ++loop) {
    outer *= counts[loop];
    if (port.loops[loop] && counts[loop] > 1) times = outer;
  }
  return times;
}

}  // namespace tilewright::detail
