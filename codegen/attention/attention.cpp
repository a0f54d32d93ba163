#include "codegen/attention/attention.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>
#include <set>
#include <tuple>
#include <utility>
#include <vector>

#include "graph/stage/sum_of_products.hpp"

namespace tilewright::detail {
namespace {

// How a value changes from one key to the next.
struct Law {
  enum class Form {
    other,
    fixed,
    linear,       // rate * score + something fixed
    exponential,  // exp(rate * score) * gate * something fixed
  };
  Form form = Form::other;
  int at_peak = -1;  // the value for a key whose score is the peak, and whose gate is 1
  double rate = 0;
  int gate = -1;
  bool gate_selects = false;  // where it is 0, so is the value, even if the rest is NaN
};
using Form = Law::Form;

// What a value is computed from.
struct Sources {
  bool keys = false, dot = false, statistics = false;
};

class SoftmaxMatcher {
 public:
  explicit SoftmaxMatcher(Attention& attention)
      : found_(attention), body_(attention.nest.body), live_(attention.nest.live_values()) {}

  bool match() {
    if (!find_parts()) return false;
    const auto stand_in = [&](int slot) {
      return body_.add({.op = Op::hoisted, .type = found_.type(), .slot = slot});
    };
    found_.sums = {stand_in(0), stand_in(1), stand_in(2)};
    laws_.resize(sources_.size());
    for (const int at : live_) laws_[at] = law_of(at);
    for (Store& store : found_.nest.stores) {
      if (laws_[store.value].form != Form::fixed) return false;
      store.value = laws_[store.value].at_peak;
    }
    found_.is_masked = masked(found_.score);
    if (found_.gates_select) {
      require_closed(found_.total_gate);
      require_closed(found_.mix_gate);
    }
    if (skips_a_check()) found_.is_masked = -1;
    // Without a maximum of the user's own, a peak that is gated away could drown the other keys.
    return maximum_ >= 0 || (found_.total_gate < 0 && found_.mix_gate < 0);
  }

 private:
  Sources sources_of(const Value& value) const {
    Sources from{.keys = std::ranges::any_of(
                     found_.keys.loops, [&](int loop) { return uses_loop(value.access, loop); })};
    for_each_input(value, [&](int input) {
      from.keys |= sources_[input].keys;
      from.dot |= sources_[input].dot;
      from.statistics |= sources_[input].statistics;
    });
    if (value.op != Op::reduce) return from;
    return value.slot == dot_product ? Sources{true, true, from.statistics}
                                     : Sources{false, true, true};
  }

  bool find_parts() {
    sources_.resize(body_.size());
    int exponent = -1, total = -1, mix = -1;
    for (const int at : live_) {
      const Value& value = body_[at];
      bool is_indexed_by_scores = false;
      for_each_input(value.access, [&](int data) { is_indexed_by_scores |= sources_[data].dot; });
      if (is_indexed_by_scores) return false;
      sources_[at] = sources_of(value);
      if ((value.op == Op::exp || value.op == Op::exp2) && sources_[at].dot &&
          !sources_[at].statistics)
        exponent = value.operands[0];
      if (value.op != Op::reduce) continue;
      if (value.combiner != Op::add && value.combiner != Op::maximum) return false;
      int& part = value.slot == dot_product       ? found_.dot
                  : value.slot == mix_of_values   ? mix
                  : value.combiner == Op::maximum ? maximum_
                                                  : total;
      if (std::exchange(part, at) >= 0) return false;
    }
    found_.score = maximum_ >= 0 ? body_[maximum_].operands[0] : exponent;
    if (found_.dot < 0 || mix < 0 || found_.score < 0) return false;
    const DType type = found_.type();
    if (kind_of(type) != Kind::real || body_[found_.score].type != type ||
        sources_[found_.score].statistics || !sources_[found_.score].dot)
      return false;

    std::tie(found_.query, found_.key) = factors_of(found_.dot, &Sources::keys);
    std::tie(found_.value, found_.weight) = factors_of(mix, &Sources::dot);
    return !sources_[found_.query].keys && !sources_[found_.value].dot;
  }

  // The one without that source comes first.
  [[nodiscard]] std::pair<int, int> factors_of(int sum, bool Sources::* source) const {
    const auto [a, b, none] = body_[body_[sum].operands[0]].operands;
    return sources_[a].*source ? std::pair(b, a) : std::pair(a, b);
  }

  int real(double number) { return body_.literal(found_.type(), {.real = number}); }

  [[nodiscard]] bool is_number(int at, double number) const {
    return body_[at].op == Op::literal && body_[at].literal.real == number;
  }

