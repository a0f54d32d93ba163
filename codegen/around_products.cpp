#include "codegen/around_products.hpp"

#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "codegen/map_reduce/tiling.hpp"
#include "graph/stage/carried.hpp"
#include "graph/stage/sum_of_products.hpp"

namespace tilewright::detail {
namespace {

std::set<int> arrays_read_by(const Task& task) {
  if (const auto* launch = std::get_if<Launch>(&task))
    return {launch->arrays.begin(), launch->arrays.end()};
  std::set<int> arrays;
  for (const Access& load : std::get<Nest>(task).loads()) arrays.insert(load.buffer);
  return arrays;
}

bool are_disjoint(const std::set<int>& a, const std::set<int>& b) {
  return std::ranges::none_of(a, [&](int array) { return b.contains(array); });
}

// Null unless the task is a nest whose values are plain formulas and reductions.
Nest* plain_nest(Tasks& tasks, std::size_t at) {
  Nest* nest = at < tasks.size() ? std::get_if<Nest>(&tasks[at]) : nullptr;
  return nest && !nest->in_order && !has_loops(nest->body.values()) && line_op_of(*nest) < 0
             ? nest
             : nullptr;
}

// Its first loop is over the results, and its second over the terms.
Nest* small_vector_product(Tasks& tasks, std::size_t at) {
  Nest* nest = plain_nest(tasks, at);
  if (!nest || nest->is_reduced != std::vector{false, true} || !is_brief_reduction(*nest) ||
      nest->passes() > 1)
    return nullptr;
  const std::vector<int> sums = nest->reductions();
  const auto is_product = [&](int sum) {
    return is_sum_of_products(nest->body[sum].combiner, nest->body[nest->body[sum].operands[0]]);
  };
  const auto follows_sums = [](const Store& store) {
    return store.once || store.access.buffer < 0;
  };
  return !sums.empty() && std::ranges::all_of(sums, is_product) &&
                 std::ranges::all_of(nest->stores, follows_sums)
             ? nest
             : nullptr;
}

// The product with the stores of a later map, each of which reads one stretch of its results.
std::optional<Nest> with_stores_of(Nest product, const Nest& map) {
  const std::set<int> results = product.written(), written = map.written();
  if (map.volume(true) > 1 || !are_disjoint(written, results) ||
      !are_disjoint(written, arrays_read_by(product)) ||
      !are_disjoint(written, arrays_read_by(map)))
    return std::nullopt;
  const IndexExpr result = IndexExpr::loop(0, product.extents[0]);
  const IndexExpr position = flatten(loop_indices(map.extents), map.extents);
  const std::vector<Store> own = product.stores;
  for (const Store& store : map.stores) {
    // Two stores to one array would change their order.
    if (store.access.buffer >= 0 && product.written().contains(store.access.buffer))
      return std::nullopt;
    std::vector<int> roots = {store.value};
    for_each_input(store.access, [&](int data) { roots.push_back(data); });
    std::vector<int> loads = needed_values(map.body.values(), roots);
    std::erase_if(loads, [&](int at) { return !results.contains(map.body[at].access.buffer); });
    if (loads.size() > 1) return std::nullopt;

    Index first = 0;
    int source = -1;
    if (!loads.empty()) {
      const Access& load = map.body[loads[0]].access;
      const auto found = std::ranges::find(own, Access{load.buffer, {result}, {}}, &Store::access);
      first = load.index[0].constant();
      if (found == own.end() || load != Access{load.buffer, {position + first}, {}} ||
          std::ranges::count(own, load.buffer, [](const Store& one) { return one.access.buffer; }) >
              1)
        return std::nullopt;
      source = found->value;
    }
    if (first + map.volume(false) > product.extents[0]) return std::nullopt;
    Guard exists;
    exists.require_within(result - first, 0, map.volume(false));
    Cloner move(map.body.values(), product.body, unflatten(result - first, map.extents), exists);
    if (source >= 0) move.pin(loads[0], source);
    product.stores.push_back(
        {store.access.buffer < 0 ? Access() : move(store.access), move(store.value), true});
  }
  return product;
}

// The product with the work of the earlier nest, which makes its vector, in place of loads of that.
std::optional<Nest> with_vector_from(const Nest& product, const Nest& row, const Store& vector) {
  if (product.extents[1] != row.extents[0] || !are_disjoint(product.written(), arrays_read_by(row)))
    return std::nullopt;
  const Indices point = loop_indices(product.extents);
  Nest joined{product.extents, product.is_reduced, false, {}, {}};
  Cloner make(row.body.values(), joined.body, {point[1]});
  Cloner move(product.body.values(), joined.body, point);
  bool reads_elsewhere = false;
  move.on_load = [&](Value load) {
    if (load.access.buffer != vector.access.buffer) return joined.body.add(std::move(load));
    reads_elsewhere |= load.access != Access{vector.access.buffer, {point[1]}, {}};
    return make(vector.value);
  };
  for (const Store& store : product.stores)
    joined.stores.push_back({move(store.access), move(store.value), store.once});
  for (const Store& check : row.stores) {
    if (check.access.buffer < 0) joined.stores.push_back({{}, make(check.value), check.once});
  }
  return reads_elsewhere ? std::nullopt : std::optional(std::move(joined));
}

class VectorProductJoiner {
 public:
  VectorProductJoiner(const std::vector<Tasks>& routines, const Module& module, Context& context)
      : module_(module), context_(context) {
    for (const Tasks& tasks : routines) {
      for (const Task& task : tasks) {
        for (const int array : arrays_read_by(task)) ++readers_[array];
      }
    }
  }

