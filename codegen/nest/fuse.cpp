#include "codegen/nest/fuse.hpp"

#include <algorithm>

#include "codegen/nest/footprint.hpp"
#include "graph/stage/carried.hpp"
#include "graph/stage/dependence.hpp"
#include "graph/stage/op_costs.hpp"

namespace tilewright::detail {
namespace {

constexpr std::size_t max_arrays = 48;  // OpenCL promises 1,024 bytes of arguments
constexpr std::size_t max_stores = 32;
constexpr std::size_t max_reductions = 8;
constexpr int max_fused_values = 1500;
constexpr int look_back = 8;
constexpr Index tiny = 4096;  // so few points cost less than a launch

struct Accesses {
  std::vector<Access> loads, stores;
  std::set<int> arrays, written;
};

Accesses accesses_in(const Nest& nest) {
  Accesses touched{nest.loads(), {}, {}, {}};
  for (const Store& store : nest.stores) {
    if (store.access.buffer < 0) continue;
    touched.stores.push_back(store.access);
    touched.written.insert(store.access.buffer);
  }
  touched.arrays = touched.written;
  for (const Access& load : touched.loads) touched.arrays.insert(load.buffer);
  return touched;
}

Accesses accesses_in(const Launch& launch) {
  const std::set<int> arrays(launch.arrays.begin(), launch.arrays.end());
  return {{}, {}, arrays, launch.is_swap ? arrays : launch.written};
}

bool share_an_array(const std::set<int>& a, const std::set<int>& b) {
  return std::ranges::any_of(a, [&](int array) { return b.contains(array); });
}

double operations_in(const Nest& nest) {
  double count = 0;
  for (const int at : nest.live_values()) {
    if (class_of(nest.body[at].op) != OpClass::internal)
      count += stencil_op_costs.of(nest.body[at].op);
  }
  return count;
}

// The parallel loops, or `all` of them, by falling stride in `array`.
std::vector<int> loops_by_stride(const Nest& nest, const Accesses& touched, int array, bool all) {
  std::vector<int> loops;
  for (int loop = 0; loop < nest.loops(); ++loop) {
    if (all || !nest.is_reduced[loop]) loops.push_back(loop);
  }
  for (const auto* accesses : {&touched.stores, &touched.loads}) {
    const auto found = std::ranges::find(*accesses, array, &Access::buffer);
    if (found == accesses->end()) continue;
    std::ranges::stable_sort(loops, std::greater{},
                             [&](int loop) { return std::abs(found->index[0].coefficient(loop)); });
    break;
  }
  return loops;
}

// One attempt to run the `later` nest inside the loops of the `earlier` one.
class Fusion {
 public:
  Fusion(Nest& earlier, const Accesses& of_earlier, const Nest& later, const Accesses& of_later,
         const Context& context)
      : earlier_(earlier),
        later_(later),
        of_earlier_(of_earlier),
        of_later_(of_later),
        context_(context),
        once_(product(later.extents) != product(earlier.extents)) {}

  bool join() {
    if (line_op_of(earlier_) >= 0) return fits() && join_lines();
    if (earlier_.in_order || later_.in_order || !fits()) return false;
    if (once_ && (later_.volume(true) > 1 || later_.volume(false) != earlier_.volume(false))) {
      return false;
    }
    const int shared = largest_shared_array();
    const Index points = product(later_.extents);
    const bool saves_traffic = shared >= 0 && product(context_.arrays[shared].shape) * 4 >= points;
    if (!saves_traffic && points > tiny && !are_brief_copies()) return false;
    if (!match_loops(shared, earlier_.extents) || !is_safe()) return false;
    Nest joined = combined();
    if (points > tiny && !gains(joined)) return false;
    return (joined.passes() == 1 || suits_rows(joined)) && commit(std::move(joined));
  }

