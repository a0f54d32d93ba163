// Griewank and Walther's binomial schedule. With s checkpoints, and no pass run more than r times,
// β(s, r) = (s + r)! / (s! r!) passes can be reversed. The program works the schedule out as it
// runs, so its size does not depend on the number of passes.
#include "autodiff/revolve.hpp"

#include <algorithm>
#include <limits>

namespace tilewright::detail {
namespace {

// How far to go before the next checkpoint, with s of them for `length` >= 2 passes. Of the choices
// that run the fewest passes, this one stores the fewest checkpoints.
Tensor next_stride(const Tensor& length, const Tensor& s) {
  const Tensors reach = iterate(
      {cast(0, i64), cast(1, i64)}, [&](const Tensors& now) { return now[1] < length; },
      [&](const Tensors& now) {
        return Tensors{now[0] + 1, now[1] * (s + now[0] + 1) / (now[0] + 1)};
      },
      std::numeric_limits<Index>::max());
  const Tensor &r = reach[0], &beta = reach[1];
  const auto beta_less = [&](int fewer_checkpoints, int fewer_runs) {
    Tensor value = beta;
    for (int less = 0; less < fewer_runs; ++less) value = value * (r - less) / (s + r - less);
    for (int less = 0; less < fewer_checkpoints; ++less)
      value = value * (s - less) / (s + r - fewer_runs - less);
    return value;
  };
  const Tensor stride = where(length <= beta_less(0, 1) + beta_less(2, 1), beta_less(0, 2),
                              where(length >= beta - beta_less(3, 0), beta_less(0, 1),
                                    length - beta_less(1, 1) - beta_less(2, 1)));
  return minimum(maximum(where(s > 1, stride, length), 1), length - 1);
}

// Whether two kernels that compute it might round differently.
bool may_round_either_way(const Program& pass) {
  return std::ranges::any_of(
      in_order(roots_of({.programs = {{"", Internals::node(pass)}}})), [](const NodePtr& node) {
        if (kind_of(node->dtype) < Kind::real) return false;
        if (const auto* function = node->as<Elementwise>())
          return class_of(function->op) == OpClass::function && function->op != Op::sqrt &&
                 node->size() > 1;
        return node->as<Reduce>() || node->as<Prefix>() || node->as<Fourier>();
      });
}

class Revolver {
 public:
  Revolver(const LoopToReverse& loop, Index slots, const NewVariable& variable)
      : loop_(loop),
        slots_(slots),
        // A state must not depend on which kernels reached it, as the checkpoints decide that.
        has_one_kernel_(may_round_either_way(loop.replay)),
        now_(variable(i64, {})),
        end_(variable(i64, {})),
        top_(variable(i64, {})),
        left_(variable(i64, {})),
        places_(variable(i64, {slots})) {
    for (const NodePtr& field : loop.state) {
      if (is_taped() && !loop.read_back.contains(field)) continue;
      if (is_worth_swapping(field)) {
        Tensors& copies = apart_.emplace_back(tensor_of(field), Tensors()).second;
        while (std::ssize(copies) < slots) copies.push_back(variable(field->dtype, field->shape));
        continue;
      }
      Shape shape = field->shape;
      shape.insert(shape.begin(), slots);
      const Tensor copies = variable(field->dtype, shape);
      Copying& part = loop.read_back.contains(field) ? read_back_ : rest_;
      part.store = {part.store, assign(copies, scatter(copies, top_, tensor_of(field)))};
      part.restore = {part.restore, assign(tensor_of(field), take(copies, top_))};
    }
  }

  // A tape holds the states of the way there, and not those of the one kernel.
  [[nodiscard]] bool is_taped() const {
    return !loop_.condition && loop_.times <= slots_ && !has_one_kernel_;
  }

  [[nodiscard]] Reversal taped() const {
    const Program count = assign(top_, top_ + 1);
    const Program back =
        repeat(loop_.times, {assign(top_, top_ - 1), read_back_.restore, loop_.pass_back});
    const Program recorded = loop_.starts_after ? Program{loop_.pass, read_back_.store}
                                                : Program{read_back_.store, loop_.pass};
    return {{assign(top_, 0), repeat(loop_.times, {recorded, count})}, back};
  }

