#include "graph/lower/materialise.hpp"

#include <algorithm>
#include <map>
#include <set>

namespace tilewright::detail {
namespace {

constexpr int max_formula_depth = 200;  // a stage is built by recursion

bool is_single_view(const Node& node) {
  return node.as<Restride>() || node.as<Reshape>() || node.as<Annotation>();
}

// What inlining a formula brings into a stage.
struct InlinedSize {
  int depth = 0;
  double values = 0;  // an input with n users adds 1/n of its own
  double cost = 0;
  std::set<int> buffers;
};

// One way in which a stage indexes a formula.
struct FormulaUse {
  int stage;
  double points;
  bool in_sum;
};

class Materialiser {
 public:
  Materialiser(Formulas& formulas, const TargetCosts& costs)
      : formulas_(formulas), costs_(costs), inlined_(formulas.size()), uses_(formulas.size()) {}

  void decide(const std::vector<int>& roots) {
    roots_ = {roots.begin(), roots.end()};
    for (const int root : roots) {
      uses_[root].emplace(next_use_, FormulaUse{next_use_, size_of(root), false});
      ++next_use_;
    }
    const int count = static_cast<int>(formulas_.size());
    for (int at = 0; at < count; ++at) {
      if (formulas_[at].users > 0) store_to_fit_limits(at);
    }
    for (int at = count; at-- > 0;) {
      Formula& formula = formulas_[at];
      if (formula.users == 0) continue;
      if (!formula.is_stored()) formula.stored = reason_by_cost(at);
      pass_uses_down(at);
    }
  }

 private:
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
    inlined.cost = std::min(inlined.cost, costs_.max_values);
    return inlined;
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
    const bool is_deep = inlined.depth > max_formula_depth && !node.as<Restride>();
    formula.stored = is_wide                                         ? Stored::too_wide
                     : node.as<Reduce>() && !is_unrolled(at)         ? Stored::reduction
                     : node.as<Scatter>()                            ? Stored::scatter
                     : node.as<Iterate>() || line_axis_of(node) >= 0 ? Stored::loop
                     : is_deep                                       ? Stored::too_deep
                                                                     : Stored::no;
    while (!is_wide &&
           (inlined.buffers.size() > costs_.max_buffers || inlined.values > costs_.max_values)) {
      const bool by_buffers = inlined.buffers.size() > costs_.max_buffers;
      const int heaviest = std::ranges::max(formula.inputs, {}, [&](int input) {
        const InlinedSize part = as_input(input);
        return by_buffers ? static_cast<double>(part.buffers.size()) : part.values;
      });
      formulas_[heaviest].stored = Stored::too_large;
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

  [[nodiscard]] Stored reason_by_cost(int at) const {
    const Node& node = *formulas_[at].node;
    const InlinedSize& inlined = inlined_[at];
    if (node.inputs.empty() || is_single_view(node) || node.size() == 0) return Stored::no;
    if (uses_[at].size() > costs_.max_uses && inlined.values > 2) return Stored::many_uses;
    if (!node.as<Elementwise>() || inlined.cost <= costs_.negligible) return Stored::no;

    double evaluations = 0;
    std::set<int> stages;
    for (const auto& [number, use] : uses_[at]) {
      const double times = use.points / size_of(at);
      evaluations += use.in_sum ? std::min(times, costs_.operand_reuse) : times;
      stages.insert(use.stage);
    }
    if (evaluations <= (outgrows(at, inlined.buffers) ? costs_.few_evaluations : 1))
      return Stored::no;
    const auto readers = static_cast<double>(stages.size());
    const auto large_inputs = static_cast<double>(std::ranges::count_if(
        inlined.buffers, [&](int buffer) { return size_of(buffer) * 2 > size_of(at); }));
    const double again =
        (evaluations - 1) * inlined.cost + (readers - 1) * large_inputs * costs_.memory_access;
    return again > (1 + readers) * costs_.memory_access ? Stored::costly : Stored::no;
  }

  void pass_uses_down(int at) {
    const Formula& formula = formulas_[at];
    const Node& node = *formula.node;
    std::map<int, FormulaUse> uses = std::move(uses_[at]);
    if (formula.is_stored()) {
      const double points = node.as<Reduce>() ? size_of(formula.inputs[0]) : size_of(at);
      uses = {{next_use_, {next_use_, points, node.as<Reduce>() != nullptr}}};
      ++next_use_;
    }
    for (const int input : formula.inputs) {
      for (auto [number, use] : uses) {
        if (node.as<Concat>()) use.points *= size_of(input) / std::max(size_of(at), 1.0);
        if (node.as<Reduce>() && !formula.is_stored()) use.points *= terms_of(at);
        uses_[input].emplace(node.as<Elementwise>() ? number : next_use_++, use);
      }
    }
  }

  Formulas& formulas_;
  const TargetCosts& costs_;
  std::set<int> roots_;
  std::vector<InlinedSize> inlined_;
  std::vector<std::map<int, FormulaUse>> uses_;
  int next_use_ = 0;
};

}  // namespace

void materialise(FormulaProgram& program, const TargetCosts& costs) {
  for (FormulaGroup& group : program.groups) {
    Materialiser(group.formulas, costs).decide(assigned_values(group));
  }
}

}  // namespace tilewright::detail
