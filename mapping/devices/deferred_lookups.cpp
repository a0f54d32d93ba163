#include "mapping/devices/deferred_lookups.hpp"

#include <algorithm>
#include <optional>
#include <utility>

#include "graph/stage/cloner.hpp"
#include "graph/stage/local_stage.hpp"
#include "mapping/partition/split_reduction.hpp"

namespace tilewright::detail {
namespace {

using Block = std::vector<Phase>;

// A multiple of every usual number of steps to a pass.
constexpr Index steps_unit = 12, most_logged_steps = 96, most_logged_elements = Index{1} << 21;

bool answers_lookups(const Stage& stage) {
  return std::ranges::any_of(stage.body, &Value::is_owners_only);
}

// Which stages of a step wait, and what they need of the others.
struct Division {
  std::set<const PlacedStage*> tail;
  std::set<int> logged;
};

std::optional<Division> divide(const Plan& plan, const Block& block) {
  std::vector<const PlacedStage*> stages;
  std::set<int> answers, late, early;
  for (const Phase& phase : block) {
    for (const PlacedStage& placed : phase) {
      stages.push_back(&placed);
      if (answers_lookups(placed.stage)) answers.insert(placed.stage.store.buffer);
    }
  }
  Division division;
  for (bool has_grown = true; std::exchange(has_grown, false);) {
    for (const PlacedStage* placed : stages) {
      bool waits = late.contains(placed->stage.store.buffer);
      for (const Access* load : loads_of(placed->stage))
        waits = waits || answers.contains(load->buffer) || late.contains(load->buffer);
      if (!waits) continue;
      if (answers_lookups(placed->stage)) return std::nullopt;
      has_grown |= division.tail.insert(placed).second;
      late.insert(placed->stage.store.buffer);
    }
  }
  for (const PlacedStage* placed : stages) {
    if (!division.tail.contains(placed)) early.insert(placed->stage.store.buffer);
  }
  for (const PlacedStage* placed : division.tail) {
    for (const Access* load : loads_of(placed->stage)) {
      if (!early.contains(load->buffer)) continue;
      if (!answers.contains(load->buffer) && !plan.distributions[load->buffer].is_replicated())
        return std::nullopt;
      division.logged.insert(load->buffer);
    }
  }
  return division.tail.empty() ? std::nullopt : std::optional(std::move(division));
}

class Deferrer {
 public:
  Deferrer(Plan& plan, Index steps)
      : plan_(plan), steps_(steps), counter_(add_variable(i64, replicated({}))) {}

  DeferredLoop defer(const Block& block, const Division& division) && {
    Block head, tail;
    for (const Phase& phase : block) {
      Phase now, later;
      for (const PlacedStage& placed : phase) {
        if (!division.tail.contains(&placed)) {
          now.push_back(placed);
          continue;
        }
        // The log holds the buffer as it is at this stage.
        std::map<int, int> logs;
        for (const Access* load : loads_of(placed.stage)) {
          if (division.logged.contains(load->buffer) && !logs.contains(load->buffer))
            logs[load->buffer] = add_log(load->buffer, now);
        }
        later.emplace_back(placed).stage = at_this_step(placed.stage, logs);
      }
      if (!now.empty()) head.push_back(std::move(now));
      if (!later.empty()) tail.push_back(std::move(later));
    }
    head.back().push_back(counting(true));
    tail.back().push_back(counting(true));
    return {steps_, add_block({{counting(false)}}), add_block(std::move(head)),
            add_block({std::move(share_)}), add_block(std::move(tail))};
  }

 private:
  [[nodiscard]] Distribution replicated(Shape shape) const {
    return Distribution::replicated(std::move(shape), plan_.places);
  }

  int add_block(Block block) {
    plan_.blocks.push_back(std::move(block));
    return static_cast<int>(plan_.blocks.size()) - 1;
  }

  // A variable, since it outlasts a block.
  int add_variable(DType dtype, const Distribution& owners) {
    const int buffer = static_cast<int>(plan_.buffers.size());
    const std::string name = "%log" + std::to_string(buffer);
    plan_.buffers.push_back(
        {name, dtype, owners.shape(), make_variable(0, name, dtype, owners.shape())});
    plan_.distributions.push_back(owners);
    return buffer;
  }