 private:
  // Grids that are longer on different axes have as many points, but pair them crosswise. And long
  // formulas that share little only take each other's registers.
  [[nodiscard]] bool gains(const Nest& joined) const {
    constexpr double long_formula = 150;
    if (joined.volume(true) == 1 && transposes(joined, context_.arrays) &&
        !transposes(earlier_, context_.arrays) && !transposes(later_, context_.arrays))
      return false;
    if (context_.device.kind != DeviceKind::gpu || once_) return true;
    const double before = operations_in(earlier_), own = operations_in(later_);
    return before < long_formula || own < long_formula || operations_in(joined) - before < own / 2;
  }

  // A GPU copies a few megabytes in the time of a launch.
  [[nodiscard]] bool are_brief_copies() const {
    const auto only_copies = [&](const Nest& nest) {
      return !transposes(nest, context_.arrays) &&
             std::ranges::all_of(nest.stores, [&](const Store& store) {
               return store.access.buffer < 0 || nest.body[store.value].op == Op::load;
             });
    };
    return context_.device.kind == DeviceKind::gpu && earlier_.extents == later_.extents &&
           product(later_.extents) <= 256 * tiny && only_copies(earlier_) && only_copies(later_);
  }

  // A line op takes in the pointwise work on its results, and other results of its own.
  bool join_lines() {
    const bool has_line = line_op_of(later_) >= 0;
    // A line of one element has no loop, so equal extents do not make the same lines.
    const bool has_same_loops =
        later_.extents == earlier_.extents && later_.is_reduced == earlier_.is_reduced;
    if (has_line ? !has_same_loops : later_.in_order || later_.volume(true) > 1) return false;
    // A top_k or an rfft stores only the start of each line.
    const auto first = std::ranges::find_if(
        earlier_.stores, [](const Store& store) { return store.access.buffer >= 0; });
    if (first == earlier_.stores.end() || std::ranges::any_of(later_.stores, &Store::adds))
      return false;
    once_ = false;
    if (has_line) {
      point_ = loop_indices(earlier_.extents);
    } else {
      const std::optional<Box> stored = first->access.guard.narrow(Box::whole(earlier_.extents));
      const int shared = largest_shared_array();
      if (!stored || *stored != Box::whole(stored->extents()) ||
          stored->volume() != product(later_.extents) || !of_earlier_.written.contains(shared) ||
          !match_loops(shared, stored->extents()))
        return false;
      const Indices whole = loop_indices(earlier_.extents);
      for (IndexExpr& index : point_)
        index = index.rewrite([&](const Atom& loop) { return whole[loop.id]; });
      for (std::size_t loop = 0; loop < whole.size(); ++loop)
        guard_.require_within(whole[loop], 0, stored->end[loop]);
    }
    is_reduced_ = earlier_.is_reduced;
    if (!is_safe()) return false;
    Nest joined = combined();
    return std::ranges::count_if(joined.body.values(), is_line_op, &Value::op) == 1 &&
           commit(std::move(joined));
  }

  bool commit(Nest joined) {
    // A kernel can follow the tile mapping of only one stored array.
    Tunables tunables = context_.tunables_for(of_later_.written);
    if (tunables.choose("fuse", tunables.given("follow_tiles") == 1 ? 0 : 1, {0}) == 0)
      return false;
    earlier_ = std::move(joined);
    return true;
  }

  [[nodiscard]] bool fits() const {
    std::set<int> arrays = of_earlier_.arrays;
    arrays.insert(of_later_.arrays.begin(), of_later_.arrays.end());
    return arrays.size() <= max_arrays &&
           earlier_.stores.size() + later_.stores.size() <= max_stores &&
           earlier_.body.size() + later_.body.size() <= max_fused_values &&
           earlier_.reductions().size() + later_.reductions().size() <= max_reductions;
  }

