// A work-item takes its tile a row at a time, and each row through every depth of the pipeline, so
// that memory is read and written evenly while the core computes.
#include <algorithm>

#include "codegen/stencil/stencil_forms.hpp"
#include "graph/base/error.hpp"

namespace tilewright::detail {
namespace {

constexpr Index cache_bytes = 1 << 20;  // for the rings, within a core's second-level cache
constexpr Index rows_ahead = 2;

// The rows that fields leave for later depths. A field with no ring passes in registers, or is an
// input that is loaded where it is tapped.
struct Rings {
  explicit Rings(const Pipeline& pipeline)
      : timing(timing_of(pipeline, 0)),
        row_lag(std::ranges::max(timing.depth) + 1),
        is_kept(pipeline.fields.size()),
        uses(pipeline.fields.size()) {
    const auto for_each_tap = [&](int depth, const auto& visit) {
      for (int field = 0; field < std::ssize(pipeline.fields); ++field) {
        if (timing.depth[field] != depth) continue;
        for (const Tap& tap : pipeline.fields[field].taps) {
          if (timing.depth[tap.field] != depth) visit(tap, timing.age(field, tap));
        }
      }
    };
    for (int depth = 1; depth < std::ssize(row_lag); ++depth) {
      row_lag[depth] = row_lag[depth - 1];
      for_each_tap(depth, [&](const Tap& tap, Index age) {
        if (age == 0)
          row_lag[depth] = std::max(row_lag[depth], lag_of(tap.field) + tap.offset[axis_y]);
      });
      for_each_tap(depth, [&](const Tap& tap, Index age) {
        if (!pipeline.fields[tap.field].is_input || tap.offset[axis_z] != 0)
          is_kept[tap.field] = true;
        uses[tap.field].emplace_back(age, row_lag[depth] - tap.offset[axis_y] - lag_of(tap.field));
      });
    }
  }

  [[nodiscard]] Index lag_of(int field) const { return row_lag[timing.depth[field]]; }

  // The rows in a field's ring, for a tile of so many.
  [[nodiscard]] Index length(int field, Index rows) const {
    Index most = 0;
    for (const auto& [planes, more] : uses[field])
      most = std::max(most, planes * (rows + timing.halo.span(axis_y)) + more);
    return is_kept[field] ? most + 1 : 0;
  }
  // Elements before and after, for taps along z.
  [[nodiscard]] Index margin() const { return ceil_div(timing.halo.span(axis_z), 16) * 16; }