  // The same operation, on the operands at the peak.
  int at_peak(int at) {
    Value value = body_[at];
    for (int& operand : value.operands) operand = operand < 0 ? operand : laws_[operand].at_peak;
    return body_.add(std::move(value));
  }

  Law law_of(int at) {
    const Value value = body_[at];
    if (at == found_.score) return {Form::linear, found_.sums.peak, 1};
    if (at == maximum_) return {Form::fixed, found_.sums.peak};
    if (value.op == Op::reduce && value.slot == statistic_of_keys)
      return sum_of(laws_[value.operands[0]], found_.sums.total, found_.total_gate);
    if (value.op == Op::reduce && value.slot == mix_of_values)
      return sum_of(laws_[found_.weight], found_.sums.mix, found_.mix_gate);
    if (sources_[at].keys) return value.operands[0] < 0 ? Law() : law_among_keys(at, value);
    const bool is_known = std::ranges::all_of(value.operands, [&](int operand) {
      return operand < 0 || laws_[operand].form == Form::fixed;
    });
    return is_known ? Law{Form::fixed, at_peak(at)} : Law();
  }

  Law sum_of(const Law& term, int sum, int& gate) {
    if (term.form != Form::exponential || term.rate <= 0) return {};
    if (std::exchange(has_rate_, true) && found_.rate != term.rate) return {};
    found_.rate = term.rate;
    gate = term.gate;
    int vanishes = body_.op(Op::equal, boolean, term.at_peak, real(0));
    if (term.gate_selects) {
      found_.gates_select = true;
      vanishes =
          body_.op(Op::bit_or, boolean, vanishes, body_.op(Op::equal, boolean, sum, real(0)));
    }
    const int scaled = body_.op(Op::multiply, found_.type(), sum, term.at_peak);
    return {Form::fixed, body_.select(vanishes, real(0), scaled)};
  }

  Law law_among_keys(int at, const Value& value) {
    auto [a, b, c] = value.operands;
    const auto is = [&](int operand, Form form) { return laws_[operand].form == form; };
    const auto varies = [&](int operand) {
      return is(operand, Form::linear) || is(operand, Form::exponential);
    };
    const auto like = [&](int operand, double factor = 1) {
      Law law = laws_[operand];
      law.at_peak = at_peak(at);
      law.rate *= factor;
      return law;
    };
    if ((value.op == Op::add || value.op == Op::multiply) && !varies(a)) std::swap(a, b);
    switch (value.op) {
      case Op::round_f16:
      case Op::round_bf16:
        return varies(a) ? laws_[a] : Law();
      case Op::negate:
        return is(a, Form::linear) ? like(a, -1) : Law();
      case Op::add:
      case Op::subtract:
        if (is(a, Form::fixed) && is(b, Form::linear)) return like(b, -1);
        return is(a, Form::linear) && is(b, Form::fixed) ? like(a) : Law();
      case Op::multiply:
      case Op::divide:
        if (is(a, Form::linear) && body_[b].op == Op::literal && std::isnormal(number(b)))
          return like(a, value.op == Op::divide ? 1 / number(b) : number(b));
        if (!is(a, Form::exponential)) return {};
        if (is(b, Form::fixed)) return like(a);
        return value.op == Op::multiply && !sources_[b].statistics ? gated(laws_[a], b) : Law();
      case Op::exp:
      case Op::exp2:
        if (!is(a, Form::linear)) return {};
        return {Form::exponential, at_peak(at),
                laws_[a].rate * (value.op == Op::exp2 ? std::numbers::ln2 : 1)};
      case Op::not_equal:  // a row's weights are NaN together
        return a == b && is(a, Form::exponential) ? Law{Form::fixed, at_peak(at)} : Law();
      case Op::select: {
        const int kept = is_number(c, 0) ? b : c;
        if (!is(kept, Form::exponential) || !is_number(b + c - kept, 0)) return {};
        if (is(a, Form::fixed)) return like(kept);
        if (sources_[a].statistics) return {};
        Law law =
            gated(laws_[kept], body_.select(a, real(kept == b ? 1 : 0), real(kept == b ? 0 : 1)));
        law.gate_selects = true;
        return law;
      }
      default:
        return {};
    }
  }

  [[nodiscard]] double number(int literal) const { return body_[literal].literal.real; }

  Law gated(Law law, int gate) {
    law.gate = law.gate < 0 ? gate : body_.op(Op::multiply, found_.type(), law.gate, gate);
    return law;
  }