  [[nodiscard]] int largest_shared_array() const {
    int best = -1;
    const auto rank = [&](int array) {
      return std::pair(product(context_.arrays[array].shape), of_earlier_.written.contains(array));
    };
    for (const int array : of_later_.arrays) {
      if (of_earlier_.arrays.contains(array) && (best < 0 || rank(array) > rank(best)))
        best = array;
    }
    return best;
  }

  // Pairs the points of both nests in the order in which they walk the shared array.
  bool match_loops(int shared, const Shape& of_earlier) {
    IndexExpr position;
    for (const int loop : loops_by_stride(earlier_, of_earlier_, shared, !once_)) {
      position = position * of_earlier[loop] + IndexExpr::loop(loop, of_earlier[loop]);
    }
    const std::vector<int> order = loops_by_stride(later_, of_later_, shared, true);
    Shape extents;
    for (const int loop : order) extents.push_back(later_.extents[loop]);
    const Indices indices = unflatten(position, extents);

    point_.resize(order.size());
    is_reduced_ = earlier_.is_reduced;
    for (std::size_t at = 0; at < order.size(); ++at) {
      if (!indices[at].is_affine()) return false;
      point_[order[at]] = indices[at];
      if (later_.volume(true) == 1) continue;
      for (const auto& term : indices[at].terms()) {
        is_reduced_[term.atom->id] = later_.is_reduced[order[at]];
      }
    }
    return earlier_.volume(true) == 1 || is_reduced_ == earlier_.is_reduced;
  }

  [[nodiscard]] bool is_safe() const {
    const auto moved = [&](const Access& access) {
      Access there = rewrite(access, [&](const Atom& leaf) {
        return leaf.kind == Atom::Kind::loop ? point_[leaf.id]
                                             : IndexExpr::data(leaf.id, leaf.bounds.max + 1);
      });
      there.guard.require(guard_);
      return there;
    };
    for (const Access& load : of_later_.loads) {
      if (!of_earlier_.written.contains(load.buffer)) continue;
      const Access mine = moved(load);
      for (const Access& store : of_earlier_.stores) {
        if (may_cross_points(store, mine, earlier_.extents)) return false;
      }
    }
    for (const Access& store : of_later_.stores) {
      const Access mine = moved(store);
      for (const auto* accesses : {&of_earlier_.loads, &of_earlier_.stores}) {
        for (const Access& other : *accesses) {
          if (may_cross_points(mine, other, earlier_.extents)) return false;
        }
      }
    }
    return true;
  }

  [[nodiscard]] Nest combined() const {
    Nest nest = earlier_;
    nest.is_reduced = is_reduced_;
    Cloner move(later_.body.values(), nest.body, point_, guard_);
    move.on_load = [&](Value load) {
      for (const Store& store : earlier_.stores) {
        if (!covers(store.access, load.access)) continue;
        return nest.body.select(load.access.guard, store.value, nest.body.literal(load.type, {}));
      }
      return nest.body.add(std::move(load));
    };
    for (const Store& store : later_.stores) {
      const Store moved{move(store.access), move(store.value), store.once || once_};
      std::erase_if(nest.stores, [&](const Store& old) {
        return moved.access.buffer >= 0 && covers(moved.access, old.access);
      });
      nest.stores.push_back(moved);
    }
    return nest;
  }

  // A further pass over each row keeps the row within one group, so there must be rows enough.
  [[nodiscard]] bool suits_rows(const Nest& nest) const {
    const Index rows = nest.volume(false);
    const Index length = nest.volume(true);
    if (rows * length <= 16 * tiny) return true;
    if (transposes(nest, context_.arrays)) return false;
    const std::vector<int> contiguous = contiguous_loops(nest, context_.arrays);
    const Index rows_to_a_group = contiguous.empty() || nest.is_reduced[contiguous[0]] ? 1 : 32;
    // A short row takes less time than a launch.
    if (rows_to_a_group == 1 && length <= tiny && context_.device.kind == DeviceKind::gpu)
      return true;
    return length <= 32 * tiny && rows >= rows_to_a_group * context_.device.compute_units;
  }

