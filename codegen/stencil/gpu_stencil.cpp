// The GPU form. Planes stay in registers, and neighbours pass through local memory.
#include <algorithm>

#include "codegen/emit/combine.hpp"
#include "codegen/nest/whole_runs.hpp"
#include "codegen/stencil/input_copies.hpp"
#include "codegen/stencil/site_marks.hpp"
#include "graph/base/error.hpp"

namespace tilewright::detail {
namespace {

class GpuStencil : StencilKernel {
 public:
  GpuStencil(const StencilPart& part, const StencilTile& shape,
             const std::map<int, int>& destinations, const Context& context)
      : StencilKernel(part, shape, destinations, context),
        arrays_(context.arrays),
        exchange_(part, shape, context.arrays),
        timing_(exchange_.timing),
        item_{builder_, planes_, part, shape_, timing_, threads_of(shape, timing_.halo)},
        copies_(item_, context.arrays),
        marks_(item_) {
    const Workload load = workload_of(part.pipeline, arrays_);
    builder_.divide_evenly_if_free(load.divisions, load.read_bytes + load.written_bytes);
    has_slow_paths_ = may_take_slow_paths(load, context.device);
    // Tests of the plane are a tenth of a plain 3-D stencil's work. Any other gains less than a
    // second copy of its loop costs in spills.
    constexpr double most_plain_ops = 200;
    is_peeled_ =
        shape.unrolled_planes > 0 && part.pipeline.grid[axis_y] > 1 && load.ops <= most_plain_ops &&
        load.divisions == 0 && !load.has_slow_paths &&
        std::ranges::none_of(fields_, [](const Field& field) { return field.visit.has_value(); });
  }

  Launch write(Context& context, std::vector<Stage>& finishers) {
    const auto checks = [](const Field& field) {
      return std::ranges::count(field.body.values(), Op::checked, &Value::op) > 0;
    };
    if (std::ranges::any_of(fields_, checks)) builder_.defer_faults();
    builder_.joins_row_ends = true;
    planes_.begin();
    item_.thread = builder_.thread(item_.threads.count());
    item_.first_row = builder_.define("row", item_.threads.rows,
                                      ir::index(item_.thread / item_.threads.columns)) *
                          shape_.rows_each +
                      timing_.halo.low[axis_y];
    item_.column = builder_.define("column", item_.threads.columns,
                                   ir::index(item_.thread % item_.threads.columns)) +
                   halo_columns(timing_.halo, shape_.width).min;
    planes_.store_scalars(item_.thread);
    declare_planes();
    if (has_slow_paths_) fill_slots();
    for (Index time = 0; time < shape_.copied_planes; ++time) copy_inputs(time);

    if (marks_.are_rare()) {
      const ir::Expr is_touched = marks_.any_in_tile();
      for (const bool visits : {true, false}) {
        builder_.open(visits ? is_touched : ir::arithmetic(Op::bit_not, is_touched));
        visits_sites_ = visits;
        loop_over_planes(context);
        builder_.close();
      }
    } else {
      loop_over_planes(context);
    }
    copies_.await_all();
    if (context.device.has_ptx()) keep_loads_before_barriers();
    for (const auto& [field, sum] : totals_)
      finishers.push_back(store_total(fields_[field], sum, context));
    Launch launch = builder_.finish(planes_.groups(), item_.threads.count());
    // The loop that visits rare sites takes more registers than the other, and seldom runs.
    launch.must_not_spill =
        shape_.copied_planes == 0 && context.device.has_ptx() && !marks_.are_rare();
    return launch;
  }

 private:
  void loop_over_planes(const Context& context) {
    fetched_.clear();
    time_ = builder_.open_loop("t", shape_.planes + timing_.warm_up,
                               {.is_peeled = is_peeled_, .driver_unrolls = shape_.unrolled_planes});
    copies_.await();
    const std::map<int, int> next_marks =
        visits_sites_ ? marks_.load_next(time_) : std::map<int, int>();
    for (int phase = 0; phase <= exchange_.last_phase; ++phase) {
      if (phase > 0) builder_.barrier();
      if (phase == 1) copy_inputs(time_ + shape_.copied_planes);
      for (int field = 0; field < std::ssize(fields_); ++field) {
        if (exchange_.phase[field] == phase) compute(field);
      }
      write_values();
      if (phase == 0 && shape_.prefetch > 0) prefetch_inputs(context);
      for (const auto& [held, slot] : exchange_.shared) {
        if (slot.written != phase) continue;
        builder_.store(slot.array, local_element(slot, 0), builder_.expr(values_.at(held)));
      }
      // An input that is also a result is stored when it has arrived.
      if (phase > 0 || exchange_.last_phase == 0) store_pending();
    }
    if (exchange_.last_phase == 0) copy_inputs(time_ + shape_.copied_planes);
    age_planes();
    if (visits_sites_) marks_.age(next_marks);
    builder_.close();
  }

