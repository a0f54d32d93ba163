#include "codegen/map_reduce/nest_builder.hpp"

#include <algorithm>
#include <set>

#include "codegen/emit/combine.hpp"
#include "codegen/map_reduce/nest_kernel.hpp"
#include "codegen/map_reduce/staging.hpp"
#include "graph/base/error.hpp"
#include "graph/stage/sum_of_products.hpp"

namespace tilewright::detail {
namespace {

// A point of the nest, or of its parallel loops alone, and where it exists.
struct Point {
  Indices index;
  Guard guard;
  std::map<int, Guard> within = {};  // for each loop whose last run passes its end

  [[nodiscard]] Guard exists() const {
    Guard all = guard;
    for (const auto& [loop, condition] : within) all.require(condition);
    return all;
  }
};

// A point of the parallel loops that a work-item takes, and the values that are known there.
struct Row {
  Point point;
  Point in_box = {};  // the same point, counted from the start of its step
  std::map<int, int> results = {};
};

class NestKernel {
 public:
  NestKernel(const Nest& nest, Context& context, Tiling tiling, KernelBuilder& builder)
      : nest_(nest),
        context_(context),
        tiling_(std::move(tiling)),
        builder_(builder),
        staging_(builder, nest, tiling_.staged, tiling_.staged_box(), tiling_.group_size()) {
    builder.stored_arrays = nest.written();
    builder.loops_in_kernel = product(nest.extents);
  }

  Launch write(const PartialResults& partials) {
    const Index groups = row_groups() * tiling_.splits;
    const IndexExpr group = builder_.group(groups);
    write_group(group, builder_.thread(tiling_.group_size()), partials);
    return builder_.finish(groups, tiling_.group_size());
  }

  void write_group(const IndexExpr& group, const IndexExpr& thread,
                   const PartialResults& partials) {
    const LoopGroup& parallel = tiling_.parallel;
    const Index stride = tiling_.reduced_is_fast ? 1 : parallel.threads;
    team_ = {thread, thread / stride % tiling_.reduced.threads, tiling_.reduced.threads, stride,
             tiling_.group_size()};
    split_ = group / row_groups();
    if (tiling_.lane_loop >= 0) lane_ = builder_.use_lanes(tiling_.widths[tiling_.lane_loop]);

    IndexExpr step = group % row_groups();
    std::vector<int> counters;
    for (const Index& extent : tiling_.serial) {
      const bool is_peeled = tiling_.peels && &extent == &tiling_.serial.back();
      step = step * extent + builder_.open_loop("j", extent, {.is_peeled = is_peeled});
      counters.push_back(static_cast<int>(builder_.kernel.variables.size()) - 1);
    }
    if (tiling_.walks_a_band) builder_.band = {counters[0], counters[1], tiling_.serial[1]};
    find_rows(step, tiling_.reduced_is_fast ? thread / team_.members : thread % parallel.threads);
    write_rows(partials);
  }

  void build_row(Indices point) {
    rows_ = {{{std::move(point), {}}}};
    write_rows({});
  }

 private:
  [[nodiscard]] Index row_groups() const {
    return ceil_div(tiling_.parallel.steps(), product(tiling_.serial));
  }

  void write_rows(const PartialResults& partials) {
    if (tiling_.reduced.steps() > tiling_.splits && !nest_.in_order) load_invariants();
    if (tiling_.is_bound_by_latency) start_all_loads();
    const int passes = nest_.passes();
    for (int pass = 1; pass <= passes; ++pass) write_pass(pass, pass == passes);
    store_results(partials);
  }

  // What every step over the reduced loops would load again. The device's compiler leaves such a
  // load in the loop, where it is guarded by the step's own bounds.
  void load_invariants() {
    constexpr std::size_t spare_registers = 48;
    std::vector<int> loads = needed_values(nest_.body.values(), nest_.reductions());
    std::erase_if(loads, [&](int at) {
      const Value& value = nest_.body[at];
      bool varies = value.op != Op::load || has_data(value.access);
      for (int loop = 0; loop < nest_.loops(); ++loop)
        varies = varies || (nest_.is_reduced[loop] && uses_loop(value.access, loop));
      return varies;
    });
    loads.resize(std::min(loads.size(), spare_registers / rows_.size()));
    std::vector<int> values;
    for (Row& row : rows_) {
      Cloner move = cloner(row, row.point);
      for (const int load : loads) values.push_back(row.results[load] = move(load));
    }
    builder_.emit(std::move(values));
  }