  Nest& earlier_;
  const Nest& later_;
  const Accesses& of_earlier_;
  const Accesses& of_later_;
  const Context& context_;
  bool once_;  // the later nest has a point for each result of the earlier one's reduction
  Indices point_;
  Guard guard_;  // where the later nest has a point
  std::vector<bool> is_reduced_;
};

// Fuses the nest at `from` into one of the few before it. Returns which, if it could.
std::optional<Index> move_into_earlier(std::vector<Task>& tasks, Index from,
                                       const Context& context) {
  const Nest& later = std::get<Nest>(tasks[from]);
  const Accesses of_later = accesses_in(later);
  for (Index at = from; at-- > std::max<Index>(from - look_back, 0);) {
    const Accesses passed =
        std::visit([](const auto& task) { return accesses_in(task); }, tasks[at]);
    auto* earlier = std::get_if<Nest>(&tasks[at]);
    if (earlier && Fusion(*earlier, passed, later, of_later, context).join()) {
      tasks.erase(tasks.begin() + from);
      return at;
    }
    if (share_an_array(of_later.written, passed.arrays) ||
        share_an_array(of_later.arrays, passed.written))
      break;
  }
  return std::nullopt;
}

// Whether the nest is a map that fills `next`, and loads `old` only where it stores.
bool can_overwrite(const Nest& nest, int old, int next, Index elements) {
  const Accesses touched = accesses_in(nest);
  const auto store = std::ranges::find(touched.stores, next, &Access::buffer);
  return nest.volume(true) == 1 && !has_loops(nest.body.values()) &&
         !touched.written.contains(old) &&
         std::ranges::count(touched.stores, next, &Access::buffer) == 1 && store->guard.always() &&
         store->index[0].is_affine() && nest.volume(false) == elements &&
         std::ranges::count(touched.loads, old, &Access::buffer) > 0 &&
         std::ranges::all_of(touched.loads, [&](const Access& load) {
           return load.buffer != next && (load.buffer != old || load.index == store->index);
         });
}

}  // namespace

void fuse_or_append(std::vector<Task>& tasks, const Stage& stage, const Context& context) {
  tasks.emplace_back(nest_of(stage, context.arrays));
  // A nest that has grown may now share an array with one before it.
  for (std::optional<Index> at = std::ssize(tasks) - 1; at;)
    at = move_into_earlier(tasks, *at, context);
}

std::vector<Task> with_leapfrogs_in_place(std::vector<Task> tasks,
                                          const std::vector<Buffer>& arrays,
                                          const std::map<int, Index>& owned) {
  for (Index at = std::ssize(tasks) - 3; at >= 0; --at) {
    Nest* const step = std::get_if<Nest>(&tasks[at]);
    const Launch *aging = std::get_if<Launch>(&tasks[at + 1]),
                 *taking = std::get_if<Launch>(&tasks[at + 2]);
    if (!step || !aging || !taking || !aging->is_swap || !taking->is_swap ||
        taking->arrays[1] != aging->arrays[0])
      continue;
    const int old = aging->arrays[1], next = taking->arrays[0];
    const Index elements = owned.contains(next) ? owned.at(next) : product(arrays[next].shape);
    if (next == old || !can_overwrite(*step, old, next, elements)) continue;
    Nest in_place{step->extents, step->is_reduced, false, {}, {}, step->takes_choices};
    Cloner move(step->body.values(), in_place.body, loop_indices(step->extents));
    move.on_load = [&](Value load) {
      if (load.access.buffer == old) load.access.buffer = next;
      return in_place.body.add(std::move(load));
    };
    for (const Store& store : step->stores)
      in_place.stores.push_back({move(store.access), move(store.value)});
    *step = std::move(in_place);
    tasks.insert(tasks.begin() + at, Launch::swap(old, next));
  }
  return tasks;
}

}  // namespace tilewright::detail