  // The assembler may move the load of a read-only array to the end of the loop, where no work is
  // left to hide its wait. It cannot if the array may be one of those written.
  void keep_loads_before_barriers() {
    std::vector<ir::Array>& arrays = builder_.kernel.arrays;
    for (int field = 0; field < std::ssize(fields_); ++field) {
      const Value& load = fields_[field].body[fields_[field].result];
      if (!fields_[field].is_input || exchange_.is_copied[field] || load.op != Op::load) continue;
      const int input = builder_.pointer(load.access.buffer);
      arrays[input].may_alias = true;
      for (ir::Array& array : arrays) array.may_alias |= array.is_written;
    }
  }

  // A zero would send divisions and roots down their slow paths, and the whole group would wait for
  // them at each barrier.
  [[nodiscard]] bool idles_on_one(int field) const {
    return has_slow_paths_ && kind_of(fields_[field].type()) == Kind::real;
  }

  // Of a point on which no result depends.
  int idle_value(int field) {
    return builder_.body.literal(fields_[field].type(), {.real = idles_on_one(field) ? 1.0 : 0.0});
  }

  int idling_where_unused(int field, int value, const IndexExpr& row, const Indices& point) {
    if (!fields_[field].is_input || !idles_on_one(field)) return value;
    const Pipeline& pipeline = item_.part.pipeline;
    Guard is_used = loads_needed(field, row);
    for (const int axis : {axis_x, axis_y, axis_z}) {
      if (!pipeline.wraps[axis] && !fields_[field].is_zero_outside)
        is_used.require_within(point[axis], 0, pipeline.window.extents()[axis]);
    }
    return builder_.body.select(is_used, value, idle_value(field));
  }

  // The work-items at a tile's edge read margins that nobody writes.
  void fill_slots() {
    for (const auto& [held, slot] : exchange_.shared) {
      const Index size = exchange_.copies(slot) * slot_size();
      for (Index first = 0; first < size; first += item_.threads.count()) {
        Guard fits;
        fits.require_within(item_.thread + first, 0, size);
        builder_.open(builder_.condition(fits));
        builder_.store(slot.array, item_.thread + (slot.first + first),
                       builder_.expr(idle_value(held.field)));
        builder_.close();
      }
    }
    builder_.barrier();
  }

  [[nodiscard]] Index cells() const { return shape_.rows_each * shape_.width; }
  [[nodiscard]] Index slot_size() const {
    return item_.threads.count() + 2 * exchange_.margin(item_.threads.columns);
  }

  int identity(int field) {
    const DType type = fields_[field].type();
    return builder_.body.literal(type, identity_of(*fields_[field].total->combiner, type));
  }

  void add_to_total(int field, const IndexExpr& plane, const std::vector<int>& results) {
    std::vector<int> terms{totals_.at(field)};
    for (Index cell = 0; cell < cells(); ++cell) {
      const Guard is_owned = planes_.owns(plane, item_.first_row + cell / shape_.width,
                                          item_.column, cell % shape_.width);
      terms.push_back(builder_.body.select(is_owned, results[cell], identity(field)));
    }
    std::ranges::rotate(terms, terms.begin() + 1);
    builder_.update(totals_.at(field),
                    combine_all(builder_.body, *fields_[field].total->combiner, terms));
  }

  Stage store_total(const Field& field, int sum, Context& context) {
    const Index count = planes_.groups() * item_.threads.count();
    const int partials = context.add_scratch(field.type(), count);
    builder_.write(
        {{{partials, {planes_.group() * item_.threads.count() + item_.thread}, {}}, sum}});
    Stage finisher = *field.total;
    finisher.extents = {count};
    finisher.parallel = 0;
    finisher.body = {
        {.op = Op::load, .type = field.type(), .access = {partials, loop_indices({count}), {}}}};
    finisher.results = {0};
    return finisher;
  }

