#include "codegen/lines/line_nest.hpp"

#include <algorithm>

#include "codegen/lines/fourier.hpp"
#include "codegen/lines/scan.hpp"
#include "codegen/lines/sort.hpp"
#include "codegen/nest/footprint.hpp"
#include "graph/stage/carried.hpp"

namespace tilewright::detail {
namespace {

// Presents a nest as lines: what its line op needs is loaded, and the rest is stored.
class LineNest {
 public:
  LineNest(const Nest& given, Context& context)
      : nest_(merge_loops(
            reindexed(given, given.extents, given.is_reduced, loop_indices(given.extents)))),
        values_(nest_.body.values()),
        line_(line_op_of(values_)),
        context_(context) {
    const auto along = std::ranges::find(nest_.is_reduced, true);
    if (along != nest_.is_reduced.end())
      along_ = static_cast<int>(along - nest_.is_reduced.begin());
    std::vector<int> loops = contiguous_loops(nest_, context.arrays);
    for (int loop = nest_.loops(); loop-- > 0;) loops.push_back(loop);
    std::erase(loops, along_);
    if (!loops.empty()) inner_ = loops[0];
  }

  Launches schedule() {
    const Value& op = values_[line_];
    Launches launches;
    if (op.op == Op::scan) {
      launches.push_back(schedule_scan(scan(), context_));
    } else if (op.op == Op::prefix) {
      ScanLines totals = running_totals(lines({op.operands[0]}, {0}), op.combiner, op.type);
      totals.initial = evaluator({op.operands[1]});
      totals.allows_lanes = allows_lanes();
      schedule_totals(totals, context_, launches);
    } else if (op.op == Op::sort) {
      const bool needs_positions =
          std::ranges::any_of(results(), [&](int at) { return values_[at].slot == 1; });
      schedule_sort({lines({op.operands[0]}, {0, 1}), op.type, op.slot == 1, needs_positions},
                    context_, launches);
    } else {
      schedule_fourier({lines({op.operands[0], op.operands[1]}, {0, 1}), op.type}, context_,
                       launches);
    }
    if (launches.size() == 1) launches[0].bytes = compulsory_bytes(nest_, context_.arrays);
    return launches;
  }

 private:
  [[nodiscard]] Index extent_of(int loop) const { return loop < 0 ? 1 : nest_.extents[loop]; }
  [[nodiscard]] bool allows_lanes() const { return inner_ >= 0 && can_be_lanes(nest_, inner_); }

  [[nodiscard]] std::vector<int> results() const {
    std::vector<int> found = nest_.live_values();
    std::erase_if(found, [&](int at) {
      return values_[at].op != Op::result || values_[at].operands[0] != line_;
    });
    return found;
  }

  [[nodiscard]] Indices loops_at(const LinePoint& point) const {
    Shape others = nest_.extents;
    for (const int loop : {along_, inner_}) {
      if (loop >= 0) others[loop] = 1;
    }
    Indices index = unflatten(point.outer, others);
    if (along_ >= 0) index[along_] = point.step;
    if (inner_ >= 0) index[inner_] = point.inner;
    return index;
  }

  [[nodiscard]] Cloner cloner(KernelBuilder& kernel, const LinePoint& point) const {
    std::map<int, Guard> within;
    if (!point.inner_exists.always()) within[inner_] = point.inner_exists;
    return {values_, kernel.body, loops_at(point), point.exists, std::move(within)};
  }

  [[nodiscard]] std::function<Values(KernelBuilder&, const LinePoint&)> evaluator(
      const Values& wanted) const {
    return [this, wanted](KernelBuilder& kernel, const LinePoint& point) {
      Values moved;
      Cloner move = cloner(kernel, point);
      for (const int value : wanted) moved.push_back(move(value));
      return moved;
    };
  }

  // By the largest array that changes from step to step.
  [[nodiscard]] std::optional<bool> lies_across(const std::vector<Access>& accesses) const {
    std::optional<bool> across;
    Index largest = 0;
    for (const Access& access : accesses) {
      if (access.buffer < 0 || !uses_loop(access, along_)) continue;
      const Index size = product(context_.arrays[access.buffer].shape);
      if (size <= largest) continue;
      largest = size;
      const Index stride = std::abs(access.index[0].coefficient(inner_));
      across = stride > 0 && stride < std::abs(access.index[0].coefficient(along_));
    }
    return across;
  }

