#include "codegen/scatter/scatter.hpp"

#include <algorithm>

#include "codegen/emit/kernel_builder.hpp"
#include "codegen/lines/sort.hpp"
#include "codegen/nest/footprint.hpp"
#include "graph/base/error.hpp"

namespace tilewright::detail {
namespace {

constexpr Index most_numbered = 1 << 30;  // positions and keys are ints

struct Sorted {
  int keys, positions;  // arrays
};

// A nest whose ordered loops reach its stores through one index, the key, alone.
class ScatterNest {
 public:
  ScatterNest(const Nest& nest, Context& context) : nest_(nest), context_(context) {
    std::ranges::copy_if(nest.stores, std::back_inserter(stores_),
                         [](const Store& store) { return store.access.buffer >= 0; });
  }

  bool find_key() {
    std::set<int> keys;
    for (const Store& store : stores_) {
      for_each_input(store.access, [&](int data) { keys.insert(data); });
      if (uses_loops(store.access, true)) return false;
    }
    if (keys.size() != 1 || nest_.body[key_ = *keys.begin()].op != Op::checked) return false;
    for (const int value : needed_values(nest_.body.values(), {key_})) {
      if (uses_loops(nest_.body[value].access, false)) return false;
    }
    const bool loads_others = std::ranges::any_of(nest_.loads(), [&](const Access& load) {
      return load.buffer == stores_[0].access.buffer && !store_to(load);
    });
    return !loads_others && std::max(bound(), nest_.volume(true)) <= most_numbered;
  }

  // The same work with no order, if it adds to elements that atomics can add to.
  [[nodiscard]] std::optional<Nest> with_atomics() const {
    Nest nest = nest_;
    nest.in_order = nest.takes_choices = false;
    nest.is_reduced.assign(nest.is_reduced.size(), false);
    for (Store& store : nest.stores) {
      if (store.access.buffer < 0) continue;
      const DType dtype = part_of(context_.arrays[store.access.buffer].dtype);
      const Value& sum = nest.body[store.value];
      if ((dtype != f32 && dtype != i32 && dtype != u32) || sum.op != Op::add ||
          nest.body[sum.operands[0]].access != store.access) {
        return std::nullopt;
      }
      store = {.access = store.access, .value = sum.operands[1], .adds = true};
    }
    return nest;
  }

  ScatterPlan by_sorting() {
    const Index count = nest_.volume(true);
    const int keys = context_.add_scratch(i32, count);
    Nest keying{{count}, {false}, false, {}, {}, false};
    const IndexExpr position = IndexExpr::loop(0, count);
    const int key = Cloner(nest_.body.values(), keying.body, point_at(0, position))(key_);
    keying.stores.push_back({{keys, {position}, {}}, keying.body.op(Op::cast, i32, key)});

    ScatterPlan plan{std::move(keying)};
    const Sorted sorted{context_.add_scratch(i32, count), context_.add_scratch(i64, count)};
    SortLines lines{lines_in_arrays(1, count, {sorted.keys, sorted.positions}, context_)};
    lines.load = lines_in_arrays(1, count, {keys}, context_).load;
    lines.bound = bound();
    schedule_sort(lines, context_, plan.rest);
    plan.rest.push_back(apply(sorted));
    return plan;
  }

 private:
  [[nodiscard]] Index bound() const { return nest_.body[key_].literal.integer; }

  [[nodiscard]] bool uses_loops(const Access& access, bool ordered) const {
    for (int loop = 0; loop < nest_.loops(); ++loop) {
      if (nest_.is_reduced[loop] == ordered && uses_loop(access, loop)) return true;
    }
    return false;
  }

  [[nodiscard]] std::optional<std::size_t> store_to(const Access& access) const {
    const auto found = std::ranges::find(stores_, access, &Store::access);
    if (found == stores_.end()) return std::nullopt;
    return found - stores_.begin();
  }

