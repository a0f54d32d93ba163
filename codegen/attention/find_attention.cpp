// The stages are inlined into one nest. Equal values of a body have one number, so what each stage
// has computed anew, such as the masked scores, becomes one value again.
#include "codegen/attention/find_attention.hpp"

#include <algorithm>
#include <map>
#include <span>

#include "graph/stage/carried.hpp"
#include "graph/stage/local_stage.hpp"
#include "graph/stage/sum_of_products.hpp"

namespace tilewright::detail {
namespace {

constexpr std::size_t most_softmax_stages = 16, longest_mask_formula = 24, most_inputs = 48;

std::set<int> arrays_read_by(const Stage& stage) {
  std::set<int> arrays;
  for (const Value& value : stage.body) {
    if (value.op == Op::load) arrays.insert(value.access.buffer);
  }
  return arrays;
}

// It has one real result at each point.
bool is_simple(const Stage& stage) {
  return stage.results.size() == 1 && !stage.accumulates && !has_loops(stage.body) &&
         (stage.combiner || !stage.has_serial_loops()) && !has_data(stage.store);
}

bool sums_products(const Stage& stage) {
  return is_simple(stage) && stage.combiner &&
         is_sum_of_products(*stage.combiner, stage.body[stage.results[0]]);
}

// A stage that joins the heads has one loop over two of the array's axes.
Stage with_loops_of(int array, Stage stage) {
  while (true) {
    std::vector<LoopSplit> splits;
    for (const Value& value : stage.body) {
      if (value.access.buffer != array) continue;
      for (const IndexExpr& index : value.access.index) find_splits(index, splits);
    }
    std::erase_if(splits, [&](const LoopSplit& split) { return !split.is_proper(stage.extents); });
    if (splits.empty()) return stage;
    const auto [loop, inner, is_direct] = splits.front();
    split_loop(stage, loop, stage.extents[loop] / inner, inner, inner);
  }
}

// The point of the nest at which `access` reaches `address`, if its parallel points visit all of
// the array once each. Reduced loops count to `reduced`.
std::optional<Indices> point_reaching(const Nest& nest, const Access& access, Index elements,
                                      const IndexExpr& address, const IndexExpr& reduced = 0) {
  const IndexExpr& own = access.index[0];
  Axis by_stride, serial;
  for (int loop = 0; loop < nest.loops(); ++loop)
    (nest.is_reduced[loop] ? serial : by_stride).loops.push_back(loop);
  std::ranges::sort(by_stride.loops, std::greater{},
                    [&](int loop) { return own.coefficient(loop); });
  Indices digits;
  for (const int loop : by_stride.loops) {
    by_stride.extents.push_back(nest.extents[loop]);
    digits.push_back(IndexExpr::loop(loop, nest.extents[loop]));
  }
  for (const int loop : serial.loops) serial.extents.push_back(nest.extents[loop]);
  if (!access.guard.always() || by_stride.size() != elements ||
      flatten(digits, by_stride.extents) != own)
    return std::nullopt;
  Indices point(nest.extents.size());
  by_stride.place(address, point);
  serial.place(reduced, point);
  return point;
}

}  // namespace

class AttentionFinder::Search {
 public:
  Search(const AttentionFinder& finder, int routine, int first)
      : finder_(finder),
        arrays_(finder.module_.arrays),
        stages_(finder.module_.routines[routine]),
        routine_(routine),
        first_(first) {}

  std::optional<AttentionStages> run() {
    if (!follow_scores()) return std::nullopt;
    const int result = stages_[mixing_].store.buffer;
    const std::set<Site>& users = finder_.readers_[result];
    if (is_private(result) && users.size() == 1 &&
        (normalising_ < 0 || normalising_ == users.begin()->second)) {
      if (auto found = gather(users.begin()->second)) return found;
    }
    return normalising_ < 0 ? gather(-1) : std::nullopt;
  }

 private:
  // Whether it only carries values from one stage of this routine to later ones.
  [[nodiscard]] bool is_private(int array) const {
    const std::set<Site>& writers = finder_.writers_[array];
    return !finder_.module_.is_visible[array] && writers.size() == 1 &&
           std::ranges::all_of(finder_.readers_[array], [&](const Site& reader) {
             return writers.begin()->first == routine_ && reader.first == routine_ &&
                    reader > *writers.begin();
           });
  }

  // A product with a factor that is free of the scores, and has a loop of its own.
  [[nodiscard]] bool mixes(const Stage& stage) const {
    if (!sums_products(stage)) return false;
    const std::vector<LoopSet> used = loops_of_values(stage.body, stage.extents.size());
    const auto [a, b, none] = stage.body[stage.results[0]].operands;
    const auto is_value = [&](int factor, int weight) {
      for (const int at : needed_values(stage.body, {factor})) {
        if (softmax_.contains(stage.body[at].access.buffer)) return false;
      }
      for (int loop = 0; loop < stage.parallel; ++loop) {
        if (used[factor][loop] && !used[weight][loop]) return true;
      }
      return false;
    };
    return is_value(a, b) || is_value(b, a);
  }