  Timing timing;
  Shape row_lag;  // [depth]: how far its rows trail the first depth's
  std::vector<bool> is_kept;
  std::vector<std::vector<std::pair<Index, Index>>> uses;  // [field]: planes and rows later
};

// Whether only loads, which can be gathered, divide z or take data that may vary along it.
bool can_use_lanes(const Pipeline& pipeline) {
  return std::ranges::all_of(pipeline.fields, [&](const Field& field) {
    const auto is_plain = [&](const Access& access, bool is_load = false) {
      bool varies = false;
      for_each_input(access, [&](int data) { varies |= field.body[data].op == Op::checked; });
      return is_load || (!divides_loop(access, axis_z) && !varies);
    };
    return std::ranges::all_of(field.outputs, is_plain) &&
           std::ranges::all_of(field.body.values(), [&](const Value& value) {
             return is_plain(value.access, value.op == Op::load);
           });
  });
}

bool is_needed_beyond_rows(const Pipeline& pipeline) {
  return std::ranges::any_of(pipeline.fields, [](const Field& field) {
    return std::ranges::any_of(
        field.taps, [](const Tap& tap) { return tap.needs_formula && tap.offset[axis_z] != 0; });
  });
}

Index pitch_of(const StencilTile& shape, const Reach& halo) {
  const Bounds columns = halo_columns(halo, shape.width);
  return (shape.columns + columns.max - columns.min) * shape.width;
}

// The ops and taps that a field takes away from the edges, where its choices by position are made.
double work_in_the_middle(const Field& field, const Box& window) {
  const auto middle = [&](const Atom& leaf) {
    return leaf.kind == Atom::Kind::loop ? window.extents()[leaf.id] / 2 : 0;
  };
  std::vector<bool> is_needed(field.body.size());
  is_needed[field.result] = true;
  double work = 0;
  for (int at = field.body.size(); at-- > 0;) {
    const Value& value = field.body[at];
    if (!is_needed[at]) continue;
    if (const Guard* test = position_test(field, value)) {
      is_needed[value.operands[test->rewrite(middle).always() ? 1 : 2]] = true;
    } else {
      for_each_input(value, [&](int input) { is_needed[input] = true; });
      work += cost_of(value) + (value.op == Op::tap ? 1 : 0);
    }
  }
  return work;
}

double work_anywhere(const Field& field) {
  auto work = static_cast<double>(field.taps.size()) + (field.is_zero_outside ? 1 : 0);
  for (const Value& value : field.body.values()) work += cost_of(value);
  return work;
}

// As with ghost cells that have been resolved. Its rows then get a copy for each kind of edge.
bool has_costly_edges(const Field& field, const Box& window) {
  constexpr double worth_a_copy = 40;
  return work_anywhere(field) > 2 * work_in_the_middle(field, window) + worth_a_copy;
}

class CpuStencil : StencilKernel {
 public:
  CpuStencil(const StencilPart& part, const StencilTile& shape,
             const std::map<int, int>& destinations, const Context& context)
      : StencilKernel(part, shape, destinations, context),
        window_(part.pipeline.window),
        spans_rows_(!part.pipeline.wraps[axis_z] && !is_needed_beyond_rows(part.pipeline) &&
                    part.region.extents()[axis_z] == window_.extents()[axis_z] &&
                    shape.columns * shape.width >= window_.extents()[axis_z]),
        rings_(part.pipeline),
        timing_(rings_.timing) {}

  Launch write() {
    builder_.kernel.has_wide_addresses = true;
    planes_.begin();
    planes_.store_scalars(0);
    if (shape_.width > 1) lane_ = builder_.use_lanes(shape_.width);
    if (spans_rows_) clear_halo_columns();
    time_ = builder_.open_loop("t", shape_.planes + timing_.warm_up);
    turn_ = builder_.open_loop("row", turns());
    for (int depth = 0; depth < std::ssize(rings_.row_lag); ++depth) {
      row_ = turn_ + (timing_.halo.low[axis_y] - rings_.row_lag[depth]);
      write_depth(depth);
    }
    return builder_.finish(planes_.groups(), 1);
  }

 private:
  void clear_halo_columns() {
    const Bounds halo = halo_columns(timing_.halo, shape_.width);
    for (int field = 0; field < std::ssize(fields_); ++field) {
      if (!rings_.is_kept[field] || halo.min == halo.max) continue;
      const IndexExpr row = builder_.open_loop("slot", rings_.length(field, shape_.rows));
      for (Index side = halo.min; side < halo.max; ++side) {
        builder_.add({ir::Store{.is_aligned = false},
                      {ring_element(field, row, side < 0 ? side : shape_.columns + side, 0),
                       ir::zero({fields_[field].type(), shape_.width})}});
      }
      builder_.close();
    }
  }

  // One loop along the row computes all the fields of one depth.
  void write_depth(int depth) {
    std::vector<int> members;
    Reach reach;
    for (int field = 0; field < std::ssize(fields_); ++field) {
      const bool is_needed = depth > 0 || rings_.is_kept[field] || !fields_[field].outputs.empty();
      if (timing_.depth[field] != depth || !is_needed) continue;
      members.push_back(field);
      reach.include(timing_.reach[field]);
    }
    if (members.empty()) return;

    Guard is_due;
    is_due.require_within(row_, reach.low[axis_y], shape_.rows + reach.high[axis_y]);
    if (depth > 0) {
      is_due.require_within(plane_of(members[0]), reach.low[axis_x],
                            shape_.planes + reach.high[axis_x]);
    }
    builder_.open(ir::condition(is_due));
    const Bounds columns = spans_rows_ ? Bounds{0, 0} : halo_columns(reach, shape_.width);
    const bool peels_rows = std::ranges::any_of(
        members, [&](int field) { return has_costly_edges(fields_[field], window_); });
    column_ = builder_.open_loop("column", shape_.columns + columns.max - columns.min,
                                 {.is_peeled = true, .peels_rows = peels_rows}) +
              columns.min;
    write_fields(members, depth);
    prefetch_rows(depth);
    builder_.close(2);
  }

