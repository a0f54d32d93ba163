// Value numbering that is blind to shifts. A cell's update needs the flux through both its faces:
//
//   next = q - (f(q, q[+1]) - f(q[-1], q))    becomes    flux = f(q, q[+1])
//                                                        next = q - (flux - flux[-1])
#include "codegen/stencil/sharing.hpp"

#include <algorithm>
#include <bit>
#include <limits>
#include <map>
#include <set>
#include <tuple>

#include "codegen/stencil/plane_loop.hpp"
#include "graph/stage/cloner.hpp"

namespace tilewright::detail {
namespace {

constexpr double never_shared = std::numeric_limits<double>::infinity();

// A pattern at an offset from the point.
struct Instance {
  int pattern = -1;  // none for a value that depends on the position
  Offset at = {};
  auto operator<=>(const Instance&) const = default;
};

// Arithmetic on taps, with offsets from its own centre.
struct Pattern {
  Value value;
  int tapped = -1;  // a field, if it is just a tap
  std::vector<Instance> operands = {};
  std::optional<Reach> taps = {};  // none if it is the same everywhere
  double cost = 0;                 // with its operands
  std::set<Offset> uses = {};
  bool is_shared = false;
  int field = -1;  // that holds it, once there is one
};

class ShiftSharer {
 public:
  explicit ShiftSharer(Pipeline pipeline)
      : old_(std::exchange(pipeline.fields, {})), new_(std::move(pipeline)) {
    for (const Field& field : old_) number_values(field);
  }

  Pipeline share(double least_cost) && {
    for (auto pattern = patterns_.rbegin(); pattern != patterns_.rend(); ++pattern) {
      pattern->is_shared =
          pattern->uses.size() > 1 && pattern->cost >= least_cost && pattern->value.type != boolean;
      for (const Offset& use : pattern->is_shared ? std::set{Offset{}} : pattern->uses) {
        for (const Instance& operand : pattern->operands) note_use(moved(operand, use));
      }
    }
    for (std::size_t at = 0; at < old_.size(); ++at) {
      Field field = old_[at];
      for (Tap& tap : field.taps) tap.field = renumbered_[tap.field];
      renumbered_.push_back(add(field.is_input || field.visit ? field : rebuilt(at)));
    }
    drop_dead_fields(new_);
    return std::move(new_);
  }

 private:
  [[nodiscard]] Instance moved(const Instance& instance, const Offset& by) const {
    return {instance.pattern, patterns_[instance.pattern].taps ? instance.at + by : Offset{}};
  }

  void note_use(const Instance& instance) {
    if (instance.pattern >= 0) patterns_[instance.pattern].uses.insert(instance.at);
  }

  void number_values(const Field& field) {
    std::vector<Instance>& instances = instances_.emplace_back();
    for (int at = 0; at < field.body.size(); ++at) {
      const Value& value = field.body[at];
      std::vector<Instance> inputs;
      for_each_input(value, [&](int input) { inputs.push_back(instances[input]); });
      if (value.op == Op::tap) {
        const Tap& tap = *std::ranges::find(field.taps, at, &Tap::value);
        const Value bare{.op = Op::tap, .type = value.type};
        instances.push_back({numbered({bare, tap.field, {}, Reach{}}), tap.offset});
      } else if (depends_on_position(value) ||
                 std::ranges::count(inputs, -1, &Instance::pattern) > 0) {
        for (const Instance& input : inputs) note_use(input);
        instances.emplace_back();
      } else {
        instances.push_back(centred({value, -1, std::move(inputs)}));
      }
    }
    note_use(instances[field.result]);
  }

  Instance centred(Pattern pattern) {
    std::optional<Reach>& all = pattern.taps;
    for (const auto& [number, at] : pattern.operands) {
      const std::optional<Reach>& its = patterns_[number].taps;
      if (!its) continue;
      if (!all) all = Reach{its->low + at, its->high + at};
      all->include(*its, at);
      pattern.cost += patterns_[number].cost;
    }
    if (!all) return {numbered(std::move(pattern))};
    Offset centre{}, back{};
    for (int axis = 0; axis < grid_rank; ++axis) {
      centre[axis] = floor_div(all->low[axis] + all->high[axis], 2);
      back[axis] = -centre[axis];
    }
    all = Reach{all->low + back, all->high + back};
    for (Instance& operand : pattern.operands) operand = moved(operand, back);
    constexpr double ample = 1e6;  // operands that are reached in many ways count as often
    pattern.cost = std::min(pattern.cost + cost_of(pattern.value), ample);
    return {numbered(std::move(pattern)), centre};
  }