  void declare_planes() {
    for (int field = 0; field < std::ssize(fields_); ++field) {
      if (fields_[field].visit) marks_.watch_site(field);
      if (fields_[field].total) totals_[field] = builder_.accumulator(identity(field), false);
      for (Index age = 1; age <= timing_.oldest[field]; ++age) {
        for (Index cell = 0; cell < cells(); ++cell)
          values_[{field, age, cell}] = builder_.accumulator(idle_value(field), false);
      }
    }
    // Slots in one array share a register for their addresses. But then the assembler moves no load
    // past a store, which costs more if there are several phases, or loads from memory among them.
    const bool share_an_array = shape_.copied_planes > 0 && exchange_.last_phase == 1;
    for (auto& [held, slot] : exchange_.shared) {
      const DType type = fields_[held.field].type();
      slot.array =
          builder_.array({share_an_array ? fmt::format("passed_{}", name_of(type))
                                         : fmt::format("passed{}", builder_.kernel.arrays.size()),
                          ir::Space::local,
                          {type}});
      Index& size = builder_.kernel.arrays[slot.array].size;
      slot.first = std::exchange(size, size + exchange_.copies(slot) * slot_size());
    }
  }

  [[nodiscard]] IndexExpr local_element(const SharedSlot& slot, Index away) const {
    return time_ % exchange_.copies(slot) * slot_size() + item_.thread +
           (slot.first + exchange_.margin(item_.threads.columns) + away);
  }

  int fetch(const TapSource& source) {
    if (source.is_own()) return values_.at(source.held);
    const Index away = source.rows_away * item_.threads.columns + source.columns_away;
    const auto [entry, is_new] = fetched_.try_emplace({source.held, away});
    if (is_new) {
      const SharedSlot& slot = exchange_.shared.at(source.held);
      entry->second = builder_.constant(builder_.element(slot.array, local_element(slot, away)));
    }
    return entry->second;
  }

  // Much of the halo needs only some of the inputs.
  [[nodiscard]] Guard loads_needed(int field, const IndexExpr& row) const {
    Guard needed;
    if (!fields_[field].is_input) return needed;
    const Reach& reach = timing_.reach[field];
    const Bounds columns = halo_columns(reach, shape_.width);
    needed.require_within(row, reach.low[axis_y], shape_.rows + reach.high[axis_y]);
    needed.require_within(item_.column, columns.min, shape_.columns + columns.max);
    // Past the end of a ring, the last tile would load the start again, and point by point.
    if (planes_.unrolls_ring())
      needed.require(planes_.starts_near_region(item_.column, reach.high[axis_z]));
    return needed;
  }

  void copy_inputs(const IndexExpr& time) {
    for (int field = 0; field < std::ssize(fields_); ++field) {
      for (Index row = 0; row < shape_.rows_each && exchange_.is_copied[field]; ++row) {
        Guard needed = loads_needed(field, item_.first_row + row);
        needed.require_within(time, 0, shape_.planes + timing_.warm_up);
        copies_.start(field, row, time, needed);
      }
    }
    copies_.commit();
  }

  // A group waits for one plane's loads before it starts the next, which would leave memory idle.
  void prefetch_inputs(const Context& context) {
    for (int field = 0; field < std::ssize(fields_); ++field) {
      const Field& of = fields_[field];
      const Value& load = of.body[of.result];
      if (!of.is_input || of.is_beside || exchange_.is_copied[field] ||
          !load.access.index[0].is_affine())
        continue;
      if (load.access.index[0].constant() % parts_of(context.arrays[load.access.buffer]) != 0)
        continue;
      const IndexExpr plane = item_.plane_of(field, time_ + shape_.prefetch);
      for (Index row = 0; row < shape_.rows_each; ++row) {
        Access access =
            Cloner(of.body.values(), builder_.body, item_.point(plane, row, 0))(load.access);
        access.guard.require(planes_.owns(plane, item_.first_row + row, item_.column));
        if (!access.guard.never()) builder_.prefetch(access, ir::Intrinsic::ptx_prefetch);
      }
    }
  }

  // Inputs are written together, so that the two parts of a complex one become one load.
  void write_values() { builder_.emit(std::exchange(unwritten_, {})); }

