#include "graph/lower/materialise.hpp"

#include <algorithm>
#include <map>
#include <ranges>
#include <set>
#include <utility>

#include "graph/lower/scopes.hpp"

namespace tilewright::detail {
namespace {

constexpr int max_formula_depth = 200;  // a stage is built by recursion

// How many times a broadcast repeats each element in a row. A tile computes it once for them all.
double repeats_in_a_row(const Node& node) {
  const auto* view = node.as<Restride>();
  constexpr Index usual_run = 32;
  Index repeats = 1;
  for (std::size_t axis = node.shape.size(); view && axis-- > 0;) {
    if (std::ranges::any_of(view->matrix, [&](const Shape& row) { return row[axis] != 0; })) break;
    repeats *= node.shape[axis];
  }
  return static_cast<double>(std::clamp<Index>(repeats, 1, usual_run));
}

// What inlining a formula brings into a stage.
struct InlinedSize {
  int depth = 0;
  double values = 0;  // an input with n users adds 1/n of its own
  double cost = 0;
  std::set<int> buffers;
  bool is_inflated = false;  // by a broadcast or a widening cast, so its inputs take less memory
};

// One way in which a stage indexes a formula.
struct FormulaUse {
  int stage;
  double points;
  bool in_sum;
  bool is_factor = false;     // of a contraction, which every tile that needs it must compute
  bool is_scattered = false;  // one point at a time, so a stack computes all its layers at each
};

class Materialiser {
 public:
  Materialiser(Formulas& formulas, const TargetCosts& costs)
      : formulas_(formulas),
        costs_(costs),
        inlined_(formulas.size()),
        uses_(formulas.size()),
        users_(formulas.size()) {
    for (int at = 0; at < std::ssize(formulas); ++at) {
      for (const int input : formulas[at].inputs) users_[input].push_back(at);
    }
  }

  // Limits are found from the inputs up, and costs from the results down, each given the other. In
  // one round, a chain of layers seems endless and a limit cuts it anywhere; and a formula seems
  // costly by parts that are stored anyway. Further rounds see where the costs have cut it.
  void decide(const std::vector<int>& roots) {
    roots_ = {roots.begin(), roots.end()};
    for (Formula& formula : formulas_) formula.stored = Stored::no;
    if (costs_.tiles) store_placed(formulas_);
    keep_within_limits();
    const bool is_deep = std::ranges::count(formulas_, Stored::too_deep, &Formula::stored) > 0;
    const bool has_chains = std::ranges::count(formulas_, Stored::costly, &Formula::stored) > 1;
    weigh_costs(roots);
    if (!costs_.tiles && !is_deep && !has_chains) return;
    constexpr int more_rounds = 2;
    for (int round = 0; round < more_rounds; ++round) {
      keep_within_limits();
      weigh_costs(roots);
    }
    keep_within_limits();
  }

 private:
  static bool is_by_cost(Stored why) { return why == Stored::costly || why == Stored::many_uses; }

  void keep_within_limits() {
    for (int at = 0; at < std::ssize(formulas_); ++at) {
      if (formulas_[at].users == 0) continue;
      const Stored before = formulas_[at].stored;
      store_to_fit_limits(at);
      const bool stays = before == Stored::placed || is_by_cost(before);
      if (stays && (!formulas_[at].is_stored() || formulas_[at].stored == Stored::too_deep))
        formulas_[at].stored = before;
    }
  }

  void weigh_costs(const std::vector<int>& roots) {
    for (const int root : roots) {
      uses_[root].emplace(next_use_, FormulaUse{next_use_, size_of(root), false});
      ++next_use_;
    }
    for (int at = static_cast<int>(formulas_.size()); at-- > 0;) {
      Formula& formula = formulas_[at];
      if (formula.users == 0) continue;
      if (!formula.is_stored() || is_by_cost(formula.stored)) formula.stored = reason_by_cost(at);
      pass_uses_down(at);
    }
  }

  [[nodiscard]] double element_bytes(int formula) const {
    return static_cast<double>(detail::size_of(formulas_[formula].node->dtype));
  }

  [[nodiscard]] double size_of(int formula) const {
    return static_cast<double>(formulas_[formula].node->size());
  }

  [[nodiscard]] InlinedSize as_input(int at) const {
    if (formulas_[at].is_stored() || formulas_[at].node->is_storage()) return {0, 1, 1, {at}};
    return inlined_[at];
  }