  // Everything that follows from the scores must end in one product, or in a stage on its result.
  bool follow_scores() {
    bool has_exponential = false;
    for (std::set<int> pending = {first_}; !pending.empty();) {
      const int at = pending.extract(pending.begin()).value();
      const Stage& stage = stages_[at];
      has_exponential |= std::ranges::any_of(stage.body, [](const Value& value) {
        return value.op == Op::exp || value.op == Op::exp2;
      });
      if (mixing_ >= 0 && arrays_read_by(stage).contains(stages_[mixing_].store.buffer)) {
        if (std::exchange(normalising_, at) >= 0) return false;
      } else if (at != first_ && mixes(stage)) {
        if (std::exchange(mixing_, at) >= 0) return false;
      } else {
        const int array = stage.store.buffer;
        if (!is_simple(stage) || !is_private(array) || softmax_.size() == most_softmax_stages)
          return false;
        softmax_[array] = at;
        for (const Site& reader : finder_.readers_[array]) pending.insert(reader.second);
      }
    }
    return mixing_ >= 0 && has_exponential;
  }

  [[nodiscard]] Index elements_of(int array) const { return product(arrays_[array].shape); }

  [[nodiscard]] Nest plain_nest(int stage) const {
    return split_loops(nest_of(stages_[stage], arrays_), arrays_);
  }

  // A nest's other stores only check indices.
  static bool has_one_result(const Nest& nest) {
    return nest.written().size() == 1 && nest.stores[0].access.buffer >= 0;
  }

  // Whether the nest meets every index that the stages check, and so raises their faults.
  [[nodiscard]] bool keeps_checks(const Attention& attention) const {
    const Index scores = attention.batch.size() * attention.queries.size() * keys_;
    const std::vector<int> live = nest_.live_values();
    return checks_.empty() || (scores == elements_of(stages_[first_].store.buffer) &&
                               std::ranges::includes(live, checks_));
  }

  // With the stage that finishes the result, unless that is -1.
  std::optional<AttentionStages> gather(int epilogue) {
    const Nest mixing = plain_nest(mixing_);
    const Index depth = plain_nest(first_).volume(true);
    keys_ = mixing.volume(true);
    if (!has_one_result(mixing) || keys_ == 1 || depth == 1) return std::nullopt;
    nest_ = {};
    inlined_.clear();
    recomputed_.clear();
    checks_.clear();
    has_failed_ = false;
    const auto add_loop = [&](Index extent, bool is_reduced) {
      nest_.extents.push_back(extent);
      nest_.is_reduced.push_back(is_reduced);
      return IndexExpr::loop(nest_.loops() - 1, extent);
    };
    Indices point(mixing.extents.size());
    Axis keys;
    for (int loop = 0; loop < mixing.loops(); ++loop) {
      if (!mixing.is_reduced[loop]) {
        point[loop] = add_loop(mixing.extents[loop], false);
        continue;
      }
      keys.loops.push_back(loop);
      keys.extents.push_back(mixing.extents[loop]);
    }
    key_loop_ = nest_.loops();
    keys.place(add_loop(keys_, true), point);
    add_loop(depth, true);

    Store result = inline_nest(mixing, point, mix_of_values);
    if (epilogue >= 0) result = with_epilogue(result, epilogue);
    if (has_failed_) return std::nullopt;
    nest_.stores = {result};

    std::set<int> stages = {mixing_, std::max(epilogue, mixing_)}, inputs;
    for (const auto& [array, stage] : softmax_) stages.insert(stage);
    for (const Access& load : nest_.loads()) inputs.insert(load.buffer);
    if (*stages.rbegin() != std::max(epilogue, mixing_) || inputs.size() > most_inputs ||
        !inputs_last(stages))
      return std::nullopt;
    std::optional<Attention> attention = match_attention(split_loops(nest_, arrays_), keys_);
    if (!attention || !keeps_checks(*attention)) return std::nullopt;
    return AttentionStages{*std::move(attention), std::move(stages), std::move(inputs)};
  }

  // Gives the nest's store, in the terms of the one that is being gathered.
  Store inline_nest(const Nest& nest, const Indices& point, ReductionRole role) {
    Cloner clone(nest.body.values(), nest_.body, point);
    clone.on_load = [&](const Value& load) { return loaded(load); };
    for (const Store& check : std::span(nest.stores).subspan(1)) checks_.insert(clone(check.value));
    const Store& store = nest.stores[0];
    Value value = nest.body[store.value];
    if (value.op != Op::reduce) return {clone(store.access), clone(store.value), true};
    value.operands[0] = clone(value.operands[0]);
    value.slot = role;
    return {clone(store.access), nest_.body.add(std::move(value)), true};
  }

