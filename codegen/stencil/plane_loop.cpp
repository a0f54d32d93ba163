#include "codegen/stencil/plane_loop.hpp"

#include <algorithm>
#include <limits>

#include "graph/stage/op_costs.hpp"

namespace tilewright::detail {
namespace {

// What a `checked` gives, with no fault.
int unchecked(const Value& check, Body& body) {
  const int index = check.operands[0], zero = body.integer(i64, 0);
  const int is_below = body.op(Op::less, boolean, index, body.literal(i64, check.literal));
  return body.select(is_below, body.op(Op::maximum, i64, index, zero), zero);
}

// Nothing unless what is known decides it.
std::optional<bool> outcome_of(const Guard& test, const Guard& known) {
  for (const IndexExpr& condition : test.conditions()) {
    Guard fails;
    fails.require(IndexExpr(-1) - condition);
    if (known.implies(fails)) return false;
  }
  return known.implies(test) ? std::optional(true) : std::nullopt;
}

}  // namespace

void Reach::include(const Reach& other, const Offset& moved_by) {
  for (int axis = 0; axis < grid_rank; ++axis) {
    low[axis] = std::min(low[axis], other.low[axis] + moved_by[axis]);
    high[axis] = std::max(high[axis], other.high[axis] + moved_by[axis]);
  }
}

Timing timing_of(const Pipeline& pipeline, Index prefetch, const std::vector<bool>& at_hand) {
  const std::vector<Field>& fields = pipeline.fields;
  const std::size_t count = fields.size();
  Timing timing{std::vector<int>(count), Shape(count), std::vector<Reach>(count), Shape(count), {}};
  int deepest = 0;
  for (std::size_t at = 0; at < count; ++at) {
    int& depth = timing.depth[at] = fields[at].is_input ? 0 : 1;
    for (const Tap& tap : fields[at].taps) {
      depth = std::max(depth, timing.depth[tap.field] + (tap.offset == Offset{} ? 0 : 1));
    }
    deepest = std::max(deepest, depth);
  }

  // Fields of one depth share a lag, so that their neighbours are passed on once for all.
  Index lag = 0;
  for (int depth = 1; depth <= deepest; ++depth) {
    for (std::size_t at = 0; at < count; ++at) {
      if (timing.depth[at] != depth) continue;
      for (const Tap& tap : fields[at].taps)
        lag = std::max(lag, timing.lag[tap.field] + tap.offset[axis_x]);
    }
    for (std::size_t at = 0; at < count; ++at) {
      if (timing.depth[at] == depth) timing.lag[at] = lag;
    }
  }
  for (std::size_t at = 0; at < count; ++at) {
    if (fields[at].is_input) timing.lag[at] = lag;
  }

  for (std::size_t at = count; at-- > 0;) {
    const Reach& own = timing.reach[at];
    for (const Tap& tap : fields[at].taps) {
      if (fields[tap.field].is_input) {
        const Index early = !at_hand.empty() && at_hand[tap.field] ? 0 : prefetch;
        timing.lag[tap.field] =
            std::min(timing.lag[tap.field], timing.lag[at] - tap.offset[axis_x] - early);
      }
      timing.reach[tap.field].include(own, tap.offset);
    }
  }

  timing.start = std::numeric_limits<Index>::max();
  Index end = std::numeric_limits<Index>::min();
  for (int at = 0; at < std::ssize(fields); ++at) {
    const Reach& reach = timing.reach[at];
    timing.halo.include(reach);
    timing.start = std::min(timing.start, timing.lag[at] + reach.low[axis_x]);
    end = std::max(end, timing.lag[at] + reach.high[axis_x]);
    for (const Tap& tap : fields[at].taps) {
      timing.oldest[tap.field] = std::max(timing.oldest[tap.field], timing.age(at, tap));
    }
  }
  timing.warm_up = count == 0 ? 0 : end - timing.start;
  return timing;
}

int depth_of(const Pipeline& pipeline) {
  const Timing timing = timing_of(pipeline, 0);
  return timing.depth.empty() ? 0 : std::ranges::max(timing.depth);
}

// Not into another kernel's region. On a ring, only inputs and outputs may depend on a point's z,
// and a halo may wrap only once.
bool runs_may_overhang(const Pipeline& pipeline, const Box& region) {
  const Index end = pipeline.window.end[axis_z];
  const auto ignores_z = [](const Field& field) {
    const auto uses_z = [](const Value& value) { return uses_loop(value.access, axis_z); };
    return !field.visit && (field.is_input || std::ranges::none_of(field.body.values(), uses_z));
  };
  return region.end[axis_z] == end &&
         (!pipeline.wraps[axis_z] || (timing_of(pipeline, 0).halo.span(axis_z) <= end &&
                                      std::ranges::all_of(pipeline.fields, ignores_z)));
}

bool has_padded_rows(const Pipeline& pipeline, const std::vector<Buffer>& arrays) {
  return std::ranges::any_of(pipeline.fields, [&](const Field& field) {
    const int array = field.body[field.result].access.buffer;
    return field.is_input && array >= 0 && arrays[array].row_pitch > 0;
  });
}

// A guard is tested once for many points: it holds along a whole row, column or plane.
double cost_of(const Value& value) {
  if (value.op == Op::holds) return 0;
  return stencil_op_costs.of(value.op) * (size_of(value.type) == 8 ? 2 : 1);
}

Workload workload_of(const Pipeline& pipeline, const std::vector<Buffer>& arrays) {
  Workload load{.ops = -pipeline.common_ops};
  const Box window = Box::whole(pipeline.window.extents());
  const auto bytes = [&](const Access& access) {
    const std::optional<Box> active =
        access.buffer < 0 ? std::nullopt : access.guard.narrow(window);
    if (!active) return 0.0;
    const Buffer& array = arrays[access.buffer];
    return static_cast<double>(size_of(part_of(array.dtype)) *
                               std::min(active->volume(), product(array.shape))) /
           static_cast<double>(window.volume());
  };
  for (const Field& field : pipeline.fields) {
    for (const Value& value : field.body.values()) {
      if (value.op == Op::load)
        (field.is_beside ? load.shared_bytes : load.read_bytes) += bytes(value.access);
      load.ops += cost_of(value);
      if (value.op == Op::sqrt || (value.op == Op::divide && value.type == f64))
        load.has_slow_paths = true;
    }
    for (int at = 0; at < field.body.size(); ++at)
      load.divisions += is_long_division(field.body, at) ? 1 : 0;
    if (field.is_zero_outside && !field.is_input) ++load.ops;
    for (const Access& output : field.outputs) load.written_bytes += bytes(output);
  }
  return load;
}

bool may_take_slow_paths(const Workload& load, const DeviceTraits& device) {
  return load.has_slow_paths ||
         (load.divisions > 0 &&
          !is_even_division_free(device, load.divisions, load.read_bytes + load.written_bytes));
}

PlaneLoop::PlaneLoop(const Pipeline& pipeline, const Box& region, const StencilTile& shape,
                     const std::map<int, int>& destinations, KernelBuilder& builder)
    : pipeline_(pipeline),
      region_(region),
      shape_(shape),
      destinations_(destinations),
      builder_(builder),
      scalars_(pipeline.scalars.values(), builder.body, {}) {
  const Shape extents = region.extents();
  tiles_ = {ceil_div(extents[axis_x], shape.planes), ceil_div(extents[axis_y], shape.rows),
            ceil_div(extents[axis_z], shape.columns * shape.width), extents[axis_w]};
}

// Tiles that copy around a ring's ends are the slowest. They come first, so that no compute unit
// ends on one.
Indices PlaneLoop::tile_of_group() const {
  if (!unrolls_ring() || shape_.copied_planes == 0) return unflatten(group_, tiles_);
  Shape order = tiles_;
  std::swap(order[axis_y], order[axis_z]);
  Indices tile = unflatten(group_, order);
  std::swap(tile[axis_y], tile[axis_z]);
  tile[axis_z] = (tile[axis_z] - 1) % tiles_[axis_z];
  return tile;
}

void PlaneLoop::begin() {
  builder_.kernel.keeps_opencl_ids = true;
  group_ = builder_.group(groups());
  const Indices tile = tile_of_group();
  const Shape sizes{shape_.planes, shape_.rows, shape_.columns, 1};
  for (int axis = 0; axis < grid_rank; ++axis) {
    const std::string name = std::string("patch_") + "xyzw"[axis];
    corner_.push_back(builder_.define(name, tiles_[axis], ir::index(tile[axis])) * sizes[axis]);
  }
  std::vector<int> values;
  for (const Field& field : pipeline_.fields) {
    for (const auto& [named, scalar] : field.scalars) values.push_back(scalars_(scalar));
  }
  builder_.emit(std::move(values));
}

Indices PlaneLoop::point(const IndexExpr& plane, const IndexExpr& row, const IndexExpr& column,
                         const IndexExpr& lane) const {
  Indices point{corner_[axis_x] + plane, corner_[axis_y] + row, corner_[axis_z] + column,
                corner_[axis_w]};
  for (int axis = 0; axis < grid_rank; ++axis) {
    const Index unit = axis == axis_z ? shape_.width : 1;
    if (pipeline_.wraps[axis] && (axis != axis_z || !unrolls_ring()))
      point[axis] = point[axis] % (pipeline_.window.end[axis] / unit);
    point[axis] = point[axis] * unit + (region_.begin[axis] - pipeline_.window.begin[axis]);
  }
  point[axis_z] = point[axis_z] + lane;
  return point;
}

Guard PlaneLoop::owns(const IndexExpr& plane, const IndexExpr& row, const IndexExpr& column,
                      Index lane) const {
  const Shape extents = region_.extents();
  Guard guard;
  guard.require_within(plane, 0, shape_.planes);
  guard.require_within(row, 0, shape_.rows);
  guard.require_within(column, 0, shape_.columns);
  guard.require(IndexExpr(extents[axis_x] - 1) - corner_[axis_x] - plane);
  guard.require(IndexExpr(extents[axis_y] - 1) - corner_[axis_y] - row);
  guard.require(IndexExpr(ceil_div(extents[axis_z] - lane, shape_.width) - 1) - corner_[axis_z] -
                column);
  return guard;
}

Guard PlaneLoop::starts_near_region(const IndexExpr& column, Index reach) const {
  Guard guard;
  guard.require(IndexExpr(ceil_div(region_.extents()[axis_z] + reach, shape_.width) - 1) -
                corner_[axis_z] - column);
  return guard;
}

bool PlaneLoop::is_redirected(int buffer) const {
  return std::ranges::any_of(destinations_,
                             [&](const auto& entry) { return entry.second == buffer; });
}

Access PlaneLoop::redirected(Access access) const {
  if (const auto found = destinations_.find(access.buffer); found != destinations_.end()) {
    access.buffer = found->second;
  }
  return access;
}

std::map<int, Guard> PlaneLoop::within_window(const Indices& point) const {
  const Shape extents = pipeline_.window.extents();
  std::map<int, Guard> within;
  for (int axis = 0; axis < grid_rank; ++axis)
    within[axis].require_within(point[axis], 0, extents[axis]);
  return within;
}

int PlaneLoop::wrapped_input(const Field& field, const Indices& point, int unwrapped) {
  const Index extent = pipeline_.window.end[axis_z];
  int value = unwrapped;
  for (const Index turn : {extent, -extent}) {
    Indices other = point;
    other[axis_z] = other[axis_z] + turn;
    Guard is_past_end;
    is_past_end.require(turn > 0 ? IndexExpr(-1) - point[axis_z] : point[axis_z] - extent);
    Cloner move(field.body.values(), builder_.body, other, is_past_end, within_window(other));
    value = builder_.body.select(is_past_end, move(field.result), value);
  }
  return value;
}

Access PlaneLoop::output_with_gap(const Access& output, const IndexExpr& plane,
                                  const IndexExpr& row, const IndexExpr& column, Index lane,
                                  Index gap) const {
  Indices at = point(plane, row, column, lane);
  at[axis_z] = (corner_[axis_z] + column) * shape_.width +
               (region_.begin[axis_z] - pipeline_.window.begin[axis_z] + lane);
  Access access = redirected(rewrite(output, [&](const Atom& loop) { return at[loop.id]; }));
  access.guard.require(owns(plane, row, column, lane - gap));
  return access;
}

Access PlaneLoop::input_at(int number, const Indices& point) {
  const Field& field = pipeline_.fields[number];
  return Cloner(field.body.values(), builder_.body, point, {},
                within_window(point))(field.body[field.result].access);
}

int PlaneLoop::evaluate(int number, const Indices& point,
                        const std::function<int(const Tap&)>& tapped, const Guard& owned,
                        std::vector<Store>& stores, const Guard& needed, int arrived) {
  const Field& field = pipeline_.fields[number];
  const std::map<int, Guard> within = within_window(point);
  Guard inside;
  for (const auto& [axis, guard] : within) {
    if (axis != axis_z || !unrolls_ring()) inside.require(guard);
  }
  Cloner move(field.body.values(), builder_.body, point, needed, within);
  if (arrived >= 0) move.pin(field.result, arrived);
  for (const Tap& tap : field.taps) move.pin(tap.value, tapped(tap));
  for (const auto& [named, scalar] : field.scalars) move.pin(named, scalars_(scalar));
  // Outside the window any value will do, so most points of a run need no test for a boundary.
  for (int at = 0; at < field.body.size() && builder_.device().kind == DeviceKind::gpu; ++at) {
    const Value& test = field.body[at];
    if (test.op != Op::holds || has_data(test.access)) continue;
    const Guard here = test.access.guard.rewrite([&](const Atom& loop) { return point[loop.id]; });
    if (const std::optional<bool> outcome = outcome_of(here, inside))
      move.pin(at, builder_.body.integer(boolean, *outcome ? 1 : 0));
  }
  // A field is undefined at the edge of a halo, so only its owner finds fault with an index.
  for (int at = 0; at < field.body.size(); ++at) {
    if (field.body[at].op != Op::checked) continue;
    Value check = field.body[at];
    check.operands[0] = move(check.operands[0]);
    check.access = move(check.access);
    for (const auto& [axis, guard] : within) check.access.guard.require(guard);
    check.access.guard.require(owned);
    move.pin(at, check.access.guard.never() ? unchecked(check, builder_.body)
                                            : builder_.body.add(std::move(check)));
  }
  int value = move(field.result);
  for (const Access& output : field.outputs) {
    Access access = redirected(move(output));
    access.guard.require(owned);
    stores.push_back({std::move(access), value});
  }
  if (field.is_input && unrolls_ring() && arrived < 0) value = wrapped_input(field, point, value);
  if (!field.is_zero_outside || (arrived >= 0 && input_at(number, point).guard.implies(inside)))
    return value;
  return builder_.body.select(inside, value, builder_.body.literal(field.type(), {}));
}

Access PlaneLoop::mark_at(int field, Indices point) const {
  Access mark{pipeline_.site_arrays[pipeline_.fields[field].visit->number].ends, {}, {}};
  for (int axis = 0; axis < grid_rank; ++axis) {
    point[axis] = point[axis] + pipeline_.window.begin[axis];
    mark.guard.require_within(point[axis], 0, pipeline_.grid[axis]);
  }
  mark.index = {ChunkLayout(pipeline_.grid, builder_.device().kind).holding(point)};
  return mark;
}

std::vector<int> PlaneLoop::visit(int field, const std::vector<Indices>& points,
                                  const Indices& first, std::vector<int> values, const Guard& owned,
                                  const ir::Expr& may_be_marked) {
  const SiteVisit& visit = *pipeline_.fields[field].visit;
  const SiteArrays& arrays = pipeline_.site_arrays[visit.number];
  const bool reads = visit.site.kind == Site::Kind::reads;
  Access mark = mark_at(field, first);
  if (reads) mark.guard.require(owned);
  if (mark.guard.never()) return values;
  std::vector<Access> elements;
  for (const Indices& point : points) {
    elements.push_back(Cloner(pipeline_.fields[field].body.values(), builder_.body, point, {},
                              within_window(point))(visit.element));
  }

  builder_.emit(values);
  for (int& value : values) value = reads ? value : builder_.accumulator(value, true);
  const int outside = builder_.depth();
  if (may_be_marked) builder_.open(may_be_marked);
  const int end = builder_.body.load(mark, i32);
  builder_.open(ir::arithmetic(Op::less, ir::integer(0), builder_.expr(end)));
  if (reads) {
    std::vector<Store> stores;
    for (std::size_t at = 0; at < elements.size(); ++at) {
      stores.push_back({elements[at], values[at]});
      stores.back().access.buffer = arrays.of_steps[visit.step][0];
    }
    builder_.write(stores);
  } else {
    inject(visit, mark, end, elements, values);
  }
  builder_.close(builder_.depth() - outside);
  return values;
}

void PlaneLoop::inject(const SiteVisit& visit, const Access& mark, int end,
                       const std::vector<Access>& elements, const std::vector<int>& variables) {
  const SiteArrays& arrays = pipeline_.site_arrays[visit.number];
  Body& body = builder_.body;
  const ir::Expr begin = builder_.expr(body.load({arrays.begins, mark.index, {}}, i32));
  const IndexExpr source =
      builder_.open_loop("source", begin, builder_.expr(end),
                         {.extent = std::max<Index>(visit.site.points, 2), .driver_unrolls = 1});
  const int address = body.load({arrays.addresses, {source}, {}}, i64);
  const DType type = body[variables[0]].type;
  const int given = body.load({arrays.of_steps[visit.step][visit.part], {source}, {}}, type);
  for (std::size_t at = 0; at < elements.size(); ++at) {
    const int held = variables[at];
    const int is_here =
        body.op(Op::equal, boolean, address, body.index(elements[at].index[0] - visit.part));
    const int next =
        visit.site.kind == Site::Kind::adds ? body.op(Op::add, type, held, given) : given;
    builder_.update(held, body.select(elements[at].guard, body.select(is_here, next, held), held));
  }
  builder_.close();
}

void PlaneLoop::store_scalars(const IndexExpr& thread) {
  std::vector<Store> stores;
  for (const auto& [access, value] : pipeline_.scalar_outputs) {
    Store& store = stores.emplace_back(Store{redirected(access), scalars_(value)});
    store.access.guard.require((group_ + thread) * -1);
  }
  builder_.write(stores);
}

}  // namespace tilewright::detail