  void write_fields(const std::vector<int>& members, int depth) {
    std::map<int, int> values;
    for (const int field : members) {
      const IndexExpr plane = plane_of(field);
      std::vector<Store> stores;
      const Indices point = planes_.point(plane, row_, column_, lane_);
      const Guard owned = planes_.owns(plane, row_, column_);
      const auto tapped = [&](const Tap& tap) {
        const int value =
            timing_.depth[tap.field] == depth ? values.at(tap.field) : fetch(field, tap);
        if (!fields_[field].visit) return value;
        return planes_.visit(field, {point}, planes_.point(plane, row_, column_, 0), {value},
                             owned)[0];
      };
      values[field] = planes_.evaluate(field, point, tapped, owned, stores);
      builder_.write(stores);
      if (!rings_.is_kept[field]) continue;
      builder_.add({ir::Store{.is_aligned = false},
                    {ring_address(field, 0, {}), builder_.vector(values[field])}});
    }
  }

  // A tile's rows are too short for the processor to see them as streams. So the depths take turns
  // to fetch the rows that are loaded and stored next.
  void prefetch_rows(int depth) {
    const int depths = std::ranges::max(timing_.depth);
    std::set<int> arrays;
    for (int field = 0; field < std::ssize(fields_); ++field) {
      const Field& of = fields_[field];
      std::vector<Access> accesses = of.outputs;
      if (of.is_input) accesses.push_back(of.body[of.result].access);
      for (const Access& access : accesses) {
        if (!access.index[0].is_affine() || access.index[0].coefficient(axis_z) <= 0) continue;
        if (arrays.insert(planes_.redirected(access).buffer).second &&
            std::ssize(arrays) % depths + 1 == depth)
          prefetch_row(field, of.is_input ? access : planes_.redirected(access));
      }
    }
  }

  // After the tile's last row comes the first of its next plane.
  void prefetch_row(int field, Access access) {
    const Index step_bytes = size_of(fields_[field].type()) * access.index[0].coefficient(axis_z);
    const IndexExpr ahead = turn_ + std::min(rows_ahead, turns());
    const IndexExpr plane = plane_of(field) + ahead / turns();
    const IndexExpr row = ahead % turns() + (timing_.halo.low[axis_y] - rings_.lag_of(field));
    access.guard = {};
    for (Index lane = 0; lane < shape_.width; lane += ceil_div(cache_line, step_bytes)) {
      const Indices point = planes_.point(plane, row, column_, lane);
      builder_.prefetch(Cloner(fields_[field].body.values(), builder_.body, point)(access));
    }
  }

  // The turns that all depths need to pass over the rows of one plane.
  [[nodiscard]] Index turns() const {
    return shape_.rows + timing_.halo.span(axis_y) + rings_.row_lag.back();
  }

  [[nodiscard]] IndexExpr plane_of(int field) const {
    return time_ + (timing_.start - timing_.lag[field]);
  }

  int fetch(int field, const Tap& tap) {
    if (rings_.is_kept[tap.field]) {
      return builder_.constant(
          ir::make(ir::Load{.is_aligned = false}, {fields_[tap.field].type(), shape_.width},
                   {ring_address(tap.field, timing_.age(field, tap), tap.offset)}));
    }
    std::vector<Store> unused;
    return planes_.evaluate(tap.field,
                            planes_.point(plane_of(field) + tap.offset[axis_x],
                                          row_ + tap.offset[axis_y], column_, lane_),
                            {}, {}, unused);
  }

  ir::Expr ring_element(int field, const IndexExpr& row, const IndexExpr& column, Index along_z) {
    const Index length = rings_.length(field, shape_.rows), pitch = pitch_of(shape_, timing_.halo);
    const int ring = builder_.array({fmt::format("ring{}", field),
                                     ir::Space::local,
                                     {fields_[field].type()},
                                     length * pitch + 2 * rings_.margin(),
                                     cache_line});
    return ir::address(ring,
                       row % length * pitch +
                           (column - halo_columns(timing_.halo, shape_.width).min) * shape_.width +
                           (rings_.margin() + along_z));
  }

