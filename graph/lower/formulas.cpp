#include "graph/lower/formulas.hpp"

#include <algorithm>
#include <unordered_set>

#include "graph/lower/scopes.hpp"
#include "graph/node/structure.hpp"

namespace tilewright::detail {

std::vector<NodePtr> FormulaNumbering::make_current(const NodePtr& root) {
  std::vector<NodePtr> added;
  const auto visit = [&](const NodePtr& node) -> Current& {
    const auto [entry, is_new] = current_.try_emplace(node.get(), Current{node});
    if (is_new) added.push_back(node);
    return entry->second;
  };
  visit(root);
  for (std::size_t next = 0; next < added.size();) {
    const Node* user = added[next++].get();
    for (const NodePtr& input : user->inputs) visit(input).users.push_back(user);
  }
  std::ranges::sort(added, {}, &Node::serial);
  return added;
}

void FormulaNumbering::outdate(const Node& variable) {
  ++versions_[&variable];
  for (std::vector<const Node*> pending = {&variable}; !pending.empty();) {
    const auto entry = current_.extract(pending.back());
    pending.pop_back();
    if (!entry) continue;
    pending.insert(pending.end(), entry.mapped().users.begin(), entry.mapped().users.end());
  }
}

int FormulaNumbering::add(const NodePtr& root) {
  for (const NodePtr& node : make_current(root)) {
    Formula formula{node, {}};
    for (const NodePtr& input : node->inputs) {
      formula.inputs.push_back(current_.at(input.get()).formula);
    }

    // An annotation has its input's number, so that it changes no stage. But a layout for a
    // variable asks for a copy.
    const auto* annotation = node->as<Annotation>();
    if (annotation && !(annotation->layout && formulas_[formula.inputs[0]].inputs.empty())) {
      annotate(formulas_[current_.at(node.get()).formula = formula.inputs[0]], *annotation);
      continue;
    }
    if (annotation) annotate(formula, *annotation);

    Shape key;
    describe(*node, key);
    key.insert(key.end(), formula.inputs.begin(), formula.inputs.end());
    if (node->is_storage()) key.push_back(versions_[node.get()]);

    const auto [entry, is_new] =
        by_structure_.try_emplace(std::move(key), static_cast<int>(formulas_.size()));
    current_.at(node.get()).formula = entry->second;
    if (!is_new) continue;
    if (const auto* concat = node->as<Concat>()) {
      formula.starts = {0};
      for (const NodePtr& input : node->inputs) {
        formula.starts.push_back(formula.starts.back() + input->shape[concat->axis]);
      }
    }
    formulas_.push_back(std::move(formula));
  }
  return current_.at(root.get()).formula;
}

void FormulaNumbering::note_assignment_to(int destination) {
  for (const int formula : needed_by(formulas_, destination)) {
    if (formulas_[formula].node->as<Variable>()) outdate(*formulas_[formula].node);
  }
}

bool is_reindexing(const Node& node) {
  return node.as<Restride>() || node.as<Reshape>() || node.as<Annotation>();
}

bool is_widening(const Node& node) {
  const auto* each = node.as<Elementwise>();
  return each && each->op == Op::cast && size_of(node.dtype) > size_of(node.inputs[0]->dtype);
}

std::vector<int> needed_by(const Formulas& formulas, int root) {
  std::vector<int> needed{root};
  std::unordered_set<int> seen{root};
  for (std::size_t next = 0; next < needed.size(); ++next) {
    const Formula& formula = formulas[needed[next]];
    if (formula.buffer >= 0) continue;
    for (const int input : formula.inputs) {
      if (seen.insert(input).second) needed.push_back(input);
    }
  }
  std::ranges::sort(needed);
  return needed;
}

}  // namespace tilewright::detail