  // Each pass, and the stores after them, would otherwise wait for memory in turn.
  void start_all_loads() {
    std::vector<int> loads = nest_.live_values();
    std::erase_if(loads, [&](int at) {
      return nest_.body[at].op != Op::load || has_data(nest_.body[at].access);
    });
    std::vector<int> values;
    for (Row& row : rows_) {
      for (const int load : loads) {
        bool varies = false;
        for (const int loop : tiling_.reduced.loops)
          varies = varies || uses_loop(nest_.body[load].access, loop);
        if (!varies) {
          values.push_back(row.results[load] = cloner(row, row.point)(load));
        } else if (tiling_.reduced.steps() == 1) {
          for (const Point& point : points_of(tiling_.reduced, 0, team_.member, row.point))
            values.push_back(cloner(row, point)(load));
        }
      }
    }
    builder_.emit(std::move(values));
  }

  // The points that a work-item takes in one step of a walk.
  [[nodiscard]] std::vector<Point> points_of(const LoopGroup& walk, const IndexExpr& step,
                                             const IndexExpr& thread, const Point& outer,
                                             bool is_in_range = false) const {
    std::vector<Point> points;
    std::vector<int> loops = walk.loops;
    std::ranges::sort(loops);
    loops.erase(std::unique(loops.begin(), loops.end()), loops.end());
    Shape widths;
    for (const int loop : loops)
      widths.push_back(loop == tiling_.lane_loop ? 1 : tiling_.widths[loop]);

    for (Index copy = 0; copy < walk.unroll; ++copy) {
      const IndexExpr number = (step * walk.unroll + copy) * walk.threads + thread;
      Point run = outer;
      Guard in_range;
      in_range.require_within(number, 0, walk.count());
      if (!is_in_range) run.guard.require(in_range);
      const Indices digits = unflatten(number, walk.digits);
      for (std::size_t at = 0; at < digits.size(); ++at) {
        run.index[walk.loops[at]] = run.index[walk.loops[at]] * walk.digits[at] + digits[at];
      }
      for (Index position = 0; position < product(widths); ++position) {
        Point& point = points.emplace_back(run);
        const Indices offsets = unflatten(position, widths);
        for (std::size_t at = 0; at < loops.size(); ++at) {
          const int loop = loops[at];
          IndexExpr& index = point.index[loop];
          index = index * tiling_.widths[loop] + (loop == tiling_.lane_loop ? lane_ : offsets[at]);
          if (overshoots(walk, loop))
            point.within[loop].require_within(index, 0, nest_.extents[loop]);
        }
      }
    }
    return points;
  }

  [[nodiscard]] bool overshoots(const LoopGroup& walk, int loop) const {
    Index covered = tiling_.widths[loop];
    for (std::size_t at = 0; at < walk.loops.size(); ++at) {
      if (walk.loops[at] == loop) covered *= walk.digits[at];
    }
    return covered > nest_.extents[loop];
  }

  void find_rows(const IndexExpr& step, const IndexExpr& thread) {
    const LoopGroup& parallel = tiling_.parallel;
    // With no barrier ahead, a work-item that has no row can leave at once.
    const bool may_leave = team_.members == 1 && parallel.unroll == 1 && tiling_.staged.empty();
    Guard has_row;
    has_row.require_within(step * parallel.threads + thread, 0, parallel.count());
    if (may_leave && !has_row.always()) builder_.open(ir::holds(has_row));
    const Point zero{Indices(nest_.extents.size()), {}};
    for (Point& point : points_of(parallel, step, thread, zero, may_leave)) {
      rows_.push_back({std::move(point)});
    }
    if (tiling_.staged.empty()) return;
    first_row_ = points_of(parallel, step, 0, zero)[0];
    for (auto row = rows_.begin(); Point & point : points_of(parallel, 0, thread, zero)) {
      row++->in_box = std::move(point);
    }
    if (tiling_.led_loop >= 0) lead_rows(tiling_.led_loop);
  }