  ir::Expr ring_address(int field, Index age, const Offset& offset) {
    const Index rows = shape_.rows + timing_.halo.span(axis_y);
    return ring_element(field, (time_ - age) * rows + row_ + offset[axis_y], column_,
                        offset[axis_z]);
  }

  Box window_;
  bool spans_rows_;  // so its halo along z lies outside the window, and is never computed
  Rings rings_;
  const Timing& timing_;
  IndexExpr lane_, time_, turn_, row_, column_;
};

Index ring_bytes(const Pipeline& pipeline, const Rings& rings, const StencilTile& shape) {
  Index bytes = 0;
  for (int field = 0; field < std::ssize(pipeline.fields); ++field) {
    if (!rings.is_kept[field]) continue;
    const Index elements =
        rings.length(field, shape.rows) * pitch_of(shape, rings.timing.halo) + 2 * rings.margin();
    bytes += elements * std::max<Index>(size_of(pipeline.fields[field].type()), 4) + cache_line;
  }
  return bytes;
}

}  // namespace

std::optional<CostedTile> choose_cpu_tile(const StencilPart& part, const TileWishes& wishes,
                                          const Context& context) {
  const Pipeline& pipeline = part.pipeline;
  const Rings rings(pipeline);
  const Timing& timing = rings.timing;
  const Shape extents = part.region.extents();
  double work = 0;
  for (const Field& field : pipeline.fields) {
    work += has_costly_edges(field, pipeline.window) ? work_in_the_middle(field, pipeline.window)
                                                     : work_anywhere(field);
  }

  StencilTile shape{.width = can_use_lanes(pipeline) ? wishes.width.value_or(16) : 1};
  const bool must_divide = !runs_may_overhang(pipeline, part.region);
  while (shape.width > extents[axis_z] || (must_divide && extents[axis_z] % shape.width != 0))
    shape.width /= 2;
  const Index runs = ceil_div(extents[axis_z], shape.width);
  shape.columns =
      wishes.columns.value_or(even_piece(runs, (extents[axis_y] == 1 ? 2048 : 512) / shape.width));
  const Index room = std::min(cache_bytes, context.device.local_bytes);
  shape.rows = 64;
  while (shape.rows > 1 && ring_bytes(pipeline, rings, shape) > room) --shape.rows;
  shape.rows = wishes.rows.value_or(even_piece(extents[axis_y], shape.rows));
  if (ring_bytes(pipeline, rings, shape) > context.device.local_bytes) return std::nullopt;
  const Index tiles =
      ceil_div(extents[axis_y], shape.rows) * ceil_div(runs, shape.columns) * extents[axis_w];
  const Index chunks = ceil_div(8 * (context.device.compute_units - 1) + 1, tiles);
  shape.planes = wishes.planes.value_or(
      even_piece(extents[axis_x], std::max(ceil_div(extents[axis_x], chunks), 8 * timing.warm_up)));

  const auto real = [](Index value) { return static_cast<double>(value); };
  const double repeated = real((shape.rows + timing.halo.span(axis_y)) *
                               pitch_of(shape, timing.halo) * (shape.planes + timing.warm_up)) /
                          real(shape.rows * shape.columns * shape.width * shape.planes);
  const Workload load = workload_of(pipeline, context.arrays);
  // A store to another buffer first reads its cache line.
  const double memory =
      (load.read_bytes + load.shared_bytes / 2) * (1 + repeated) / 2 + 2 * load.written_bytes;
  const double arithmetic = std::max(work - pipeline.common_ops, 0.0) * (1 + repeated) / 2 * 1.5 /
                            real(std::min<Index>(shape.width, 8));
  return CostedTile{shape, (memory + arithmetic) * real(part.region.volume())};
}

Launch build_cpu_stencil(const StencilPart& part, const StencilTile& shape,
                         const std::map<int, int>& destinations, const Context& context) {
  return CpuStencil(part, shape, destinations, context).write();
}

}  // namespace tilewright::detail