  [[nodiscard]] InlinedSize measure(int at) const {
    const Formula& formula = formulas_[at];
    const Node& node = *formula.node;
    InlinedSize inlined{.values = 1};
    for (const int input : formula.inputs) {
      const InlinedSize part = as_input(input);
      inlined.depth = std::max(inlined.depth, part.depth);
      inlined.values += part.values / formulas_[input].users;
      inlined.cost =
          node.as<Concat>() ? std::max(inlined.cost, part.cost) : inlined.cost + part.cost;
      inlined.buffers.insert(part.buffers.begin(), part.buffers.end());
    }
    // Indices grow with each reshape, and guards with each concat.
    inlined.depth += node.as<Reshape>() ? max_formula_depth / 4 : node.as<Concat>() ? 8 : 1;
    if (const auto* elementwise = node.as<Elementwise>())
      inlined.cost += costs_.ops.of(elementwise->op);
    if (costs_.tiles) inlined.cost /= repeats_in_a_row(node);
    inlined.cost = std::min(inlined.cost, costs_.max_values);
    const auto is_inflated = [&](int input) {
      return as_input(input).is_inflated || formulas_[input].node->as<Literal>();
    };
    inlined.is_inflated =
        is_widening(node) || (node.as<Restride>() && size_of(at) > size_of(formula.inputs[0])) ||
        (!formula.inputs.empty() && (is_reindexing(node) || node.as<Concat>() || is_product(at)) &&
         std::ranges::all_of(formula.inputs, is_inflated));
    return inlined;
  }

  [[nodiscard]] bool is_product(int at) const {
    const auto* each = formulas_[at].node->as<Elementwise>();
    return each && each->op == Op::multiply &&
           std::ranges::all_of(formulas_[at].inputs,
                               [&](int input) { return is_reindexing(*formulas_[input].node); });
  }

  [[nodiscard]] int heaviest_input(int at, const auto& weight) const {
    return std::ranges::max(formulas_[at].inputs, {},
                            [&](int input) { return weight(as_input(input)); });
  }

  // Stores the formula, or in place of an inflated one the part that makes it heavy.
  void cut(int at, Stored why, const auto& weight) {
    std::vector<int> path = {at};
    while (inlined_[path.back()].is_inflated) {
      const int below = heaviest_input(path.back(), weight);
      if (formulas_[below].is_stored() || formulas_[below].inputs.empty()) break;
      path.push_back(below);
    }
    if (weight(inlined_[path.back()]) * 3 < weight(inlined_[at])) path.resize(1);
    formulas_[path.back()].stored = why;
    for (const int above : path | std::views::reverse | std::views::drop(1))
      inlined_[above] = measure(above);
  }

  [[nodiscard]] bool is_large_lookup(int at) const {
    if (!costs_.tiles || !formulas_[at].node->as<Take>()) return false;
    const int table = formulas_[at].inputs[0];
    return size_of(table) * element_bytes(table) > costs_.tiles->table_bytes;
  }

  [[nodiscard]] double terms_of(int reduction) const {
    return size_of(formulas_[reduction].inputs[0]) / size_of(reduction);
  }

  // A formula over all pairs, such as their distances, is far larger than anything that it reads.
  // It is worth a few evaluations to keep it out of memory.
  [[nodiscard]] bool outgrows(int at, const std::set<int>& buffers) const {
    return !buffers.empty() && std::ranges::all_of(buffers, [&](int buffer) {
      return size_of(buffer) * 16 < size_of(at);
    });
  }

  [[nodiscard]] bool is_unrolled(int at) const {
    if (!formulas_[at].node->as<Reduce>() || size_of(at) == 0 || roots_.contains(at)) return false;
    const InlinedSize input = as_input(formulas_[at].inputs[0]);
    return terms_of(at) >= 1 && terms_of(at) <= costs_.few_evaluations &&
           input.values * terms_of(at) <= costs_.max_values / 4 && outgrows(at, input.buffers);
  }

