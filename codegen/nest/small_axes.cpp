#include "codegen/nest/small_axes.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <string_view>

#include "codegen/nest/wrap_loads.hpp"
#include "graph/stage/carried.hpp"
#include "graph/stage/local_stage.hpp"
#include "graph/stage/sum_of_products.hpp"

namespace tilewright::detail {
namespace {

constexpr Index longest_small_axis = 4, most_points_at_a_site = 64, least_sites = 1024;
constexpr int most_values_at_a_site = 12000;

bool is_small_axis(Index extent) { return extent <= longest_small_axis; }

Shape sites_of(const Stage& stage) {
  Shape sites = stage.extents;
  std::erase_if(sites, is_small_axis);
  return sites;
}

// Whether each point stores one element at its own site, with no loop of its own.
bool stays_at_its_site(const Stage& stage, const std::vector<Buffer>& arrays) {
  const Shape serial(stage.extents.begin() + stage.parallel, stage.extents.end());
  const std::optional<Projection> store = as_projection(stage.store.index);
  if (!store || !stage.store.guard.always() || stage.accumulates || has_loops(stage.body) ||
      (!stage.combiner && !serial.empty()) || !std::ranges::all_of(serial, is_small_axis) ||
      product(stage.extents) > most_points_at_a_site * product(sites_of(stage)) ||
      std::ranges::count(stage.body, Op::checked, &Value::op) > 0)
    return false;
  const Shape& shape = arrays[stage.store.buffer].shape;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    const AxisMap& map = (*store)[axis];
    const bool is_site = map.source >= 0 && !is_small_axis(stage.extents[map.source]);
    if ((map.source >= 0 && map.stride != 1) ||
        (is_site && stage.extents[map.source] != shape[axis]))
      return false;
  }
  return true;
}

// A matrix product has no factor that differs from each site to the next.
bool contracts_small_axis(const Stage& stage) {
  if (!stage.combiner || !is_sum_of_products(*stage.combiner, stage.body[stage.results[0]]))
    return false;
  bool has_factor_at_each_site = false, are_plain = true;
  for (const Value& value : stage.body) {
    if (value.op != Op::load) continue;
    are_plain = are_plain && as_projection(value.access.index).has_value();
    bool uses_all = true;
    for (int loop = 0; loop < stage.parallel; ++loop)
      uses_all = uses_all && (is_small_axis(stage.extents[loop]) || uses_loop(value.access, loop));
    has_factor_at_each_site = has_factor_at_each_site || uses_all;
  }
  return has_factor_at_each_site && are_plain;
}

Index count_arithmetic(const std::vector<Value>& values) {
  return std::ranges::count_if(
      values, [](const Value& value) { return class_of(value.op) != OpClass::internal; });
}

class SiteUnroller {
 public:
  SiteUnroller(std::span<const Stage> stages, Context& context)
      : context_(context), nest_{.extents = sites_of(stages[0])} {
    nest_.is_reduced.assign(nest_.extents.size(), false);
    for (const Stage& stage : stages) stages_.push_back(with_wrapped_loads(stage, context.arrays));
  }

  std::vector<Task> unroll(const std::set<int>& results) {
    Index arithmetic = 0;
    std::map<Access, int> stored;
    for (std::size_t at = 0; at < stages_.size(); ++at) {
      const Stage& stage = stages_[at];
      arithmetic +=
          (count_arithmetic(stage.body) + 1) * product(stage.extents) / product(nest_.extents);
      if (!results.contains(stage.store.buffer)) continue;
      for (const Indices& point : points_of(stage)) {
        const Access element =
            rewrite(stage.store, [&](const Atom& loop) { return point[loop.id]; });
        for (int part = 0; part < std::ssize(stage.results); ++part)
          stored[flattened(element, context_.arrays, part)] = computed(at, point, {}, part);
      }
    }
    for (const auto& [access, value] : stored) nest_.stores.push_back({access, value});
    if (has_failed_)
      return declined("the formula around it is too long, or picks a component by position");
    if (2 * count_arithmetic(nest_.body.values()) > 3 * arithmetic)
      return declined("its neighbours would repeat more than half of the work");
    std::set<int> loaded, shared;
    for (const Access& load : nest_.loads()) {
      loaded.insert(load.buffer);
      if (results.contains(load.buffer) && !stored.contains({load.buffer, load.index, {}}))
        shared.insert(load.buffer);
    }
    const auto can_swap = [&](int array) {
      const Buffer& buffer = context_.arrays[array];
      const Index numbers = std::ranges::count(
          nest_.stores, array, [](const Store& store) { return store.access.buffer; });
      return context_.may_use_second_buffers &&
             numbers * product(nest_.extents) == product(buffer.shape) * parts_of(buffer);
    };
    if (loaded.size() + results.size() > most_kernel_arrays ||
        !std::ranges::all_of(shared, can_swap))
      return {};
    std::vector<Task> tasks;
    for (const int array : shared) {
      const int second = context_.add_scratch_like(array);
      for (Store& store : nest_.stores) {
        if (store.access.buffer == array) store.access.buffer = second;
      }
      tasks.emplace_back(Launch::swap(second, array));
      context_.has_second_buffers = true;
    }
    tasks.emplace(tasks.begin(), std::move(nest_));
    return tasks;
  }

 private:
  std::vector<Task> declined(std::string_view reason) {
    const Stage& first = *std::ranges::find_if(
        stages_, [](const Stage& stage) { return stage.combiner.has_value(); });
    context_.notes.push_back(fmt::format(
        "The product over small axes for '{}' is stored, not fused: {}.",
        first.names.empty() ? label_of(context_.arrays[first.store.buffer]) : first.names[0],
        reason));
    return {};
  }