  Store with_epilogue(const Store& result, int stage) {
    const int array = result.access.buffer;
    has_failed_ |= !is_simple(stages_[stage]) || stages_[stage].combiner ||
                   !result.access.guard.always() || nest_.volume(false) != elements_of(array);
    if (has_failed_) return result;
    const Nest nest = nest_of(with_loops_of(array, stages_[stage]), arrays_);
    std::vector<Access> loads = nest.loads();
    std::erase_if(loads, [&](const Access& load) { return load.buffer != array; });
    const auto point = loads.size() == 1 ? point_reaching(nest, loads[0], elements_of(array),
                                                          result.access.index[0])
                                         : std::nullopt;
    has_failed_ = !point || !has_one_result(nest);
    if (!point || has_failed_) return result;
    inlined_[{
        array, {loads[0].index[0].rewrite([&](const Atom& i) { return (*point)[i.id]; })}, {}}] =
        result.value;
    return inline_nest(nest, *point, statistic_of_keys);
  }

  // A mask that is made from positions would take memory for every query and key.
  [[nodiscard]] bool is_cheap_mask(const Access& load) const {
    if (!is_private(load.buffer) || !load.index[0].uses_loop(key_loop_) || !load.guard.always())
      return false;
    const Stage& stage = stages_[finder_.writers_[load.buffer].begin()->second];
    const auto is_small = [&](int array) {
      return elements_of(array) * keys_ <= 4 * elements_of(load.buffer);
    };
    return is_simple(stage) && !stage.combiner && stage.body.size() <= longest_mask_formula &&
           elements_of(load.buffer) > 4 * keys_ &&
           std::ranges::none_of(stage.body, is_math_function, &Value::op) &&
           std::ranges::all_of(arrays_read_by(stage), is_small);
  }

  int loaded(const Value& load) {
    const Access& access = load.access;
    if (const auto known = inlined_.find(access); known != inlined_.end()) return known->second;
    const bool is_of_softmax = softmax_.contains(access.buffer);
    if (!is_of_softmax && !is_cheap_mask(access)) return nest_.body.add(load);

    const int stage = finder_.writers_[access.buffer].begin()->second;
    const Nest nest = plain_nest(stage);
    const int reduced = stage == first_ ? key_loop_ + 1 : key_loop_;
    const bool is_statistic = stage != first_ && nest.volume(true) > 1;
    std::optional<Indices> point;
    if (has_one_result(nest) && access.guard.always() && !has_data(access) &&
        (!is_statistic || (nest.volume(true) == keys_ && !access.index[0].uses_loop(key_loop_)))) {
      point = point_reaching(nest, nest.stores[0].access, elements_of(access.buffer),
                             access.index[0], IndexExpr::loop(reduced, nest_.extents[reduced]));
    }
    if (!point) {
      has_failed_ |= is_of_softmax;
      return nest_.body.add(load);
    }
    if (!is_of_softmax) recomputed_.insert(stage);
    const int value =
        inline_nest(nest, *point, stage == first_ ? dot_product : statistic_of_keys).value;
    return inlined_[access] = value;
  }

  // Whether what the stages read is unchanged until the last of them. A copy may become a swap,
  // which changes its source too.
  [[nodiscard]] bool inputs_last(const std::set<int>& stages) const {
    std::set<int> read;
    const int begin = recomputed_.empty() ? first_ : std::min(first_, *recomputed_.begin());
    for (int at = begin; at < *stages.rbegin(); ++at) {
      const Stage& stage = stages_[at];
      if (stages.contains(at) || recomputed_.contains(at)) {
        read.merge(arrays_read_by(stage));
      } else if (read.contains(stage.store.buffer) ||
                 read.contains(copied_array(stage, arrays_).value_or(-1))) {
        return false;
      }
    }
    return true;
  }

  const AttentionFinder& finder_;
  const std::vector<Buffer>& arrays_;
  const std::vector<Stage>& stages_;
  int routine_, first_;
  int mixing_ = -1;             // the second product
  int normalising_ = -1;        // a stage on its result that needs the softmax's statistics
  std::map<int, int> softmax_;  // [array]: the stage that writes it, from the scores on

  Nest nest_;
  Index keys_ = 0;
  int key_loop_ = -1;  // the next is that of the dot product
  std::map<Access, int> inlined_;
  std::set<int> recomputed_;  // stages that stay, in case others need them
  std::set<int> checks_;      // values of the nest
  bool has_failed_ = false;
};

AttentionFinder::AttentionFinder(const Module& module)
    : module_(module), readers_(module.arrays.size()), writers_(module.arrays.size()) {
  for (int routine = 0; routine < std::ssize(module.routines); ++routine) {
    for (int at = 0; at < std::ssize(module.routines[routine]); ++at) {
      const Stage& stage = module.routines[routine][at];
      for (const int array : arrays_read_by(stage)) readers_[array].emplace(routine, at);
      writers_[stage.store.buffer].emplace(routine, at);
    }
  }
}

std::optional<AttentionStages> AttentionFinder::from(int routine, int stage) const {
  if (!sums_products(module_.routines[routine][stage])) return std::nullopt;
  return Search(*this, routine, stage).run();
}

}  // namespace tilewright::detail