  void store_to_fit_limits(int at) {
    Formula& formula = formulas_[at];
    const Node& node = *formula.node;
    const auto* concat = node.as<Concat>();
    InlinedSize& inlined = inlined_[at] = measure(at);
    // A stored concat takes one stage per input, so its inputs' weights do not add up.
    const bool is_wide = concat && (formula.inputs.size() > costs_.max_uses ||
                                    inlined.buffers.size() > costs_.max_buffers ||
                                    inlined.values > costs_.max_values);
    if (is_unrolled(at)) {
      inlined.values *= terms_of(at);
      inlined.cost *= terms_of(at);
    }
    formula.stored = is_wide                                         ? Stored::too_wide
                     : node.as<Reduce>() && !is_unrolled(at)         ? Stored::reduction
                     : node.as<Scatter>()                            ? Stored::scatter
                     : node.as<Iterate>() || line_axis_of(node) >= 0 ? Stored::loop
                     : is_large_lookup(at)                           ? Stored::lookup
                                                                     : Stored::no;
    if (!formula.is_stored() && inlined.depth > max_formula_depth && !node.as<Restride>())
      cut(at, Stored::too_deep, [](const InlinedSize& part) { return part.depth; });
    while (!is_wide &&
           (inlined.buffers.size() > costs_.max_buffers || inlined.values > costs_.max_values)) {
      const bool by_buffers = inlined.buffers.size() > costs_.max_buffers;
      const auto weight = [&](const InlinedSize& part) {
        return by_buffers ? static_cast<double>(part.buffers.size()) : part.values;
      };
      cut(heaviest_input(at, weight), Stored::too_large, weight);
      inlined = measure(at);
    }

    const bool is_stack = concat && formula.starts.back() == std::ssize(formula.inputs);
    formula.stacked_axis = is_stack ? concat->axis : -1;
    for (const int input : formula.inputs) {
      if (node.as<Elementwise>() && !formulas_[input].is_stored()) {
        formula.stacked_axis = std::max(formula.stacked_axis, formulas_[input].stacked_axis);
      }
    }
  }

  // The borders of a pad on several axes are many uses of few points, which guards mostly rule out.
  [[nodiscard]] bool has_many_uses(int at) const {
    constexpr std::size_t borders_to_a_use = 8;
    const std::size_t uses = uses_[at].size();
    if (uses <= costs_.max_uses) return false;
    if (costs_.tiles || !formulas_[at].node->as<Concat>()) return true;
    return uses > borders_to_a_use * costs_.max_uses || inlined_[at].cost > costs_.negligible ||
           std::cmp_greater(std::ranges::count_if(uses_[at],
                                                  [&](const auto& entry) {
                                                    return entry.second.points * 4 > size_of(at);
                                                  }),
                            costs_.max_uses);
  }

  [[nodiscard]] bool is_costly_to_scatter(int at) const {
    if (costs_.tiles || !formulas_[at].node->as<Concat>() ||
        std::ranges::none_of(uses_[at],
                             [](const auto& entry) { return entry.second.is_scattered; }))
      return false;
    double all_layers = 0;
    for (const int input : formulas_[at].inputs) all_layers += as_input(input).cost;
    return all_layers - inlined_[at].cost > 2 * costs_.negligible;
  }

  [[nodiscard]] Stored reason_by_cost(int at) const {
    const Node& node = *formulas_[at].node;
    const InlinedSize& inlined = inlined_[at];
    if (node.inputs.empty() || is_reindexing(node) || node.size() == 0) return Stored::no;
    if (has_many_uses(at) && inlined.values > 2) return Stored::many_uses;
    if (is_costly_to_scatter(at)) return Stored::costly;
    if (!node.as<Elementwise>() || is_widening(node)) return Stored::no;
    if (costs_.tiles && (widens_a_product(at) || ends_an_epilogue(at))) return Stored::costly;
    if (!costs_.tiles && is_reused_factor(at) && finishes_a_product(at)) return Stored::costly;
    if (inlined.cost <= costs_.negligible) return Stored::no;

    double evaluations = 0, fetches = 0;
    std::set<int> stages;
    for (const auto& [number, use] : uses_[at]) {
      const double times = use.points / size_of(at);
      evaluations += use.in_sum ? std::min(times, costs_.operand_reuse) : times;
      if (use.is_factor) fetches += std::min(times, costs_.operand_reuse);
      stages.insert(use.stage);
    }
    if (evaluations <= (outgrows(at, inlined.buffers) ? costs_.few_evaluations : 1))
      return Stored::no;
    const auto readers = static_cast<double>(stages.size());
    double large_inputs = 0, extra_bytes = -element_bytes(at);
    for (const int buffer : inlined.buffers) {
      if (size_of(buffer) * 2 <= size_of(at)) continue;
      large_inputs += 1;
      extra_bytes += element_bytes(buffer);
    }
    double again =
        (evaluations - 1) * inlined.cost + (readers - 1) * large_inputs * costs_.memory_access;
    double storing = (1 + readers) * costs_.memory_access;
    if (const auto& tiles = costs_.tiles) {
      constexpr double fewest_on_a_tile = 32;
      again += fetches * extra_bytes * tiles->fetched_byte;
      storing += tiles->stage_start / std::max(size_of(at) / tiles->count, fewest_on_a_tile);
    }
    return again > storing ? Stored::costly : Stored::no;
  }

