#include "mapping/cost/compute_cost.hpp"

#include <algorithm>

#include "graph/stage/carried.hpp"
#include "graph/stage/loops.hpp"
#include "graph/stage/op_costs.hpp"
#include "mapping/cost/block_weights.hpp"

namespace tilewright::detail {
namespace {

// Lowering computes 16-bit reals in f32 and rounds. A tile does both in one instruction.
DType narrowest_real(const Stage& stage, const std::vector<Buffer>& buffers) {
  DType narrow = f32;
  for (const Value& value : stage.body) {
    if (value.op != Op::load || value.type != f32) continue;
    narrow = part_of(buffers[value.access.buffer].dtype);
    if (narrow == f32) break;
  }
  return narrow;
}

std::optional<ContractionLoops> contraction_of(const Stage& stage,
                                               const std::vector<LoopSet>& loops) {
  if (!stage.combiner) return std::nullopt;
  LoopSet is_reduced(stage.parallel, false);
  is_reduced.resize(stage.extents.size(), true);
  return match_contraction(*stage.combiner, stage.body[stage.results.front()], loops, is_reduced);
}

// The narrowest dtype that is known to hold both values. A literal among them suits any.
DType dtype_holding(int one, int other, const Stage& stage, const std::vector<Buffer>& buffers) {
  std::vector<std::optional<DType>> known;
  const auto common = [&](int a, int b) -> std::optional<DType> {
    if (!known[a] || !known[b]) return known[a] ? known[a] : known[b];
    const bool are_bytes = size_of(*known[a]) == 1 && size_of(*known[b]) == 1;
    return known[a] == known[b] ? *known[a] : are_bytes ? i8 : stage.body[a].type;
  };
  for (const Value& value : stage.body) {
    const auto [a, b, c] = value.operands;
    std::optional<DType> dtype = value.type;
    if (value.op == Op::literal) dtype.reset();
    if (value.op == Op::load) dtype = part_of(buffers[value.access.buffer].dtype);
    if (value.op == Op::round_f16) dtype = f16;
    if (value.op == Op::round_bf16) dtype = bf16;
    if (value.op == Op::negate && value.type == f32) dtype = known[a];
    if (value.op == Op::select) dtype = common(b, c);
    if (value.op == Op::minimum || value.op == Op::maximum) dtype = common(a, b);
    known.push_back(dtype == u8 ? i8 : dtype);
  }
  return common(one, other).value_or(stage.body[one].type);
}

double volume(const Shape& extents, const LoopSet& loops) {
  double points = 1;
  for (std::size_t loop = 0; loop < extents.size(); ++loop) {
    if (loops[loop]) points *= static_cast<double>(extents[loop]);
  }
  return points;
}

// The last of the first `count` loops that runs more than once, or -1.
int innermost(const Shape& extents, int count) {
  while (count > 0 && extents[count - 1] == 1) --count;
  return count - 1;
}

// Whether the stage loads from the same array elsewhere too, as a stencil does.
bool has_neighbour(const Stage& stage, int load) {
  const Access& own = stage.body[load].access;
  return std::ranges::any_of(stage.body, [&](const Value& value) {
    return value.op == Op::load && value.access.buffer == own.buffer && value.access != own;
  });
}

double rounded_up(Index count, Index multiple) {
  return static_cast<double>(ceil_div(count, multiple) * multiple) / static_cast<double>(count);
}

}  // namespace

StageCost::StageCost(const Stage& stage, const std::vector<Buffer>& buffers, const Core& core)
    : stage_(stage), buffers_(buffers), core_(core) {
  const std::vector<double> op_costs =
      costs_of_values(stage, tile_op_costs(core.function_ops), assumed_while_passes);
  const DType real = narrowest_real(stage, buffers);
  const auto dtype_of = [&](const Value& value) {
    const DType type = is_comparison(value.op) ? stage.body[value.operands[0]].type : value.type;
    return type == f32 ? real : type;
  };
  const std::vector<LoopSet> loops = loops_of_values(stage.body, stage.extents.size());
  contraction_ = contraction_of(stage, loops);
  const bool contracts = contraction_.has_value();
  for (int at = 0; at < std::ssize(stage.body); ++at) {
    const Value& value = stage.body[at];
    if (value.op == Op::load) {
      add_touch(at, value.access, loops[at], part_of(buffers[value.access.buffer].dtype));
    }
    const double cycles = op_costs[at] / core.vector_ops[dtype_of(value)];
    if (cycles == 0 || (contracts && at == stage.results.front())) continue;
    const auto alike = std::ranges::find(operations_, loops[at], &Operation::loops);
    (alike != operations_.end() ? *alike : operations_.emplace_back(loops[at], 0.0)).cycles +=
        cycles;
  }
  add_touch(-1, stage.store, loops_of(stage.store, loops, stage.extents.size()),
            buffers[stage.store.buffer].dtype);
  if (!stage.combiner) return;
  const DType dtype = dtype_of(stage.body[stage.results.front()]);
  term_cycles_ = (contracts ? 2 : 1) / core.vector_ops[dtype];
  if (!contracts) return;
  const Value& term = stage.body[stage.results.front()];
  const DType factors = dtype_holding(term.operands[0], term.operands[1], stage, buffers);
  use_matrix_unit(core.matrix_ops[factors] > 0 ? factors : dtype);
}

void StageCost::use_matrix_unit(DType factors) {
  const MatrixUnit& unit = core_.matrix;
  if (core_.matrix_ops[factors] == 0) return;
  // Its shape is for 16-bit factors. It holds fewer of wider ones.
  step_depth_ = std::max<Index>(unit.k * 2 / std::max<Index>(size_of(factors), 2), 1);
  const auto ops = static_cast<double>(2 * unit.m * step_depth_ * unit.n);
  const auto bytes = static_cast<double>((unit.m + unit.n) * step_depth_ * size_of(factors));
  step_cycles_ = std::max(ops / core_.matrix_ops[factors] * unit.fidelity + unit.step_cycles,
                          bytes / unit.feed_bytes_per_cycle);
}

bool StageCost::rounds_results_of(const StageCost& other) const {
  if (!other.has_matrix_unit() || stage_.has_serial_loops()) return false;
  return std::ranges::all_of(stage_.body, [&](const Value& value) {
    return value.op == Op::load ? value.access.buffer == other.stage_.store.buffer
                                : value.op == Op::round_f16 || value.op == Op::round_bf16;
  });
}

StageCycles StageCost::cycles_by_unit(const Box& points) const {
  StagePiece piece{.points = points, .loaded = std::vector<int>(stage_.body.size(), -1)};
  piece.points.begin.resize(stage_.extents.size());
  piece.points.end.resize(stage_.extents.size());
  std::vector<Window> windows;
  const auto window_of = [&](const Access& access) {
    const auto box = touched_box(access, buffers_[access.buffer].shape, piece.points);
    if (box) windows.push_back({.box = *box});
    return box ? static_cast<int>(windows.size()) - 1 : -1;
  };
  piece.stored = window_of(stage_.store);
  for (std::size_t at = 0; at < stage_.body.size(); ++at) {
    if (stage_.body[at].op == Op::load) piece.loaded[at] = window_of(stage_.body[at].access);
  }
  return cycles_by_unit(piece, windows);
}

void StageCost::add_touch(int value, const Access& access, LoopSet loops, DType dtype) {
  Touch& touch = touches_.emplace_back(value, std::move(loops), size_of(dtype));
  for (int loop = 0; loop < std::ssize(stage_.extents); ++loop) {
    Shape& steps = touch.steps.emplace_back();
    for (const IndexExpr& index : access.index) steps.push_back(index.coefficient(loop));
  }
}

StageCycles StageCost::cycles_by_unit(const StagePiece& run,
                                      const std::vector<Window>& windows) const {
  const Shape extents = run.points.extents();
  std::vector<Shape> strides(touches_.size());  // [touch][loop]; none if it touches nothing here
  for (std::size_t at = 0; at < touches_.size(); ++at) {
    const Touch& touch = touches_[at];
    const int window = touch.value < 0 ? run.stored : run.loaded[touch.value];
    if (window < 0) continue;
    const Box& box = windows[window].box;
    strides[at].reserve(extents.size());
    for (const Shape& steps : touch.steps) {
      Index stride = 0;
      for (std::size_t axis = 0; axis < steps.size(); ++axis) {
        stride = stride * (box.end[axis] - box.begin[axis]) + steps[axis];
      }
      strides[at].push_back(stride);
    }
  }
  double cycles = on_vector_unit(extents, strides, innermost(extents, stage_.parallel));
  if (stage_.combiner) {
    const int reduced = innermost(extents, static_cast<int>(extents.size()));
    cycles = std::min(cycles, on_vector_unit(extents, strides, reduced));
  }
  if (!has_matrix_unit()) return {cycles};
  const StageCycles on_unit = on_matrix_unit(extents);
  return on_unit.total < cycles ? on_unit : StageCycles{cycles};
}

// Vectors lie along the loop `inner`, and along those around it while every access steps evenly.
double StageCost::on_vector_unit(const Shape& extents, const std::vector<Shape>& strides,
                                 int inner) const {
  const Index points = product(extents);
  Index length = inner < 0 ? 1 : extents[inner];
  LoopSet along(extents.size());
  if (inner >= 0) along[inner] = true;
  for (int loop = innermost(extents, std::max(inner, 0)); loop >= 0;
       loop = innermost(extents, loop)) {
    const auto continues = [&](const Shape& stride) {
      return stride.empty() || steps_evenly(stride[loop], stride[inner], length);
    };
    if (!std::ranges::all_of(strides, continues)) break;
    length *= extents[loop];
    along[loop] = true;
  }
  // What does not change along a run is computed once for it.
  const Index runs = points / length;
  const auto times = [&](const LoopSet& loops) {
    for (std::size_t loop = 0; loop < loops.size(); ++loop) {
      if (loops[loop] && along[loop]) return static_cast<double>(points);
    }
    return volume(extents, loops);
  };

  double arithmetic = term_cycles_ * static_cast<double>(points), loading = 0, storing = 0;
  for (const Operation& operation : operations_) {
    arithmetic += operation.cycles * times(operation.loops);
  }
  Index widest = 1, neighbours = 0;
  for (std::size_t at = 0; at < touches_.size(); ++at) {
    if (strides[at].empty()) continue;
    const Touch& touch = touches_[at];
    if (touch.value >= 0 && core_.address_cycles > 0 && has_neighbour(stage_, touch.value))
      ++neighbours;
    widest = std::max(widest, touch.bytes);
    const Index spacing = inner < 0 ? 1 : std::max<Index>(std::abs(strides[at][inner]), 1);
    const auto bytes = static_cast<double>(
        std::clamp(spacing * touch.bytes, touch.bytes, std::max(touch.bytes, core_.vector_bytes)));
    if (touch.value < 0) {
      storing = bytes * volume(extents, touch.loops) / core_.store_bytes_per_cycle;
    } else {
      loading += bytes * times(touch.loops) / core_.load_bytes_per_cycle;
    }
  }

  const Index lanes = std::max<Index>(core_.vector_bytes / widest, 1);
  Index vectors = runs * ceil_div(length, lanes);  // that the workers can share
  if (!stage_.combiner) {
    for (std::size_t loop = stage_.parallel; loop < extents.size(); ++loop) {
      vectors /= extents[loop];
    }
  }
  const double waste = rounded_up(length, lanes) * rounded_up(vectors, core_.workers);
  const Index rows = inner < 0 ? 1 : points / extents[inner];
  return std::max({arithmetic, loading, storing}) * waste / core_.efficiency +
         static_cast<double>(runs) * core_.run_cycles +
         static_cast<double>(rows * neighbours) * core_.address_cycles;
}

// Either factor may be the one whose blocks the unit holds. Each operand is prepared once, and
// loaded while the unit works.
StageCycles StageCost::on_matrix_unit(const Shape& extents) const {
  const MatrixUnit& unit = core_.matrix;
  const auto extent_of = [&](const std::vector<int>& loops) {
    Index extent = 1;
    for (const int loop : loops) extent *= extents[loop];
    return extent;
  };
  const ContractionLoops& loops = contraction_.value();
  const auto holding = [&](int factor) {
    const Index blocks = extent_of(loops.batch) * ceil_div(extent_of(loops.k), step_depth_) *
                         ceil_div(extent_of(loops.free[factor]), unit.n);
    const Index steps = ceil_div(extent_of(loops.free[1 - factor]), unit.m);
    return static_cast<double>(blocks) *
           (static_cast<double>(steps) * step_cycles_ + unit.weights_cycles);
  };
  double preparing = 0, loading = 0;
  for (const Operation& operation : operations_) {
    preparing += operation.cycles * volume(extents, operation.loops);
  }
  for (const Touch& touch : touches_) {
    if (touch.value < 0) continue;
    loading += static_cast<double>(touch.bytes) * volume(extents, touch.loops) /
               core_.load_bytes_per_cycle;
  }
  const double multiplying = std::max(std::min(holding(0), holding(1)), loading);
  return {multiplying + preparing / core_.efficiency, multiplying};
}

Index runs_in(const Box& part, const Box& whole) {
  Index runs = 1;
  bool is_cut = false;  // along an axis further in
  for (std::size_t axis = part.rank(); axis-- > 0;) {
    const Index extent = part.end[axis] - part.begin[axis];
    if (is_cut) runs *= extent;
    is_cut = is_cut || extent != whole.end[axis] - whole.begin[axis];
  }
  return runs;
}

double copy_cycles(const Box& part, const Box& whole, Index element_bytes, const Core& core) {
  return static_cast<double>(part.volume() * element_bytes) / core.copy_bytes_per_cycle +
         static_cast<double>(runs_in(part, whole)) * core.run_cycles;
}

}  // namespace tilewright::detail
