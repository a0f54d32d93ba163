// The GPU form. Planes stay in registers, and neighbours pass through local memory.
#include <algorithm>

#include "codegen/emit/combine.hpp"
#include "codegen/emit/row_ends.hpp"
#include "codegen/nest/whole_runs.hpp"
#include "codegen/stencil/input_copies.hpp"
#include "codegen/stencil/local_exchange.hpp"
#include "graph/base/error.hpp"

namespace tilewright::detail {
namespace {

class GpuStencil : StencilKernel {
 public:
  GpuStencil(const StencilPart& part, const StencilTile& shape,
             const std::map<int, int>& destinations, const Context& context)
      : StencilKernel(part, shape, destinations, context),
        part_(part),
        arrays_(context.arrays),
        exchange_(part, shape, context.arrays),
        timing_(exchange_.timing),
        threads_(threads_of(shape, timing_.halo)),
        copies_(builder_, shape_, threads_.count()) {
    Index divisions = 0;
    for (const Field& field : fields_) {
      for (int at = 0; at < field.body.size(); ++at)
        divisions += is_long_division(field.body, at) ? 1 : 0;
    }
    const Workload load = workload_of(part.pipeline, arrays_);
    builder_.divide_evenly_if_free(divisions, load.read_bytes + load.written_bytes);
  }

  Launch write(Context& context, std::vector<Stage>& finishers) {
    const auto checks = [](const Field& field) {
      return std::ranges::count(field.body.values(), Op::checked, &Value::op) > 0;
    };
    if (std::ranges::any_of(fields_, checks)) builder_.defer_faults();
    planes_.begin();
    thread_ = builder_.thread(threads_.count());
    row_ = builder_.define("row", threads_.rows, ir::index(thread_ / threads_.columns)) *
               shape_.rows_each +
           timing_.halo.low[axis_y];
    column_ = builder_.define("column", threads_.columns, ir::index(thread_ % threads_.columns)) +
              halo_columns(timing_.halo, shape_.width).min;
    planes_.store_scalars(thread_);
    declare_planes();
    for (Index time = 0; time < shape_.copied_planes; ++time) copy_inputs(time);

    time_ = builder_.open_loop("t", shape_.planes + timing_.warm_up,
                               {.driver_unrolls = shape_.unrolled_planes});
    copies_.await();
    const std::map<int, int> next_marks = load_marks();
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
    age_marks(next_marks);
    builder_.close();
    copies_.await_all();
    for (const auto& [field, sum] : totals_)
      finishers.push_back(store_total(fields_[field], sum, context));
    return builder_.finish(planes_.groups(), threads_.count());
  }

 private:
  struct WatchedSite {
    int leader;      // the field that visits each plane first
    int marks = -1;  // a variable, whose bit n is clear if the plane of n times ago has none
  };

  [[nodiscard]] Index cells() const { return shape_.rows_each * shape_.width; }
  [[nodiscard]] Index slot_size() const {
    return threads_.count() + 2 * exchange_.margin(threads_.columns);
  }

  [[nodiscard]] DType stored_type_of(int input) const {
    return arrays_[fields_[input].body[fields_[input].result].access.buffer].dtype;
  }

  int identity(int field) {
    const DType type = fields_[field].type();
    return builder_.body.literal(type, identity_of(*fields_[field].total->combiner, type));
  }

  void add_to_total(int field, const IndexExpr& plane, const std::vector<int>& results) {
    std::vector<int> terms{totals_.at(field)};
    for (Index cell = 0; cell < cells(); ++cell) {
      const Guard is_owned =
          planes_.owns(plane, row_ + cell / shape_.width, column_, cell % shape_.width);
      terms.push_back(builder_.body.select(is_owned, results[cell], identity(field)));
    }
    std::ranges::rotate(terms, terms.begin() + 1);
    builder_.update(totals_.at(field),
                    combine_all(builder_.body, *fields_[field].total->combiner, terms));
  }