  // [cell]: the field's one tap, after its site has been there.
  std::vector<int> visited(int field, const IndexExpr& plane) {
    std::vector<int> all;
    for (Index row = 0; row < shape_.rows_each; ++row) {
      std::vector<Indices> points;
      std::vector<int> values;
      for (Index lane = 0; lane < shape_.width; ++lane) {
        points.push_back(item_.point(plane, row, lane));
        values.push_back(
            fetch(exchange_.source(field, fields_[field].taps[0], row * shape_.width + lane)));
      }
      std::ranges::copy(planes_.visit(field, points, points[0], std::move(values),
                                      planes_.owns(plane, item_.first_row + row, item_.column),
                                      marks_.may_be_marked(field)),
                        std::back_inserter(all));
    }
    return all;
  }

  [[nodiscard]] Index gap_after(const Access& output) const {
    const Box& window = item_.part.pipeline.window;
    return item_.part.region.end[axis_z] < window.end[axis_z]
               ? 0
               : rest_of_sector(output, axis_z, window.extents()[axis_z], arrays_);
  }

  void compute(int field) {
    const IndexExpr plane = item_.plane_of(field, time_);
    const std::vector<int> taps =
        fields_[field].visit && visits_sites_ ? visited(field, plane) : std::vector<int>();
    std::vector<int> arrived, results;
    for (Index row = 0; row < shape_.rows_each && exchange_.is_copied[field]; ++row) {
      std::ranges::copy(copies_.read(field, row, time_), std::back_inserter(arrived));
    }
    arrived.resize(cells(), -1);
    std::vector<Store> stores;
    for (Index cell = 0; cell < cells(); ++cell) {
      const IndexExpr row = item_.first_row + cell / shape_.width;
      const Indices point = planes_.point(plane, row, item_.column, cell % shape_.width);
      const int value = planes_.evaluate(
          field, point,
          [&](const Tap& tap) {
            return taps.empty() ? fetch(exchange_.source(field, tap, cell)) : taps[cell];
          },
          planes_.owns(plane, row, item_.column), stores, loads_needed(field, row), arrived[cell]);
      results.push_back(idling_where_unused(field, value, row, point));
      auto store = stores.end() - std::ssize(fields_[field].outputs);
      for (const Access& output : fields_[field].outputs) {
        if (const Index gap = gap_after(output); gap > 0)
          store->access =
              planes_.output_with_gap(output, plane, row, item_.column, cell % shape_.width, gap);
        ++store;
      }
    }
    std::ranges::copy(results, std::back_inserter(unwritten_));
    if (!fields_[field].is_input) write_values();
    if (fields_[field].total) add_to_total(field, plane, results);
    for (Index cell = 0; cell < cells(); ++cell) values_[{field, 0, cell}] = results[cell];
    // The parts of a complex field are stored together, but a probe's steps in order.
    const bool overwrites = std::ranges::any_of(stores, [&](const Store& store) {
      return !store.access.guard.never() &&
             std::ranges::any_of(pending_, [&](const Store& earlier) {
               return earlier.access.buffer == store.access.buffer &&
                      !planes_.is_redirected(store.access.buffer);
             });
    });
    if (overwrites) store_pending();
    pending_.insert(pending_.end(), stores.begin(), stores.end());
  }

  void store_pending() { builder_.write(std::exchange(pending_, {})); }

  void age_planes() {
    // A field may be another's older plane, so all are copied before any is assigned.
    std::vector<std::pair<int, int>> moves;
    for (const auto& [held, value] : values_) {
      if (held.age == 0) continue;
      const int newer = values_.at({held.field, held.age - 1, held.cell});
      moves.emplace_back(value, builder_.constant(builder_.expr(newer)));
    }
    for (const auto& [variable, value] : moves) builder_.update(variable, value);
  }

  const std::vector<Buffer>& arrays_;
  LocalExchange exchange_;
  const Timing& timing_;
  StencilItem item_;
  InputCopies copies_;
  SiteMarks marks_;
  IndexExpr time_;
  std::map<HeldPoint, int> values_;
  bool is_peeled_ = false, has_slow_paths_ = false, visits_sites_ = true;
  std::map<int, int> totals_;  // [field]: a variable
  std::map<std::pair<HeldPoint, Index>, int> fetched_;
  std::vector<int> unwritten_;
  std::vector<Store> pending_;
};

}  // namespace

Launch build_gpu_stencil(const StencilPart& part, const StencilTile& shape,
                         const std::map<int, int>& destinations, Context& context,
                         std::vector<Stage>& finishers) {
  return GpuStencil(part, shape, destinations, context).write(context, finishers);
}

}  // namespace tilewright::detail