  // Those of its parallel loops at the nest's own site.
  [[nodiscard]] std::vector<Indices> points_of(const Stage& stage) const {
    Shape small(stage.extents.begin(), stage.extents.begin() + stage.parallel);
    for (Index& extent : small) extent = is_small_axis(extent) ? extent : 1;
    std::vector<Indices> points;
    for (Index number = 0; number < product(small); ++number) {
      Indices& point = points.emplace_back(unflatten(number, small));
      for (int loop = 0, site = 0; loop < stage.parallel; ++loop) {
        if (!is_small_axis(stage.extents[loop]))
          point[loop] = IndexExpr::loop(site++, stage.extents[loop]);
      }
    }
    return points;
  }

  int computed(std::size_t at, const Indices& point, const Guard& guard, int part) {
    const Stage& stage = stages_[at];
    Body& body = nest_.body;
    const DType type = stage.body[stage.results[part]].type;
    has_failed_ = has_failed_ || body.size() > most_values_at_a_site;
    if (has_failed_) return body.literal(type, {});
    const auto key = std::tuple(at, Access{part, point, guard});
    if (const auto known = known_.find(key); known != known_.end()) return known->second;

    const Shape terms(stage.extents.begin() + stage.parallel, stage.extents.end());
    int total = stage.combiner ? body.literal(type, identity_of(*stage.combiner, type)) : -1;
    for (Index term = 0; term < product(terms); ++term) {
      Indices all = point;
      std::ranges::move(unflatten(term, terms), std::back_inserter(all));
      Cloner move(stage.body, body, all, guard);
      move.on_load = [&](const Value& load) { return loaded(at, load); };
      const int value = move(stage.results[part]);
      total = stage.combiner ? body.op(*stage.combiner, type, total, value) : value;
    }
    return known_[key] = total;
  }

  // What the element holds when the stage `at` starts.
  int loaded(std::size_t at, const Value& load) {
    while (at-- > 0) {
      const Stage& writer = stages_[at];
      if (writer.store.buffer != load.access.buffer) continue;
      Indices point(writer.parallel);
      bool misses = false;
      const Projection store = *as_projection(writer.store.index);
      for (std::size_t axis = 0; axis < store.size(); ++axis) {
        const IndexExpr index = load.access.index[axis] - store[axis].offset;
        const Index extent = store[axis].source < 0 ? 1 : writer.extents[store[axis].source];
        if (store[axis].source >= 0) point[store[axis].source] = index;
        if (!is_small_axis(extent)) continue;
        has_failed_ = has_failed_ || !index.is_constant();
        misses = misses || index.constant() < 0 || index.constant() >= extent;
      }
      if (misses) continue;
      const int value = computed(at, point, load.access.guard, load.part);
      return nest_.body.select(load.access.guard, value, nest_.body.literal(load.type, {}));
    }
    return from_memory(load);
  }

  // Lanes need an index that is affine, so there a wrap becomes a choice again.
  int from_memory(const Value& load) {
    for (std::size_t axis = 0; axis < load.access.index.size(); ++axis) {
      const IndexExpr& index = load.access.index[axis];
      if (context_.device.kind != DeviceKind::cpu || index.terms().size() != 1) continue;
      const auto& [factor, atom] = index.terms().front();
      if (atom->kind != Atom::Kind::remainder || !index.uses_loop(nest_.loops() - 1) ||
          atom->dividend.bounds().max >= 2 * atom->divisor)
        continue;
      Value low = load, high = load;
      low.access.index[axis] = atom->dividend * factor + index.constant();
      low.access.guard.require(IndexExpr(atom->divisor - 1) - atom->dividend);
      high.access.index[axis] = low.access.index[axis] - atom->divisor * factor;
      Guard wraps;
      wraps.require(atom->dividend - atom->divisor);
      high.access.guard.require(wraps);
      const int unwrapped = from_memory(low);
      return nest_.body.select(wraps, from_memory(high), unwrapped);
    }
    return nest_.body.load(flattened(load.access, context_.arrays, load.part), load.type);
  }

  Context& context_;
  std::vector<Stage> stages_;
  Nest nest_;
  std::map<std::tuple<std::size_t, Access>, int> known_;  // [stage, its part and point]
  bool has_failed_ = false;
};

}  // namespace

std::vector<std::pair<std::size_t, std::size_t>> runs_on_sites(std::span<const Stage> stages,
                                                               const std::vector<Buffer>& arrays) {
  std::vector<std::pair<std::size_t, std::size_t>> runs;
  for (auto begin = stages.begin(); begin != stages.end();) {
    const Shape sites = sites_of(*begin);
    // A copy of a whole array may yet become a swap.
    const auto end = std::find_if(begin, stages.end(), [&](const Stage& stage) {
      return product(sites) < least_sites || sites_of(stage) != sites ||
             !stays_at_its_site(stage, arrays) || copied_array(stage, arrays).has_value();
    });
    if (std::any_of(begin, end, contracts_small_axis))
      runs.emplace_back(begin - stages.begin(), end - stages.begin());
    begin = std::max(end, begin + 1);
  }
  return runs;
}

std::vector<Task> unroll_small_axes(std::span<const Stage> stages, const std::set<int>& results,
                                    Context& context) {
  const Tunables tunables = context.tunables_for(results);
  const bool wants_reductions =
      tunables.given("team_size") || tunables.given("split") || tunables.given("contraction");
  if (wants_reductions || tunables.given("fuse") == 0 || tunables.given("follow_tiles") == 1)
    return {};
  return SiteUnroller(stages, context).unroll(results);
}

}  // namespace tilewright::detail