  [[nodiscard]] Indices point_at(IndexExpr parallel, IndexExpr ordered) const {
    Indices point(nest_.extents.size());
    for (int loop = nest_.loops(); loop-- > 0;) {
      IndexExpr& number = nest_.is_reduced[loop] ? ordered : parallel;
      point[loop] = number % nest_.extents[loop];
      number = number / nest_.extents[loop];
    }
    return point;
  }

  // The work-item of the first position with a key does all that have it, in registers.
  Launch apply(Sorted sorted) {
    const Index count = nest_.volume(true);
    const Index row = nest_.volume(false);
    KernelBuilder builder(context_);
    const int keys = builder.pointer(sorted.keys);
    const ir::Expr id = ir::call(ir::Intrinsic::global_id, {i64});
    builder.open(ir::arithmetic(Op::less, id, ir::integer(count * row)));
    const IndexExpr item = builder.define("item", count * row, id);
    const IndexExpr first = builder.define("first", item / row), column = item % row;
    const ir::Expr own_key = builder.let("key", builder.element(keys, first));
    const auto has_another_key = [&](const IndexExpr& at) {
      return ir::arithmetic(Op::not_equal, builder.element(keys, at), own_key);
    };
    builder.open(ir::arithmetic(Op::bit_or,
                                ir::arithmetic(Op::equal, ir::index(first), ir::integer(0)),
                                has_another_key(first - 1)));
    const int key = builder.constant(ir::cast(i64, own_key));

    std::vector<Store> held;
    Cloner outside(nest_.body.values(), builder.body, point_at(column, 0));
    outside.pin(key_, key);
    for (const Store& store : stores_) {
      const Access access = outside(store.access);
      const int before = builder.body.load(access, nest_.body[store.value].type);
      held.push_back({access, builder.accumulator(before, false)});
    }

    const IndexExpr member =
        builder.open_loop("at", ir::index(first), ir::integer(count), {.extent = count});
    builder.add({ir::Break{}, {}, has_another_key(member)});
    const IndexExpr position = builder.define(
        "position", count, builder.element(builder.pointer(sorted.positions), member));
    Cloner move(nest_.body.values(), builder.body, point_at(column, position));
    move.pin(key_, key);
    for (const int value : nest_.live_values()) {
      const auto store = store_to(nest_.body[value].access);
      if (store && nest_.body[value].op == Op::load) move.pin(value, held[*store].value);
    }
    std::vector<Store> needed;
    for (const Store& store : nest_.stores) needed.push_back({{}, move(store.value)});
    builder.write(needed);
    for (std::size_t at = 0; at < held.size(); ++at) {
      builder.update(held[at].value, move(stores_[at].value));
    }
    builder.close();
    builder.write(held);

    const Index group = floor_power(std::min<Index>(256, context_.device.max_group));
    return builder.finish(ceil_div(count * row, group), group);
  }

  const Nest& nest_;
  Context& context_;
  std::vector<Store> stores_;  // the parts of one element
  int key_ = -1;
};

}  // namespace

std::optional<ScatterPlan> plan_scatter(const Nest& nest, Context& context, Tunables& tunables) {
  ScatterNest scatter(nest, context);
  if (!nest.in_order || nest.volume(true) == 1 || !scatter.find_key()) return std::nullopt;

  // Integers give the same sum in any order.
  const std::optional<Nest> unordered = scatter.with_atomics();
  const bool is_exact =
      unordered && std::ranges::none_of(unordered->stores, [&](const Store& store) {
        return store.adds && unordered->body[store.value].type == f32;
      });
  const bool is_gpu = context.device.kind == DeviceKind::gpu;
  if (tunables.choose_within("atomics", is_exact && is_gpu ? 1 : 0, {}, 0, unordered ? 1 : 0,
                             "atomics only add, to f32, c64, i32 or u32") != 0) {
    return ScatterPlan{*unordered};
  }
  const bool leaves_device_idle =
      is_gpu && nest.volume(true) >= 48 && nest.volume(false) < context.device.compute_units * 1024;
  if (tunables.choose("sort_scatter", leaves_device_idle ? 1 : 0, {0, 1}) == 0) return std::nullopt;
  return scatter.by_sorting();
}

}  // namespace tilewright::detail