  [[nodiscard]] std::function<IndexExpr(const LinePoint&)> first_address(
      const std::vector<Access>& stores) const {
    for (const Access& store : stores) {
      const Index stride = store.buffer < 0 ? 0 : store.index[0].coefficient(along_);
      if (std::abs(stride) != 1 || !store.index[0].is_affine()) continue;
      return [this,
              address = store.index[0] * stride + (stride < 0 ? -1 : 0)](const LinePoint& point) {
        const Indices index = loops_at(point);
        return address.rewrite([&](const Atom& loop) { return index[loop.id]; });
      };
    }
    return {};
  }

  // A kernel hands `store` the results with these slots.
  [[nodiscard]] Lines lines(const Values& operands, const std::vector<int>& slots) const {
    std::vector<Access> loads, stored;
    for (const int at : needed_values(values_, operands)) loads.push_back(values_[at].access);
    // An index that the line op needs has been checked by then.
    const std::vector<int> before = needed_values(values_, {line_});
    std::vector<Store> stores = nest_.stores;
    std::erase_if(stores, [&](const Store& store) {
      return store.access.buffer < 0 && std::ranges::binary_search(before, store.value);
    });
    for (const Store& store : stores) stored.push_back(store.access);
    const bool loads_across =
        lies_across(loads).value_or(lies_across(stored).value_or(inner_ >= 0));

    return {.outer = nest_.volume(false) / extent_of(inner_),
            .inner = extent_of(inner_),
            .length = extent_of(along_),
            .loads_across = loads_across,
            .stores_across = lies_across(stored).value_or(loads_across),
            .load = evaluator(operands),
            .store =
                [this, stores, slots, results = results()](
                    KernelBuilder& kernel, const LinePoint& point, const Values& given) {
                  Cloner move = cloner(kernel, point);
                  for (const int at : results)
                    move.pin(at, given[std::ranges::find(slots, values_[at].slot) - slots.begin()]);
                  std::vector<Store> moved;
                  for (const Store& store : stores)
                    moved.push_back({move(store.access), move(store.value)});
                  return moved;
                },
            .first_address = first_address(stored),
            .written = nest_.written()};
  }

  // The operands of a step are the values from outside the loop that change along the line.
  [[nodiscard]] Values step_operands(const Values& nexts) const {
    OpenLevels open;
    std::set<int> outside(nexts.begin(), nexts.end());
    for (const int at :
         needed_values(values_, nexts, [&](int value) { return open(values_, value) == 0; }))
      for_each_input(values_[at], [&](int input) { outside.insert(input); });
    Values operands;
    std::ranges::copy_if(outside, std::back_inserter(operands), [&](int at) {
      return open(values_, at) == 0 &&
             std::ranges::any_of(needed_values(values_, {at}), [&](int needed) {
               return uses_loop(values_[needed].access, along_);
             });
    });
    return operands;
  }

  [[nodiscard]] ScanLines scan() const {
    const std::vector<Carried> all = carried_by(values_, line_);
    Values initials, nexts;
    std::vector<int> slots;
    for (const Carried& carried : all) {
      initials.push_back(carried.initial);
      nexts.push_back(carried.next);
      slots.push_back(carried.slot);
    }
    const Values operands = step_operands(nexts);
    ScanLines scanned{lines(operands, slots)};
    for (const int at : operands) scanned.operand_types.push_back(values_[at].type);
    for (const int at : initials) scanned.state_types.push_back(values_[at].type);
    scanned.initial = evaluator(initials);
    scanned.allows_lanes = allows_lanes();
    scanned.step = [this, all, operands](KernelBuilder& kernel, const LinePoint& point,
                                         const Values& state, const Values& given) {
      Cloner move = cloner(kernel, point);
      for (std::size_t at = 0; at < operands.size(); ++at) move.pin(operands[at], given[at]);
      for (std::size_t at = 0; at < all.size(); ++at) move.pin(all[at].state, state[at]);
      Values next;
      for (const Carried& carried : all) next.push_back(move(carried.next));
      return next;
    };
    return scanned;
  }

  Nest nest_;
  const std::vector<Value>& values_;
  int line_;
  Context& context_;
  int along_ = -1, inner_ = -1;  // loops, unless they would run once
};

}  // namespace

std::optional<Launches> schedule_lines(const Nest& nest, Context& context) {
  if (line_op_of(nest) < 0) return std::nullopt;
  return LineNest(nest, context).schedule();
}

}  // namespace tilewright::detail