  int numbered(Pattern pattern) {
    const Value& value = pattern.value;
    const auto [entry, is_new] = numbers_.try_emplace(
        {value.op, value.type, value.slot, value.literal.integer,
         std::bit_cast<Index>(value.literal.real), pattern.tapped, pattern.operands},
        patterns_.size());
    if (is_new) patterns_.push_back(std::move(pattern));
    return entry->second;
  }

  int add(Field field) {
    new_.fields.push_back(std::move(field));
    return static_cast<int>(new_.fields.size()) - 1;
  }

  struct Draft {
    Field field;
    std::map<Instance, int> values = {};
  };

  Field finished(const Draft& draft) {
    return simplified(draft.field, new_.window.extents(), new_.wraps);
  }

  Field rebuilt(std::size_t number) {
    const Field& old = old_[number];
    const std::vector<Instance>& instances = instances_[number];
    Draft draft{{.is_zero_outside = old.is_zero_outside, .points = old.points, .total = old.total}};
    Cloner move(old.body.values(), draft.field.body, loop_indices(new_.window.extents()));
    const auto supply = [&](int at) {
      if (instances[at].pattern >= 0) move.pin(at, value_in(draft, instances[at]));
    };
    for (int at = 0; at < old.body.size(); ++at) {
      if (instances[at].pattern < 0) for_each_input(old.body[at], supply);
    }
    supply(old.result);
    draft.field.result = move(old.result);
    for (const Access& output : old.outputs) draft.field.outputs.push_back(move(output));
    return finished(draft);
  }

  int value_in(Draft& draft, const Instance& instance) {
    if (const auto found = draft.values.find(instance); found != draft.values.end())
      return found->second;
    Pattern& pattern = patterns_[instance.pattern];
    if (pattern.tapped >= 0) pattern.field = renumbered_[pattern.tapped];
    if (pattern.is_shared && pattern.field < 0) {
      Draft own{{.points = draft.field.points}};
      own.field.result = computed_in(own, {instance.pattern});
      pattern.field = add(finished(own));
    }
    if (pattern.field < 0) return draft.values[instance] = computed_in(draft, instance);
    const Tap tap{.field = pattern.field,
                  .offset = instance.at,
                  .needs_formula = pattern.is_shared && reads_beyond_walls(pattern.field)};
    return draft.values[instance] = add_tap(draft.field, tap, pattern.value.type);
  }

  // A pattern's centre lies among its taps, so it can be outside the window only if they can.
  [[nodiscard]] bool reads_beyond_walls(int field) const {
    return std::ranges::any_of(new_.fields[field].taps, [&](const Tap& tap) {
      return tap.needs_formula || new_.fields[tap.field].is_zero_outside;
    });
  }

  int computed_in(Draft& draft, const Instance& instance) {
    const Pattern& pattern = patterns_[instance.pattern];
    Value value = pattern.value;
    for (std::size_t at = 0; at < pattern.operands.size(); ++at)
      value.operands[at] = value_in(draft, moved(pattern.operands[at], instance.at));
    if (!computed_.insert(instance).second) new_.common_ops += cost_of(value);
    return draft.field.body.add(std::move(value));
  }

  std::vector<Field> old_;
  Pipeline new_;
  std::vector<std::vector<Instance>> instances_;  // [old field, value]
  std::vector<Pattern> patterns_;                 // operands first
  std::map<std::tuple<Op, DType, int, Index, Index, int, std::vector<Instance>>, int> numbers_;
  std::vector<int> renumbered_;  // [old field]
  std::set<Instance> computed_;
};

}  // namespace

Pipeline with_sharing(Pipeline pipeline, Index level) {
  constexpr std::array<double, most_sharing> least_costs{never_shared, 24, 6};
  if (level == 0) return pipeline;
  return ShiftSharer(with_choices_resolved(std::move(pipeline))).share(least_costs[level - 1]);
}

Shape useful_sharing(const Pipeline& pipeline, const std::vector<Buffer>& arrays,
                     double least_saving) {
  double ops = workload_of(ShiftSharer(pipeline).share(never_shared), arrays).ops;
  std::set<Index> levels{0};
  for (Index level = 1; level <= most_sharing; ++level) {
    const Pipeline shared = with_sharing(pipeline, level);
    const double fewer = workload_of(shared, arrays).ops;
    if (fewer > (1 - least_saving) * ops && (level > 1 || depth_of(shared) >= depth_of(pipeline)))
      continue;
    levels.insert({1, level});
    ops = fewer;
  }
  return {levels.begin(), levels.end()};
}

}  // namespace tilewright::detail