  // Gives the log that every place has once they are shared. Its last axis counts the steps.
  int add_log(int buffer, Phase& head) {
    const DType dtype = plan_.buffers[buffer].dtype;
    const Distribution owners = plan_.distributions[buffer];
    const Indices element = loop_indices(owners.shape());
    Shape shape = owners.shape();
    shape.push_back(steps_);
    const int own = add_variable(
        dtype, owners.is_replicated() ? replicated(shape)
                                      : owners.pull_back(shape, as_projection(element).value()));
    const Stage copy = copy_stage(owners.shape(), dtype, {buffer, element}, {own, element});
    head.push_back(on_owners(at_this_step(copy, {{own, own}}), plan_));
    if (owners.is_replicated()) return own;
    const int all = add_variable(dtype, replicated(shape));
    share_.push_back(on_owners(
        copy_stage(shape, dtype, {own, loop_indices(shape)}, {all, loop_indices(shape)}), plan_));
    return all;
  }

  // The stage, with each of the buffers replaced by its log's entry for the current step.
  [[nodiscard]] Stage at_this_step(Stage stage, const std::map<int, int>& logs) const {
    if (logs.empty()) return stage;
    Body body;
    const int step = body.add({.op = Op::checked,
                               .type = i64,
                               .operands = {body.load({counter_, {}, {}}, i64), -1, -1},
                               .literal = {.integer = steps_}});
    const auto in_log = [&](Access access) {
      if (const auto found = logs.find(access.buffer); found != logs.end()) {
        access.buffer = found->second;
        access.index.push_back(IndexExpr::data(step, steps_));
      }
      return access;
    };
    Cloner move(stage.body, body, loop_indices(stage.extents));
    move.on_load = [&](Value load) {
      load.access = in_log(std::move(load.access));
      return body.add(std::move(load));
    };
    for (int value = 0; value < std::ssize(stage.body); ++value) move(value);
    stage.store = in_log(move(stage.store));
    for (int& result : stage.results) result = move(result);
    stage.body = body.values();
    return stage;
  }

  [[nodiscard]] PlacedStage counting(bool goes_on) const {
    Body body;
    Stage stage{.store = {counter_, {}, {}}};
    stage.results = {goes_on
                         ? body.op(Op::add, i64, body.load(stage.store, i64), body.integer(i64, 1))
                         : body.integer(i64, 0)};
    stage.body = body.values();
    return on_owners(std::move(stage), plan_);
  }

  Plan& plan_;
  Index steps_;
  int counter_;
  Phase share_;
};

// A temporary that two blocks use could not be fused away in either.
void give_own_temporaries(Plan& plan, Block& block, std::map<int, int>& own) {
  const auto rename = [&](Access& access) {
    if (access.buffer >= plan.first_partial || plan.buffers[access.buffer].storage) return;
    const auto [entry, is_new] = own.try_emplace(access.buffer, plan.buffers.size());
    if (is_new) {
      plan.buffers.push_back(Buffer(plan.buffers[access.buffer]));
      plan.distributions.push_back(Distribution(plan.distributions[access.buffer]));
    }
    access.buffer = entry->second;
  };
  for (Phase& phase : block) {
    for (PlacedStage& placed : phase) for_each_access(placed.stage, rename);
  }
}

}  // namespace

DeferredLoops defer_lookups(Plan& plan, const std::set<int>& repeated) {
  DeferredLoops loops;
  for (const int number : repeated) {
    const Block block = plan.blocks[number];
    const std::optional<Division> division = divide(plan, block);
    if (!division) continue;
    Index elements = 1;
    for (const int buffer : division->logged) elements += product(plan.buffers[buffer].shape);
    const Index steps =
        std::min(most_logged_elements / elements / steps_unit * steps_unit, most_logged_steps);
    if (steps > 0) loops.emplace(number, Deferrer(plan, steps).defer(block, *division));
  }
  plan.end_of_partials = static_cast<int>(plan.buffers.size());
  for (const auto& [number, loop] : loops) {
    std::map<int, int> own;
    for (const int block : {loop.head, loop.tail})
      give_own_temporaries(plan, plan.blocks[block], own);
  }
  return loops;
}

}  // namespace tilewright::detail