  Stage store_total(const Field& field, int sum, Context& context) {
    const Index count = planes_.groups() * threads_.count();
    const int partials = context.add_scratch(field.type(), count);
    builder_.write({{{partials, {planes_.group() * threads_.count() + thread_}, {}}, sum}});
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
      const int zero = builder_.body.literal(fields_[field].type(), {});
      if (fields_[field].visit) watch_site(field);
      if (fields_[field].total) totals_[field] = builder_.accumulator(identity(field), false);
      for (Index age = 1; age <= timing_.oldest[field]; ++age) {
        for (Index cell = 0; cell < cells(); ++cell)
          values_[{field, age, cell}] = builder_.accumulator(zero, false);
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
    return time_ % exchange_.copies(slot) * slot_size() + thread_ +
           (slot.first + exchange_.margin(threads_.columns) + away);
  }

  int fetch(const TapSource& source) {
    if (source.is_own()) return values_.at(source.held);
    const Index away = source.rows_away * threads_.columns + source.columns_away;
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
    needed.require_within(column_, columns.min, shape_.columns + columns.max);
    return needed;
  }

  std::vector<Access> input_run(int field, const IndexExpr& plane, Index row) {
    std::vector<Access> run;
    for (Index lane = 0; lane < shape_.width; ++lane)
      run.push_back(planes_.input_at(field, planes_.point(plane, row_ + row, column_, lane)));
    return run;
  }

  // A vector in which a padded row ends has come whole.
  std::vector<int> arrived_run(int field, const IndexExpr& plane, Index row) {
    std::vector<int> values = copies_.read(field, row, time_, thread_, stored_type_of(field));
    if (planes_.unrolls_ring()) return values;
    const std::vector<Access> wanted = input_run(field, plane, row),
                              copied = with_shared_guards(wanted, arrays_);
    for (Index lane = 0; lane < shape_.width; ++lane) {
      values[lane] =
          builder_.body.select(undecided(wanted[lane].guard, copied[lane].guard), values[lane],
                               builder_.body.literal(fields_[field].type(), {}));
    }
    return values;
  }

  // A run that passes an end of the ring comes point by point, from both ends.
  void copy_from_ring(int field, const IndexExpr& plane, Index row, const IndexExpr& time,
                      const Guard& needed) {
    const Index length = planes_.ring_length();
    const IndexExpr first = planes_.point(plane, row_ + row, column_, 0)[axis_z];
    Guard is_within;
    is_within.require_within(first, 0, length - shape_.width + 1);
    std::vector<Access> straight, wrapped;
    for (Index lane = 0; lane < shape_.width; ++lane) {
      Indices point = planes_.point(plane, row_ + row, column_, lane);
      straight.push_back(planes_.input_at(field, point));
      straight.back().guard = undecided(straight.back().guard, is_within);
      point[axis_z] = point[axis_z] % length;
      wrapped.push_back(planes_.input_at(field, point));
      for (Access* access : {&straight.back(), &wrapped.back()}) access->guard.require(needed);
    }
    copies_.start(field, row, time, thread_, stored_type_of(field), straight, is_within);
    const ir::Expr is_straight = ir::condition(is_within);
    if (!is_straight) return;
    builder_.open(ir::arithmetic(Op::bit_not, is_straight));
    copies_.start(field, row, time, thread_, stored_type_of(field), wrapped);
    builder_.close();
  }

  void copy_inputs(const IndexExpr& time) {
    for (int field = 0; field < std::ssize(fields_); ++field) {
      const IndexExpr plane = time + (timing_.start - timing_.lag[field]);
      for (Index row = 0; row < shape_.rows_each && exchange_.is_copied[field]; ++row) {
        Guard needed = loads_needed(field, row_ + row);
        needed.require_within(time, 0, shape_.planes + timing_.warm_up);
        if (planes_.unrolls_ring()) {
          copy_from_ring(field, plane, row, time, needed);
          continue;
        }
        std::vector<Access> run = with_shared_guards(input_run(field, plane, row), arrays_);
        for (Access& point : run) point.guard.require(needed);
        copies_.start(field, row, time, thread_, stored_type_of(field), run);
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
      const IndexExpr plane = time_ + (timing_.start - timing_.lag[field] + shape_.prefetch);
      for (Index row = 0; row < shape_.rows_each; ++row) {
        Access access = Cloner(of.body.values(), builder_.body,
                               planes_.point(plane, row_ + row, column_, 0))(load.access);
        access.guard.require(planes_.owns(plane, row_ + row, column_));
        if (!access.guard.never()) builder_.prefetch(access, ir::Intrinsic::ptx_prefetch);
      }
    }
  }

  // Inputs are written together, so that the two parts of a complex one become one load.
  void write_values() { builder_.emit(std::exchange(unwritten_, {})); }

  // A mark that was loaded at its use would hold up the whole plane, once for each step.
  void watch_site(int field) {
    const auto [entry, is_new] = sites_.try_emplace(fields_[field].visit->number, field);
    WatchedSite& site = entry->second;
    if (is_new) site.marks = builder_.accumulator(builder_.body.integer(i32, -1), false);
    if (timing_.lag[field] < timing_.lag[site.leader]) site.leader = field;
  }

  // [site]: of the next time's plane, over all of the work-item's rows.
  std::map<int, int> load_marks() {
    std::map<int, int> marks;
    for (const auto& [number, site] : sites_) {
      const IndexExpr plane = time_ + (timing_.start - timing_.lag[site.leader] + 1);
      std::vector<int> rows;
      for (Index row = 0; row < shape_.rows_each; ++row) {
        rows.push_back(builder_.body.load(
            planes_.mark_at(site.leader, planes_.point(plane, row_ + row, column_, 0)), i32));
      }
      builder_.emit(rows);
      marks[number] = combine_all(builder_.body, Op::bit_or, rows);
    }
    return marks;
  }

  void age_marks(const std::map<int, int>& next) {
    Body& body = builder_.body;
    for (const auto& [number, site] : sites_) {
      const int is_marked = body.op(Op::not_equal, boolean, next.at(number), body.integer(i32, 0));
      builder_.update(site.marks,
                      body.op(Op::bit_or, i32, body.op(Op::add, i32, site.marks, site.marks),
                              body.op(Op::cast, i32, is_marked)));
    }
  }

  ir::Expr may_be_marked(int field) {
    const WatchedSite& site = sites_.at(fields_[field].visit->number);
    const Index age = timing_.lag[field] - timing_.lag[site.leader];
    if (age > 30) return nullptr;
    Body& body = builder_.body;
    const int bit = body.op(Op::bit_and, i32, site.marks, body.integer(i32, Index{1} << age));
    return builder_.expr(body.op(Op::not_equal, boolean, bit, body.integer(i32, 0)));
  }

  // [cell]: the field's one tap, after its site has been there.
  std::vector<int> visited(int field, const IndexExpr& plane) {
    std::vector<int> all;
    for (Index row = 0; row < shape_.rows_each; ++row) {
      std::vector<Indices> points;
      std::vector<int> values;
      for (Index lane = 0; lane < shape_.width; ++lane) {
        points.push_back(planes_.point(plane, row_ + row, column_, lane));
        values.push_back(
            fetch(exchange_.source(field, fields_[field].taps[0], row * shape_.width + lane)));
      }
      std::ranges::copy(
          planes_.visit(field, points, points[0], std::move(values),
                        planes_.owns(plane, row_ + row, column_), may_be_marked(field)),
          std::back_inserter(all));
    }
    return all;
  }

  [[nodiscard]] Index gap_after(const Access& output) const {
    const Box& window = part_.pipeline.window;
    return part_.region.end[axis_z] < window.end[axis_z]
               ? 0
               : rest_of_sector(output, axis_z, window.extents()[axis_z], arrays_);
  }

  void compute(int field) {
    const IndexExpr plane = time_ + (timing_.start - timing_.lag[field]);
    const std::vector<int> taps = fields_[field].visit ? visited(field, plane) : std::vector<int>();
    std::vector<int> arrived, results;
    for (Index row = 0; row < shape_.rows_each && exchange_.is_copied[field]; ++row) {
      std::ranges::copy(arrived_run(field, plane, row), std::back_inserter(arrived));
    }
    arrived.resize(cells(), -1);
    std::vector<Store> stores;
    for (Index cell = 0; cell < cells(); ++cell) {
      const IndexExpr row = row_ + cell / shape_.width;
      results.push_back(planes_.evaluate(
          field, planes_.point(plane, row, column_, cell % shape_.width),
          [&](const Tap& tap) {
            return taps.empty() ? fetch(exchange_.source(field, tap, cell)) : taps[cell];
          },
          planes_.owns(plane, row, column_), stores, loads_needed(field, row), arrived[cell]));
      auto store = stores.end() - std::ssize(fields_[field].outputs);
      for (const Access& output : fields_[field].outputs) {
        if (const Index gap = gap_after(output); gap > 0)
          store->access =
              planes_.output_with_gap(output, plane, row, column_, cell % shape_.width, gap);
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

  const StencilPart& part_;
  const std::vector<Buffer>& arrays_;
  LocalExchange exchange_;
  const Timing& timing_;
  Threads threads_;
  InputCopies copies_;
  IndexExpr thread_, row_, column_, time_;
  std::map<HeldPoint, int> values_;
  std::map<int, WatchedSite> sites_;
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
