#include "codegen/shard_module.hpp"

#include <algorithm>
#include <iterator>
#include <map>
#include <optional>
#include <utility>

#include "mapping/devices/places.hpp"
#include "mapping/planner/tile_plan.hpp"

namespace tilewright::detail {
namespace {

void for_each_step_of(const Plan& plan, const std::function<void(const Step&)>& visit) {
  for (const auto& [name, steps] : plan.programs) for_each_step(steps, visit);
}

// [buffer]: whether it is a storage, or the host reads or writes it between blocks.
std::vector<bool> host_buffers(const Plan& plan) {
  std::vector<bool> marks;
  marks.reserve(plan.buffers.size());
  for (const Buffer& buffer : plan.buffers) marks.push_back(buffer.storage != nullptr);
  for_each_step_of(plan, [&](const Step& step) {
    if (step.buffer >= 0) marks[step.buffer] = true;
  });
  return marks;
}

std::map<int, int> stream_slots(const Plan& plan, const Shard& shard) {
  std::set<int> buffers;
  for_each_step_of(plan, [&](const Step& step) {
    if (step.kind == Step::Kind::to_host || step.kind == Step::Kind::from_host)
      buffers.insert(step.buffer);
  });
  std::map<int, int> slots, taken;
  for (int array = 0; array < std::ssize(shard.local_buffers); ++array) {
    const LocalBuffer& local = shard.local_buffers[array];
    if (local.owned && buffers.contains(local.buffer)) slots[array] = taken[local.buffer]++;
  }
  return slots;
}

std::map<int, Tiles> tiles_of(const Shard& shard, const TilesOf& of_storage) {
  std::map<int, Tiles> tiles;
  for (int array = 0; of_storage && array < std::ssize(shard.local_buffers); ++array) {
    const NodePtr& storage = shard.arrays[array].storage;
    if (!storage || !storage->as<Variable>() || storage->size() == 0) continue;
    tiles[array] = {of_storage(storage), shard.local_buffers[array].box};
  }
  return tiles;
}

void add_deep_step(Module& module, int routine, const DeepStep& step, const Shard& shard,
                   const std::vector<bool>& is_host_buffer) {
  module.repeated.insert(routine);
  Wanted& wanted = module.wanted[routine] = {step.steps};
  for (const auto& [from, array, box] : step.in_flight)
    wanted.in_flight.emplace_back(array, relative_to(box, shard.local_buffers[array].box));
  // A copy of other places' elements must last from one step to the next.
  const auto keep = [&](int array) {
    module.is_visible[array] = is_host_buffer[shard.local_buffers[array].buffer];
  };
  for (const Stage& stage : module.routines[routine]) {
    if (const LocalBuffer& local = shard.local_buffers[stage.store.buffer]; local.owned)
      wanted.boxes[stage.store.buffer] = relative_to(*local.owned, local.box);
    keep(stage.store.buffer);
    for (const Value& value : stage.body) {
      if (value.op == Op::load) keep(value.access.buffer);
    }
  }
}

// How many blocks one pass of the steps runs; nothing if that is not known beforehand.
std::optional<double> blocks_run(const std::vector<Step>& steps, std::set<int>& blocks) {
  double count = 0;
  for (const Step& step : steps) {
    const std::optional<double> inner = blocks_run(step.body, blocks);
    if (!inner || (step.kind != Step::Kind::compute && step.kind != Step::Kind::repeat)) return {};
    if (step.kind == Step::Kind::compute) blocks.insert(step.block);
    count += step.kind == Step::Kind::compute ? 1 : *inner * static_cast<double>(step.times);
  }
  return count;
}

// For one place only: several must agree on the outcome of each test, through the host.
void add_while_loop(Module& module, const Step& step) {
  constexpr double long_pass = 64;  // blocks; then waiting for each test costs little
  WhileLoop loop{step.block, step.buffer, {}};
  if (blocks_run(step.body, loop.body).value_or(long_pass) < long_pass) {
    module.while_loops.push_back(std::move(loop));
  }
  if (is_one_block(step.body)) {
    module.block_loops.push_back({step.body[0].block, step.times, step.block, step.buffer});
  }
}

void add_sequences(const std::vector<Step>& steps, Index times, std::vector<Sequence>& sequences) {
  constexpr Index many = 1 << 20;
  std::vector<Turn> turns;
  const auto end_sequence = [&] {
    if (!turns.empty()) sequences.push_back({std::exchange(turns, {}), times});
  };
  for (const Step& step : steps) {
    if (step.kind == Step::Kind::compute) {
      turns.push_back({step.block, 1});
    } else if (step.kind == Step::Kind::repeat && repeats_one_block(step)) {
      turns.push_back({step.body[0].block, step.times});
    } else {
      end_sequence();
      const Index passes = step.kind == Step::Kind::while_loop ? many
                           : step.kind == Step::Kind::repeat   ? std::min(step.times, many)
                                                               : 1;
      add_sequences(step.body, std::min(times * passes, many), sequences);
      add_sequences(step.otherwise, times, sequences);
    }
  }
  end_sequence();
}

}  // namespace

TilesOf tiles_to_follow(const Graph& graph, const Schedule& schedule) {
  const auto follows = [](const Choices& choices) {
    const auto choice = choices.find("follow_tiles");
    return choice != choices.end() && choice->second == 1;
  };
  const bool is_wanted =
      follows(schedule.all) || std::ranges::any_of(schedule.kernels, [&](const auto& named) {
        return follows(named.second);
      });
  return is_wanted ? places_of(plan_on_tiles(graph)->plan).of_storage : nullptr;
}

Module take_module(const Plan& plan, ShardProgram& program, const TilesOf& of_storage) {
  const Shard& shard = program.shard;
  const std::vector<bool> is_host_buffer = host_buffers(plan);
  Module module{.arrays = shard.arrays,
                .routines = std::move(program.routines),
                .tiles = tiles_of(shard, of_storage),
                .stream_slots = stream_slots(plan, shard)};
  for (const LocalBuffer& local : shard.local_buffers) {
    if (local.owned && *local.owned != local.box)
      module.owned_elements[static_cast<int>(module.is_visible.size())] = local.owned->volume();
    module.is_visible.push_back(local.owned && is_host_buffer[local.buffer]);
  }
  for (const int array : shard.kept) module.is_visible[array] = true;
  module.is_visible.resize(module.arrays.size(), true);  // the outbox and the inbox
  for (const auto& [routine, step] : program.deep_steps) {
    add_deep_step(module, routine, step, shard, is_host_buffer);
  }
  for_each_step_of(plan, [&](const Step& step) {
    if (step.kind != Step::Kind::repeat || !repeats_one_block(step)) return;
    const auto body = program.local_routines.find(step.body[0].block);
    if (body == program.local_routines.end()) return;
    module.block_loops.push_back({body->second, step.times});
  });
  return module;
}

Module module_of(const Plan& plan, const TilesOf& of_storage) {
  ShardProgram program{shard_of(plan, 0)};
  for (int block = 0; block < std::ssize(program.shard.blocks); ++block) {
    program.local_routines[block] = block;
    std::vector<Stage>& routine = program.routines.emplace_back();
    for (LocalPhase& phase : program.shard.blocks[block]) {
      std::ranges::move(phase.stages, std::back_inserter(routine));
    }
  }
  Module module = take_module(plan, program, of_storage);
  module.repeated = repeated_blocks(plan.programs);
  for (const auto& [name, steps] : plan.programs) add_sequences(steps, 1, module.sequences);
  for_each_step_of(plan, [&](const Step& step) {
    if (step.kind == Step::Kind::while_loop) add_while_loop(module, step);
    if (step.kind == Step::Kind::repeat && repeats_one_block(step))
      module.wanted[step.body[0].block].times = step.times;
  });
  return module;
}

Module module_of_step(const Plan& plan, const Shard& shard, std::vector<Stage> step) {
  Module module{.arrays = shard.arrays, .repeated = {0}};
  module.routines.push_back(std::move(step));
  for (const LocalBuffer& local : shard.local_buffers) {
    module.is_visible.push_back(plan.buffers[local.buffer].storage != nullptr);
  }
  return module;
}

}  // namespace tilewright::detail