  // Each says whether the task at `at` has moved into others.
  bool move_into_earlier(Tasks& tasks, std::size_t at) {
    Nest* product = at > 0 ? small_vector_product(tasks, at - 1) : nullptr;
    const Nest* map = plain_nest(tasks, at);
    if (!product || !map || are_disjoint(product->written(), arrays_read_by(*map))) return false;
    std::optional<Nest> joined = with_stores_of(*product, *map);
    if (!joined || !may_join(*joined, *map)) return false;
    recount(*map, -1);
    replace(*product, *std::move(joined));
    return true;
  }

  // Such as the products for queries, keys and values, which share their vector.
  bool move_beside_earlier(Tasks& tasks, std::size_t at) {
    Nest* first = at > 0 ? small_vector_product(tasks, at - 1) : nullptr;
    const Nest* second = small_vector_product(tasks, at);
    if (!first || !second || first->extents != second->extents ||
        !are_disjoint(first->written(), arrays_read_by(*second)) ||
        !are_disjoint(second->written(), arrays_read_by(*first)) ||
        !are_disjoint(second->written(), first->written()))
      return false;
    Nest joined = *first;
    Cloner move(second->body.values(), joined.body, loop_indices(joined.extents));
    for (const Store& store : second->stores)
      joined.stores.push_back({move(store.access), move(store.value), store.once});
    const Nest all_terms{{joined.extents[0], joined.extents[1] * std::ssize(joined.reductions())},
                         joined.is_reduced};
    if (!is_brief_reduction(all_terms) || !may_join(joined, *second)) return false;
    recount(*second, -1);
    replace(*first, std::move(joined));
    return true;
  }

  bool move_into_later(Tasks& tasks, std::size_t at) {
    const Nest* row = plain_nest(tasks, at);
    if (!row || row->is_reduced != std::vector{true} || row->written().size() != 1) return false;
    const int array = *row->written().begin();
    std::vector<Store> stores = row->stores;
    std::erase_if(stores, [](const Store& store) { return store.access.buffer < 0; });
    if (module_.is_visible[array] || readers_[array] == 0 || stores.size() > 1 ||
        stores[0].access != Access{array, loop_indices(row->extents), {}})
      return false;
    std::vector<Nest> joined;
    for (std::size_t next = at + 1; std::ssize(joined) < readers_[array]; ++next) {
      const Nest* product = small_vector_product(tasks, next);
      if (!product || !arrays_read_by(*product).contains(array)) return false;
      std::optional<Nest> one = with_vector_from(*product, *row, stores[0]);
      if (!one || !may_join(*one, *product)) return false;
      joined.push_back(*std::move(one));
    }
    recount(*row, -1);
    for (Nest& one : joined) replace(std::get<Nest>(tasks[++at]), std::move(one));
    return true;
  }

 private:
  bool may_join(const Nest& joined, const Nest& later) {
    constexpr std::size_t most_arrays = 48, most_values = 256, most_sums = 8;
    if (arrays_read_by(joined).size() + joined.written().size() > most_arrays ||
        joined.live_values().size() > most_values || joined.reductions().size() > most_sums)
      return false;
    Tunables tunables = context_.tunables_for(later.written());
    return tunables.choose("fuse", tunables.given("follow_tiles") == 1 ? 0 : 1, {0}) != 0;
  }

  void recount(const Nest& nest, int change) {
    for (const int array : arrays_read_by(nest)) readers_[array] += change;
  }

  void replace(Nest& nest, Nest joined) {
    recount(nest, -1);
    nest = std::move(joined);
    recount(nest, 1);
  }

  const Module& module_;
  Context& context_;
  std::map<int, int> readers_;  // [array]: how many tasks
};

}  // namespace

void store_sums_rounded(const std::vector<Tasks>& routines, const Module& module,
                        Context& context) {
  std::map<int, std::set<DType>> wanted;  // [array]
  for (const Tasks& tasks : routines) {
    for (const Task& task : tasks) {
      if (const auto* launch = std::get_if<Launch>(&task)) {
        for (const int array : launch->arrays) wanted[array].insert(f32);
        continue;
      }
      const Nest& nest = std::get<Nest>(task);
      const auto use = [&](int value, DType type) {
        if (nest.body[value].op == Op::load) wanted[nest.body[value].access.buffer].insert(type);
      };
      for (const int at : nest.live_values()) {
        const Op op = nest.body[at].op;
        const DType type = op == Op::round_f16 ? f16 : op == Op::round_bf16 ? bf16 : f32;
        for_each_input(nest.body[at], [&](int input) { use(input, type); });
      }
      for (const Store& store : nest.stores) {
        use(store.value, f32);
        if (!store.once) wanted[store.access.buffer].insert(f32);
      }
    }
  }
  for (const auto& [array, types] : wanted) {
    if (array >= 0 && array < std::ssize(module.arrays) && !module.is_visible[array] &&
        context.arrays[array].dtype == f32 && types.size() == 1)
      context.arrays[array].dtype = *types.begin();
  }
}

void join_vector_products(std::vector<Tasks>& routines, const Module& module, Context& context) {
  if (context.device.kind != DeviceKind::gpu) return;
  VectorProductJoiner joiner(routines, module, context);
  for (Tasks& tasks : routines) {
    for (const auto move :
         {&VectorProductJoiner::move_into_earlier, &VectorProductJoiner::move_beside_earlier,
          &VectorProductJoiner::move_into_later}) {
      for (std::size_t at = 0; at < tasks.size();) {
        if ((joiner.*move)(tasks, at)) {
          tasks.erase(tasks.begin() + static_cast<Index>(at));
        } else {
          ++at;
        }
      }
    }
  }
}

}  // namespace tilewright::detail
