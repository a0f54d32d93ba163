#include "codegen/nest/wrap_loads.hpp"

#include <algorithm>
#include <map>

#include "graph/stage/cloner.hpp"

namespace tilewright::detail {
namespace {

// Merges the two sides of one choice.
class WrapMerger {
 public:
  WrapMerger(Body& body, IndexExpr test, const Shape& loops, const std::vector<Buffer>& arrays)
      : body_(body), test_(std::move(test)), loops_(Box::whole(loops)), arrays_(arrays) {}

  // A value that is `yes` where the test holds, and `no` elsewhere.
  std::optional<int> merged(int yes, int no) {
    if (yes == no) return yes;
    if (const auto known = known_.find({yes, no}); known != known_.end()) return known->second;
    Value both = body_[yes];
    const Value other = body_[no];
    if (both.op != other.op || both.type != other.type || both.part != other.part)
      return std::nullopt;
    if (both.op == Op::load) {
      std::optional<Access> access = wrapped(both.access, other.access);
      if (!access) return std::nullopt;
      both.access = *std::move(access);
    } else if (class_of(both.op) == OpClass::internal) {
      return std::nullopt;
    }
    for (std::size_t at = 0; at < both.operands.size(); ++at) {
      const std::optional<int> operand = merged(both.operands[at], other.operands[at]);
      if (!operand) return std::nullopt;
      both.operands[at] = *operand;
    }
    return known_[{yes, no}] = body_.add(std::move(both));
  }

 private:
  [[nodiscard]] std::optional<Access> wrapped(const Access& yes, const Access& no) const {
    if (yes.buffer != no.buffer) return std::nullopt;
    Access both{yes.buffer, yes.index, {}};
    for (const IndexExpr& condition : yes.guard.conditions()) {
      if (std::ranges::count(no.guard.conditions(), condition) > 0) both.guard.require(condition);
    }
    Guard if_yes = both.guard, if_no = both.guard;
    if_yes.require(test_);
    if_no.require(IndexExpr(-1) - test_);
    if (!if_yes.implies(yes.guard) || !if_no.implies(no.guard)) return std::nullopt;
    for (std::size_t axis = 0; axis < both.index.size(); ++axis) {
      const IndexExpr &a = yes.index[axis], &b = no.index[axis];
      if (a == b) continue;
      const Index extent = arrays_[both.buffer].shape[axis];
      const Bounds apart = (a.is_constant() ? if_yes : if_no).bounds(a - b, loops_);
      if (apart.min != apart.max || apart.min % extent != 0) return std::nullopt;
      both.index[axis] = (a.is_constant() ? b : a) % extent;
    }
    return both;
  }

  Body& body_;
  IndexExpr test_;
  Box loops_;
  const std::vector<Buffer>& arrays_;
  std::map<std::pair<int, int>, int> known_;
};

}  // namespace

Stage with_wrapped_loads(Stage stage, const std::vector<Buffer>& arrays) {
  Body body;
  Cloner move(stage.body, body, loop_indices(stage.extents));
  for (int at = 0; at < std::ssize(stage.body); ++at) {
    if (stage.body[at].op != Op::select) continue;
    const auto [condition, yes, no] = stage.body[at].operands;
    const Value& test = stage.body[condition];
    if (test.op != Op::holds || test.access.guard.conditions().size() != 1) continue;
    const int if_yes = move(yes), if_no = move(no);
    WrapMerger merger(body, test.access.guard.conditions()[0], stage.extents, arrays);
    if (const std::optional<int> one = merger.merged(if_yes, if_no)) move.pin(at, *one);
  }
  for (int& result : stage.results) result = move(result);
  stage.body = body.values();
  drop_unused_values(stage);
  return stage;
}

}  // namespace tilewright::detail
