#include "codegen/map_reduce/sweep.hpp"

#include <algorithm>
#include <numeric>

#include "codegen/map_reduce/joined_loads.hpp"

namespace tilewright::detail {
namespace {

class SweepKernel {
 public:
  SweepKernel(const Nest& nest, const Sweep& sweep, const Guard& is_real, KernelBuilder& builder)
      : nest_(nest), sweep_(sweep), is_real_(is_real), builder_(builder) {
    builder.stored_arrays = nest.written();
    builder.loads_late = false;
    // Equal formulas share a kernel anyway, and lifted offsets would slow each load.
    if (builder.kernel.lifting != ir::Lifting::all) builder.kernel.lifting = ir::Lifting::none;
  }

  Launch write() {
    const Index groups = place_run();
    if (sweep_.divides_hastily) is_right_ = builder_.variable("is_right", ir::number(boolean, {1}));
    builder_.in_block([&] { write_run(); });
    // The rare run with a doubtful quotient is done again, point by point.
    if (is_right_) {
      builder_.open(ir::arithmetic(Op::bit_not, is_right_));
      const IndexExpr step = builder_.open_loop("step", sweep_.points, {.driver_unrolls = 1});
      builder_.write(point_at(step).stores);
    }
    return builder_.finish(groups, sweep_.group_size);
  }

 private:
  struct Point {
    std::vector<Store> stores;
    Guard matters;

    [[nodiscard]] std::vector<int> values() const {
      std::vector<int> all;
      for (const Store& store : stores) all.push_back(store.value);
      return all;
    }
  };

  // Runs that follow each other are close in time, so the cache has their common neighbours. One
  // that would pass the end moves back, and leaves its first points to their owner.
  Index place_run() {
    std::vector<int> order(nest_.loops());
    std::iota(order.begin(), order.end(), 0);
    std::stable_partition(order.begin(), order.end() - 1,
                          [&](int loop) { return loop != sweep_.loop; });
    const Index extent = nest_.extents[sweep_.loop];
    Shape runs;
    for (const int loop : order)
      runs.push_back(loop == sweep_.loop ? ceil_div(extent, sweep_.points) : nest_.extents[loop]);
    const Index groups = ceil_div(product(runs), sweep_.group_size);
    const IndexExpr group = builder_.group(groups);
    const IndexExpr item = group * sweep_.group_size + builder_.thread(sweep_.group_size);
    Guard exists;
    exists.require_within(item, 0, product(runs));
    builder_.open(ir::condition(exists));

    const Indices digits = unflatten(builder_.define("run", product(runs), ir::index(item)), runs);
    first_.resize(order.size());
    for (std::size_t at = 0; at < order.size(); ++at)
      first_[order[at]] = builder_.define("at", digits[at]);
    owned_from_ = first_[sweep_.loop] * sweep_.points;
    first_[sweep_.loop] =
        extent % sweep_.points == 0
            ? owned_from_
            : builder_.define_clamped("corner", extent - sweep_.points + 1, owned_from_);
    return groups;
  }

  Point point_at(const IndexExpr& step) {
    Indices point = first_;
    point[sweep_.loop] = point[sweep_.loop] + step;
    Guard is_owned;
    if (step.bounds().min < floor_mod(-nest_.extents[sweep_.loop], sweep_.points))
      is_owned.require(point[sweep_.loop] - owned_from_);
    Cloner move(nest_.body.values(), builder_.body, point);
    // The owner may be storing there.
    move.on_load = [&](Value load) {
      if (builder_.stored_arrays.contains(load.access.buffer)) load.access.guard.require(is_owned);
      return builder_.body.add(std::move(load));
    };
    const bool has_vectors = sweep_.loop == nest_.loops() - 1;
    for (const int value : nest_.live_values()) {
      const Value& choice = nest_.body[value];
      if (chooses_a_load(nest_.body.values(), value) &&
          !(has_vectors && uses_loop(nest_.body[choice.operands[0]].access, sweep_.loop)))
        move.pin(value, with_loads_joined(builder_.body, move(value)));
    }
    Point result{{}, is_real_.rewrite([&](const Atom& loop) { return point[loop.id]; })};
    result.matters.require(is_owned);
    for (const Store& store : nest_.stores) {
      result.stores.push_back({move(store.access), move(store.value)});
      result.stores.back().access.guard.require(is_owned);
    }
    return result;
  }

  void write_run() {
    std::vector<Point> points;
    points.reserve(sweep_.points);
    for (Index step = 0; step < sweep_.points; ++step) points.push_back(point_at(step));
    load_all(points);
    builder_.divides_hastily = sweep_.divides_hastily;
    std::vector<Store> stores;
    for (const Point& point : points) {
      builder_.emit(point.values());
      note_doubts(point);
      std::ranges::copy(point.stores, std::back_inserter(stores));
    }
    builder_.divides_hastily = false;
    builder_.open(is_right_);
    builder_.write(stores);
  }

  void note_doubts(const Point& point) {
    ir::Expr passes = builder_.are_right(point.values());
    if (!passes) return;
    if (const ir::Expr matters = builder_.condition(point.matters))
      passes = ir::apply(Op::bit_or, {boolean}, {passes, ir::arithmetic(Op::bit_not, matters)});
    builder_.assign(is_right_, ir::apply(Op::bit_and, {boolean}, {is_right_, passes}));
  }

  // Together, so that they are vectors and wait for memory once.
  void load_all(const std::vector<Point>& points) {
    std::vector<int> roots;
    for (const Point& point : points) std::ranges::copy(point.values(), std::back_inserter(roots));
    std::vector<int> loads = needed_values(builder_.body.values(), std::move(roots));
    std::erase_if(loads, [&](int at) { return builder_.body[at].op != Op::load; });
    builder_.emit(std::move(loads));
  }

  const Nest& nest_;
  const Sweep& sweep_;
  const Guard& is_real_;
  KernelBuilder& builder_;
  Indices first_;  // of the run
  IndexExpr owned_from_;
  ir::Expr is_right_;  // a variable, if divisions are hasty
};

}  // namespace

Launch build_sweep(const Nest& nest, const Sweep& sweep, const Guard& is_real,
                   KernelBuilder& builder) {
  return SweepKernel(nest, sweep, is_real, builder).write();
}

}  // namespace tilewright::detail