  // The large results of products, wider than the formula, that a stage for it would read.
  [[nodiscard]] Index wide_sums_in(int at) const {
    return std::ranges::count_if(inlined_[at].buffers, [&](int buffer) {
      return formulas_[buffer].node->as<Reduce>() && is_product(formulas_[buffer].inputs[0]) &&
             size_of(buffer) == size_of(at) && element_bytes(buffer) > element_bytes(at);
    });
  }

  // Whether it is the last formula that could run in one stream with a large product: its user
  // reads it at several indices, as pooling does, or needs another product too.
  [[nodiscard]] bool ends_an_epilogue(int at) const {
    constexpr double large_on_a_tile = 8192;
    if (!costs_.tiles->streams || size_of(at) < large_on_a_tile * costs_.tiles->count ||
        wide_sums_in(at) != 1)
      return false;
    if (static_cast<double>(uses_[at].size()) > costs_.few_evaluations) return true;
    return std::ranges::any_of(users_[at], [&](int user) {
      const std::vector<int>& inputs = formulas_[user].inputs;
      return std::ranges::any_of(inputs, [&](int other) {
        const bool is_later = other > at && formulas_[other].node->as<Elementwise>();
        return is_later && wide_sums_in(other) > 0 &&
               !std::ranges::includes(inlined_[other].buffers, inlined_[at].buffers);
      });
    });
  }

  [[nodiscard]] bool is_reused_factor(int at) const {
    return std::ranges::any_of(uses_[at], [&](const auto& entry) {
      return entry.second.is_factor && entry.second.points > costs_.few_evaluations * size_of(at);
    });
  }

  // Whether a product's kernel can store it in place of its own sums, as it can their bias,
  // activation and cast. The next product then copies plain, narrow tiles.
  [[nodiscard]] bool finishes_a_product(int at) const {
    const auto long_axes = [&](int formula) {
      Shape shape = formulas_[formula].node->shape;
      std::erase(shape, 1);
      return shape;
    };
    return std::ranges::any_of(formulas_[at].inputs, [&](int input) {
      const Formula& formula = formulas_[input];
      if (formula.users > 1 || long_axes(input) != long_axes(at)) return false;
      if (formula.node->as<Reduce>()) return is_product(formula.inputs[0]);
      return (formula.node->as<Elementwise>() || is_reindexing(*formula.node)) &&
             !formula.is_stored() && finishes_a_product(input);
    });
  }

  // A tile multiplies at the rate of the widest type that it loads.
  [[nodiscard]] bool widens_a_product(int at) const {
    const auto is_wider = [&](int buffer) { return element_bytes(buffer) > element_bytes(at); };
    return formulas_[at].node->dtype != boolean && !outgrows(at, inlined_[at].buffers) &&
           is_reused_factor(at) && std::ranges::any_of(inlined_[at].buffers, is_wider);
  }

  void pass_uses_down(int at) {
    const Formula& formula = formulas_[at];
    const Node& node = *formula.node;
    std::map<int, FormulaUse> uses = std::exchange(uses_[at], {});
    if (formula.is_stored()) {
      const double points = node.as<Reduce>() ? size_of(formula.inputs[0]) : size_of(at);
      const bool sums = node.as<Reduce>() != nullptr;
      uses = {{next_use_, {next_use_, points, sums, sums && is_product(formula.inputs[0])}}};
      ++next_use_;
    }
    for (const int input : formula.inputs) {
      for (auto [number, use] : uses) {
        if (node.as<Scatter>()) use.is_scattered = input != formula.inputs[0];
        if (node.as<Concat>()) use.points *= size_of(input) / std::max(size_of(at), 1.0);
        if (node.as<Reduce>() && !formula.is_stored()) use.points *= terms_of(at);
        if (costs_.tiles && !use.is_factor) use.points /= repeats_in_a_row(node);
        uses_[input].emplace(node.as<Elementwise>() ? number : next_use_++, use);
      }
    }
  }

  Formulas& formulas_;
  const TargetCosts& costs_;
  std::set<int> roots_;
  std::vector<InlinedSize> inlined_;
  std::vector<std::map<int, FormulaUse>> uses_;
  std::vector<std::vector<int>> users_;
  int next_use_ = 0;
};

}  // namespace

void materialise(FormulaProgram& program, const TargetCosts& costs) {
  for (FormulaGroup& group : program.groups) {
    Materialiser(group.formulas, costs).decide(assigned_values(group));
  }
}

}  // namespace tilewright::detail