  // An index that is out of range raises its fault under a mask too.
  [[nodiscard]] bool skips_a_check() const {
    if (found_.is_masked < 0) return false;
    const std::vector<int> tested = needed_values(body_.values(), {found_.is_masked});
    return std::ranges::any_of(live_, [&](int at) {
      return body_[at].op == Op::checked && !std::ranges::binary_search(tested, at);
    });
  }

  void require_closed(int gate) {
    int& is_masked = found_.is_masked;
    if (gate < 0 || is_masked < 0) return;
    is_masked = std::ranges::count(needed_values(body_.values(), {gate}), found_.dot) > 0
                    ? -1
                    : body_.op(Op::bit_and, boolean, is_masked,
                               body_.op(Op::equal, boolean, gate, real(0)));
  }

  // Whether the value is -inf whatever the dot product is; -1 for never.
  int masked(int at) {
    constexpr double lowest = -std::numeric_limits<double>::infinity();
    const Value value = body_[at];
    const auto [a, b, c] = value.operands;
    const auto truth = [&](int test) { return test < 0 ? body_.integer(boolean, 0) : test; };
    if (value.op == Op::literal) return is_number(at, lowest) ? body_.integer(boolean, 1) : -1;
    if (value.op == Op::select && !sources_[a].dot) {
      const int yes = masked(b), no = masked(c);
      return yes < 0 && no < 0 ? -1 : body_.select(a, truth(yes), truth(no));
    }
    if (!sources_[at].dot) return body_.op(Op::equal, boolean, at, real(lowest));
    if (value.op == Op::add && sources_[a].dot != sources_[b].dot) {
      const int first = masked(a), second = masked(b);
      return first < 0 || second < 0 ? std::max(first, second)
                                     : body_.op(Op::bit_or, boolean, first, second);
    }
    const bool scales = (value.op == Op::multiply || value.op == Op::divide) &&
                        body_[b].op == Op::literal && number(b) > 0;
    return scales || value.op == Op::round_f16 || value.op == Op::round_bf16 ? masked(a) : -1;
  }

  Attention& found_;
  Body& body_;
  std::vector<int> live_;
  std::vector<Sources> sources_;  // [value]
  std::vector<Law> laws_;         // [value]
  int maximum_ = -1;
  bool has_rate_ = false;
};

void append_loop(Axis& axis, const Nest& nest, int loop) {
  axis.loops.push_back(loop);
  axis.extents.push_back(nest.extents[loop]);
}

// Queries are the rows that share their keys and values, as the heads of one group do.
void sort_parallel_loops(Attention& found) {
  const Nest& nest = found.nest;
  const std::vector<LoopSet> used = loops_of_values(nest.body.values(), nest.extents.size());
  const auto any_uses = [&](std::initializer_list<int> values, int loop) {
    return std::ranges::any_of(values, [&](int value) { return value >= 0 && used[value][loop]; });
  };
  std::vector<int> queries;
  for (int loop = 0; loop < nest.loops(); ++loop) {
    if (nest.is_reduced[loop]) continue;
    if (!any_uses({found.score, found.total_gate, found.mix_gate}, loop)) {
      append_loop(found.columns, nest, loop);
    } else if (any_uses({found.key, found.value}, loop)) {
      append_loop(found.batch, nest, loop);
    } else {
      queries.push_back(loop);
    }
  }
  // Vectors lie along the last one.
  std::ranges::stable_sort(queries, {}, [&](int loop) { return nest.extents[loop]; });
  for (const int loop : queries) append_loop(found.queries, nest, loop);
}

}  // namespace

Indices Attention::point(const Position& position) const {
  Indices point(nest.extents.size());
  batch.place(position.batch, point);
  queries.place(position.query, point);
  columns.place(position.column, point);
  keys.place(position.key, point);
  depth.place(position.depth, point);
  return point;
}

bool Attention::suits_lanes(const Axis& axis) const {
  Nest all = nest;
  for (const int root : {score, value, total_gate, mix_gate}) {
    if (root >= 0) all.stores.push_back({{}, root});
  }
  return !axis.loops.empty() && can_be_lanes(all, axis.loops.back(), true);
}

std::optional<Attention> match_attention(Nest nest, Index keys) {
  Attention found{std::move(nest)};
  for (int loop = 0; loop < found.nest.loops(); ++loop) {
    if (found.nest.is_reduced[loop])
      append_loop(found.keys.size() < keys ? found.keys : found.depth, found.nest, loop);
  }
  if (!SoftmaxMatcher(found).match()) return std::nullopt;
  sort_parallel_loops(found);
  return found;
}

}  // namespace tilewright::detail
