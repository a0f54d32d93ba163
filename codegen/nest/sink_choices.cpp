#include "codegen/nest/sink_choices.hpp"

#include <map>

#include "graph/stage/cloner.hpp"

namespace tilewright::detail {
namespace {

class ChoiceSinker {
 public:
  ChoiceSinker(Body& body, int test) : body_(body), test_(test) {}

  int chosen(int yes, int no) {
    if (yes == no) return yes;
    if (const auto known = known_.find({yes, no}); known != known_.end()) return known->second;
    if (!are_alike(body_[yes], body_[no])) return body_.select(test_, yes, no);
    Value both = body_[yes];
    const auto others = body_[no].operands;
    for (std::size_t at = 0; at < others.size(); ++at)
      both.operands[at] = chosen(both.operands[at], others[at]);
    return known_[{yes, no}] = body_.add(std::move(both));
  }

 private:
  [[nodiscard]] bool are_alike(const Value& a, const Value& b) const {
    if (a.op != b.op || a.type != b.type || a.operands[0] < 0 || a.op == Op::checked) return false;
    for (std::size_t at = 0; at < a.operands.size(); ++at) {
      if (a.operands[at] < 0) break;
      const Value &mine = body_[a.operands[at]], &other = body_[b.operands[at]];
      if (mine.type != other.type || mine.op == Op::holds || other.op == Op::holds) return false;
      // An op may have a form of its own for a number, as `pow` has.
      if (&mine != &other && (mine.op == Op::literal || other.op == Op::literal)) return false;
    }
    return true;
  }

  Body& body_;
  int test_;
  std::map<std::pair<int, int>, int> known_;
};

}  // namespace

Stage with_choices_sunk(Stage stage) {
  Body body;
  Cloner move(stage.body, body, loop_indices(stage.extents));
  for (int at = 0; at < std::ssize(stage.body); ++at) {
    const auto [test, yes, no] = stage.body[at].operands;
    if (stage.body[at].op != Op::select || stage.body[test].op != Op::holds) {
      move(at);
      continue;
    }
    move.pin(at, ChoiceSinker(body, move(test)).chosen(move(yes), move(no)));
  }
  for (int& result : stage.results) result = move(result);
  stage.store = move(stage.store);
  stage.body = body.values();
  drop_unused_values(stage);
  return stage;
}

}  // namespace tilewright::detail