  [[nodiscard]] Reversal binomial() const {
    // The states from this one on are visited, one for each pass.
    const Index first = loop_.starts_after ? 1 : 0;
    const Program start{assign({{now_, 0}, {top_, 0}, {end_, loop_.times + first}, {places_, 0}}),
                        read_back_.store, move(Move::store, 0, 1), rest_.store};
    // The state after the last pass is visited first, for what follows the loop.
    const Program with_checkpoints{assign(end_, loop_.times + 1), advance(loop_.pass),
                                   assign(end_, loop_.times + first)};
    const Program there = loop_.condition   ? while_loop(tensor_of(loop_.condition),
                                                         {loop_.pass, assign(end_, end_ + 1)})
                          : has_one_kernel_ ? repeat(loop_.times, loop_.pass)
                                            : with_checkpoints;
    const Tensor place = take(places_, top_);
    const Program step{
        read_back_.restore, assign(now_, place),
        if_else(now_ < end_ - 1,
                {move(Move::restore, 0, slots_), rest_.restore, advance(loop_.replay)},
                move(Move::swap, 0, slots_)),
        loop_.pass_back,
        assign({{top_, top_ - cast(equal(place, end_ - 1) & (top_ > 0), i64)}, {end_, end_ - 1}})};
    return {{start, there},
            loop_.condition ? while_loop(end_ > first, step) : repeat(loop_.times, step)};
  }

 private:
  // Most checkpoints are read once. If each is a variable, that takes a swap of buffers and no
  // copy, but the program needs a branch for each. Only a `repeat` knows its slot without asking
  // the device.
  [[nodiscard]] bool is_worth_swapping(const NodePtr& field) const {
    constexpr Index fewest_elements = 1 << 20, most_slots = 64;
    return !is_taped() && !loop_.condition && loop_.read_back.contains(field) &&
           field->size() >= fewest_elements && slots_ <= most_slots;
  }

  enum class Move { store, restore, swap };

  // Between those fields and the last checkpoint, whose slot is in [begin, end).
  [[nodiscard]] Program move(Move how, Index begin, Index end) const {
    if (apart_.empty()) return {};
    if (const Index middle = (begin + end) / 2; middle > begin)
      return if_else(top_ < middle, move(how, begin, middle), move(how, middle, end));
    std::vector<std::pair<Tensor, Tensor>> pairs;
    for (const auto& [field, copies] : apart_) {
      if (how != Move::restore) pairs.emplace_back(copies[begin], field);
      if (how != Move::store) pairs.emplace_back(field, copies[begin]);
    }
    return assign(pairs);
  }

  // Goes to the last state that is still to be visited, and leaves checkpoints for the others.
  [[nodiscard]] Program advance(const Program& pass) const {
    const Program aim = assign(left_, next_stride(end_ - now_, slots_ - top_));
    const auto passes = [&](Index together) {
      return Program{repeat(together, pass), assign(left_, left_ - together)};
    };
    // Passes in a repeat can be blocked in time.
    const Program some =
        has_one_kernel_
            ? if_else(left_ > 0, passes(1))
            : if_else(left_ >= 12, passes(12),
                      if_else(left_ >= 4, passes(4), if_else(left_ >= 2, passes(2), passes(1))));
    // Only a checkpoint that will be replayed from needs the whole state.
    const Program checkpoint{assign(top_, top_ + 1),
                             assign(places_, scatter(places_, top_, now_)),
                             read_back_.store,
                             move(Move::store, 0, slots_),
                             aim,
                             if_else(left_ > 1, rest_.store)};
    return {aim,
            while_loop(now_ < end_ - 1, {assign(now_, now_ + left_), while_loop(left_ > 0, some),
                                         if_else(now_ < end_ - 1, checkpoint)})};
  }

  struct Copying {
    Program store, restore;
  };

  const LoopToReverse& loop_;
  Index slots_;
  bool has_one_kernel_;
  Tensor now_, end_;          // passes that the state has had, and that are still to be reversed
  Tensor top_, left_;         // the last checkpoint's slot, and the passes to the next
  Tensor places_;             // [slot]: the passes that its state has had
  Copying read_back_, rest_;  // of the state
  std::vector<std::pair<Tensor, Tensors>> apart_;  // the fields that are swapped, and their slots
};

}  // namespace

Reversal revolve(const LoopToReverse& loop, Index checkpoints, const NewVariable& variable) {
  if (!loop.condition && loop.state.empty())
    return {repeat(loop.times, loop.pass), repeat(loop.times, loop.pass_back)};
  const Revolver revolver(loop, loop.condition ? checkpoints : std::min(checkpoints, loop.times),
                          variable);
  return revolver.is_taped() ? revolver.taped() : revolver.binomial();
}

}  // namespace tilewright::detail