  void lead_rows(int loop) {
    const Index most = tiling_.lead.bounds().max;
    first_row_.index[loop] = first_row_.index[loop] - most;
    for (auto& [point, in_box, results] : rows_) {
      const Indices at = point.index;
      const IndexExpr lead = tiling_.lead.rewrite([&](const Atom& leaf) { return at[leaf.id]; });
      point.index[loop] = at[loop] - lead;
      (point.within[loop] = {}).require_within(point.index[loop], 0, nest_.extents[loop]);
      in_box.index[loop] = in_box.index[loop] + most - lead;
    }
  }

  Cloner cloner(const Row& row, const Point& point) {
    Cloner move(nest_.body.values(), builder_.body, point.index, point.guard, point.within);
    for (const auto& [reduction, result] : row.results) move.pin(reduction, result);
    return move;
  }

  int identity(int reduction) {
    const Value& value = nest_.body[reduction];
    return builder_.body.literal(value.type, identity_of(combiner_of(value), value.type));
  }

  // Those that use no parallel loop. Within one run, no row exists unless the first does.
  [[nodiscard]] std::set<int> shared_by_rows(const std::vector<int>& reductions) const {
    if (rows_.size() == 1 || tiling_.parallel.unroll > 1 || tiling_.lane_loop >= 0) return {};
    const std::vector<LoopSet> used = loops_of_values(nest_.body.values(), nest_.extents.size());
    std::set<int> shared(reductions.begin(), reductions.end());
    for (int loop = 0; loop < nest_.loops(); ++loop)
      std::erase_if(shared,
                    [&](int value) { return !nest_.is_reduced[loop] && used[value][loop]; });
    return shared;
  }

  // Walks the reduced loops for the reductions of one level. The last pass does the stores.
  void write_pass(int level, bool stores) {
    const std::vector<int> levels = nest_.levels();
    std::vector<int> reductions = nest_.reductions();
    std::erase_if(reductions, [&](int value) { return levels[value] != level; });
    Partials identities;
    for (std::size_t row = 0; row < rows_.size(); ++row) {
      for (const int value : reductions) {
        identities.push_back({combiner_of(nest_.body[value]), identity(value)});
      }
    }

    const Index steps = ceil_div(tiling_.reduced.steps(), tiling_.splits);
    Partials partials =
        combine_steps(builder_, steps, identities, true, [&](const IndexExpr& step) {
          return write_step(split_ * steps + step, reductions, stores);
        });
    if (tiling_.lane_loop >= 0 && nest_.is_reduced[tiling_.lane_loop]) {
      for (Partial& partial : partials) {
        partial.value = combine_lanes(builder_, partial);
      }
    }
    // The first row's result serves for all that must have the same.
    const std::set<int> shared = shared_by_rows(reductions);
    const auto is_own = [&](std::size_t row, int value) {
      return row == 0 || !shared.contains(value);
    };
    Partials distinct;
    for (std::size_t at = 0; at < partials.size(); ++at) {
      if (is_own(at / reductions.size(), reductions[at % reductions.size()]))
        distinct.push_back(partials[at]);
    }
    if (!distinct.empty()) combine_team(builder_, distinct, team_, context_.device);

    auto partial = distinct.begin();
    std::vector<int> values;
    for (std::size_t row = 0; row < rows_.size(); ++row) {
      for (const int value : reductions) {
        values.push_back(rows_[row].results[value] =
                             is_own(row, value) ? partial++->value : rows_[0].results[value]);
      }
    }
    builder_.emit(std::move(values));
  }

  // One full-sized load that is not staged, at every point of the step. Behind the barrier it would
  // wait for memory a second time.
  std::vector<int> early_loads(const IndexExpr& step) {
    std::vector<int> values;
    for (const Footprint& load : footprints_of(nest_, context_.arrays)) {
      if (load.load < 0 || load.has_data || load.elements(nest_.extents) < product(nest_.extents) ||
          std::ranges::count(tiling_.staged, load.load, &Footprint::load) > 0)
        continue;
      for (const Row& row : rows_) {
        for (const Point& point : points_of(tiling_.reduced, step, team_.member, row.point))
          values.push_back(cloner(row, point)(load.load));
      }
      break;
    }
    return values;
  }

