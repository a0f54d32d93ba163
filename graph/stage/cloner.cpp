#include "graph/stage/cloner.hpp"

#include <algorithm>

#include "graph/base/interrupt.hpp"

namespace tilewright::detail {

std::vector<int> needed_values(const std::vector<Value>& values, std::vector<int> roots,
                               const std::function<bool(int)>& is_done) {
  // Inputs are earlier than their users, so taken latest first, a value's repeats come together.
  std::vector<int> needed;
  std::ranges::make_heap(roots);
  const std::function<void(int)> add = [&](int input) {
    roots.push_back(input);
    std::ranges::push_heap(roots);
  };
  for (int last = -1; !roots.empty();) {
    std::ranges::pop_heap(roots);
    const int value = roots.back();
    roots.pop_back();
    if (std::exchange(last, value) == value || (is_done && is_done(value))) continue;
    needed.push_back(value);
    for_each_input(values[value], add);
  }
  std::ranges::reverse(needed);
  return needed;
}

int Cloner::operator()(int value) {
  if (const auto found = moved_.find(value); found != moved_.end()) return found->second;
  check_interrupt();  // every pass over stages comes by here, so compiling can be stopped
  for (const int at :
       needed_values(from_, {value}, [&](int old) { return moved_.contains(old); })) {
    Value copy = from_[at];
    for (int& operand : copy.operands) operand = operand < 0 ? operand : moved_.at(operand);
    const bool has_effect = copy.op == Op::checked || copy.op == Op::iterate;
    const bool is_guarded = copy.op == Op::load || has_effect;
    if (is_guarded || !copy.access.index.empty() || !copy.access.guard.always())
      copy.access = moved(copy.access, is_guarded);
    if (has_effect) guard_check(at, copy.access.guard);
    const bool is_hooked = copy.op == Op::load && on_load && !copy.access.guard.never();
    moved_[at] = is_hooked ? on_load(std::move(copy)) : to_.add(std::move(copy));
  }
  return moved_.at(value);
}

Access Cloner::operator()(const Access& access) {
  for_each_input(access, [&](int data) { (*this)(data); });
  return moved(access, true);
}

Access Cloner::moved(const Access& access, bool guarded) const {
  Guard added = guard_;
  Access result = rewrite(access, [&](const Atom& leaf) {
    if (leaf.kind == Atom::Kind::data)
      return IndexExpr::data(moved_.at(leaf.id), leaf.bounds.max + 1);
    if (const auto found = within_.find(leaf.id); found != within_.end())
      added.require(found->second);
    return point_[leaf.id];
  });
  if (guarded) result.guard.require(added);
  return result;
}

// An index that is computed past the end of a loop raises no fault, and an iterate there takes no
// time.
void Cloner::guard_check(int checked, Guard& guard) const {
  if (within_.empty()) return;
  for (const int value : needed_values(from_, {checked})) {
    const Access& access = from_[value].access;
    for (const auto& [loop, condition] : within_) {
      if (uses_loop(access, loop)) guard.require(condition);
    }
  }
}

bool uses_loop(const Access& access, int loop) {
  const auto uses = [&](const IndexExpr& index) { return index.uses_loop(loop); };
  return std::ranges::any_of(access.index, uses) ||
         std::ranges::any_of(access.guard.conditions(), uses);
}

}  // namespace tilewright::detail