  Partials write_step(const IndexExpr& step, const std::vector<int>& reductions, bool with_stores) {
    Partials partials;
    std::vector<Store> stores;
    const bool is_staged = !tiling_.staged.empty();
    if (is_staged) {
      const Point origin = points_of(tiling_.reduced, step, 0, first_row_)[0];
      staging_.fill(team_.thread, origin.index, origin.guard, early_loads(step));
    }
    for (const Row& row : rows_) {
      std::vector<std::vector<int>> operands(reductions.size());
      const std::vector<Point> in_box =
          is_staged ? points_of(tiling_.reduced, 0, team_.member, row.in_box)
                    : std::vector<Point>();
      auto offset = in_box.begin();
      for (const Point& point : points_of(tiling_.reduced, step, team_.member, row.point)) {
        Cloner move = cloner(row, point);
        if (is_staged) staging_.supply(move, offset++->index);
        for (std::size_t at = 0; at < reductions.size(); ++at) {
          const int operand = move(nest_.body[reductions[at]].operands[0]);
          operands[at].push_back(
              builder_.body.select(point.exists(), operand, identity(reductions[at])));
        }
        for (const Store& store : nest_.stores) {
          if (with_stores && !store.once)
            stores.push_back({move(store.access), move(store.value), false, store.adds});
        }
      }
      for (std::size_t at = 0; at < reductions.size(); ++at) {
        const Op combiner = combiner_of(nest_.body[reductions[at]]);
        partials.push_back({combiner, combine_all(builder_.body, combiner, operands[at])});
      }
    }
    // Every load comes before the first store.
    for (const Partial& partial : partials) stores.push_back({{}, partial.value});
    builder_.write(stores);
    if (is_staged && tiling_.reduced.steps() * product(tiling_.serial) > 1) builder_.barrier();
    return partials;
  }

  void store_results(const PartialResults& partials) {
    const std::vector<int> reductions = nest_.reductions();
    std::vector<Store> stores;
    for (const Row& row : rows_) {
      Point point = row.point;
      point.guard.require(team_.member * -1);
      Cloner move = cloner(row, point);
      for (std::size_t at = 0; at < partials.arrays.size(); ++at) {
        const IndexExpr address =
            partial_address(nest_, partials.are_atomic ? 0 : split_, point.index);
        stores.push_back({{partials.arrays[at], {address}, point.exists()},
                          row.results.at(reductions[at]),
                          true,
                          partials.are_atomic});
      }
      for (const Store& store : nest_.stores) {
        if (store.once && tiling_.splits == 1)
          stores.push_back({move(store.access), move(store.value)});
      }
    }
    const std::vector<Access> loads = nest_.loads();
    const bool overwrites_a_load = std::ranges::any_of(stores, [&](const Store& store) {
      return std::ranges::count(loads, store.access.buffer, &Access::buffer) > 0;
    });
    if (overwrites_a_load && team_.members > 1)
      builder_.barrier({.fences_local = false, .fences_global = true});
    builder_.write(stores);
  }

  const Nest& nest_;
  Context& context_;
  Tiling tiling_;
  KernelBuilder& builder_;
  Staging staging_;
  Team team_{0, 0, 1, 1, 1};
  Point first_row_;  // of the group's step
  IndexExpr split_, lane_;
  std::vector<Row> rows_;
};

}  // namespace

Launch build_nest(const Nest& nest, Context& context, Tiling tiling, KernelBuilder& builder,
                  const PartialResults& partials) {
  return NestKernel(nest, context, std::move(tiling), builder).write(partials);
}

void build_only_group(const Nest& nest, Context& context, Tiling tiling, const IndexExpr& thread,
                      KernelBuilder& builder) {
  NestKernel(nest, context, std::move(tiling), builder).write_group(0, thread, {});
}

void build_row(const Nest& nest, Context& context, Indices point, KernelBuilder& builder) {
  Tiling in_turn{.widths = Shape(nest.extents.size(), 1)};
  for (int loop = 0; loop < nest.loops(); ++loop) {
    if (nest.is_reduced[loop]) in_turn.add_digit(nest, loop, nest.extents[loop]);
  }
  NestKernel(nest, context, std::move(in_turn), builder).build_row(std::move(point));
}

}  // namespace tilewright::detail
