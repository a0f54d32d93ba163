#include "runtime/distributed/distributed_plan.hpp"

#include <algorithm>
#include <map>
#include <numeric>
#include <string>
#include <utility>

#include "graph/base/error.hpp"
#include "graph/base/interrupt.hpp"

namespace tilewright::detail {

DistributedPlan::DistributedPlan(Plan whole, RankProgram program, const RankContext& context,
                                 const DeviceOptions& options, const DistributedPlan* resident)
    : DevicePlan(std::move(whole)),
      program_(std::move(program)),
      context_(context),
      profiler_(options.profiler) {
  for (std::size_t at = 0; at < program_.shards.size(); ++at) {
    ShardProgram& shard = program_.shards[at];
    devices_.push_back(std::make_unique<PlaceDevice>(
        options.devices[at], shard, take_module(plan(), shard, options.tiles_of), options,
        resident ? resident->devices_[at].get() : nullptr));
    outboxes_.push_back(&devices_.back()->outbox());
    inboxes_.push_back(&devices_.back()->inbox());
  }
  exchanger_ = std::make_unique<Exchanger>(context.ranks, std::exchange(program_.communication, {}),
                                           program_.shards, traffic_);
  finish_loading();
}

Index DistributedPlan::own_bytes() const {
  Index bytes = 0;
  for (const auto& device : devices_) bytes += device->own_bytes();
  return bytes;
}

void DistributedPlan::run(const std::string& program, Index times, const Streams& streams,
                          std::optional<int> root) {
  streams_ = &streams;
  root_ = root;
  traffic_ = {};
  context_.ranks.checked_max("run", purpose_of(program + ' ' + std::to_string(times)));
  try {
    run_steps(plan().programs.at(program), times);
  } catch (...) {
    drain();
    failure_ = nullptr;
    throw;
  }
  stop_at_any_failure();
}

// Leaves no message or kernel under way, and says whether an index was out of range.
bool DistributedPlan::drain() {
  wait_until([&] { return !exchanger_->is_sending(); });
  bool has_fault = false;
  on_devices(
      [&](PlaceDevice& device, const ShardProgram&) { has_fault = device.finish() || has_fault; });
  return has_fault;
}

// A rank whose device has failed goes on exchanging messages, so that no other hangs. All learn of
// the failure at the next checked all-reduce.
template <class Action>
void DistributedPlan::on_devices(Action action) {
  try {
    for (std::size_t at = 0; at < devices_.size() && !failure_; ++at) {
      action(*devices_[at], program_.shards[at]);
    }
  } catch (...) {
    failure_ = std::current_exception();
  }
}

void DistributedPlan::stop_at_any_failure() {
  const bool has_fault = drain();
  if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
  if (has_fault) fail_on_index();
}

void DistributedPlan::run_block(int block) { run_thin_passes(block, 1); }

void DistributedPlan::run_thin_passes(int block, Index times) {
  if (times == 0) return;
  if (program_.fixed_phases.contains(block)) run_phase(program_.fixed_phases.at(block));
  const std::vector<std::size_t>& firsts = program_.first_phases;
  if (times > 1 && program_.local_blocks.contains(block))
    return repeat_locally(firsts[block], times);
  for (Index pass = 0; pass < times; ++pass) {
    if (pass > 0) check_interrupt();
    for (auto phase = firsts[block]; phase < firsts[block + 1]; ++phase) run_phase(phase);
  }
}

void DistributedPlan::repeat_block(int block, Index times) {
  // Sharing the logs costs more than a few exchanges of answers.
  constexpr Index fewest_deferred_steps = 4;
  if (times >= fewest_deferred_steps && program_.deferred_loops.contains(block))
    return repeat_deferring(program_.deferred_loops.at(block), times);
  if (const auto found = program_.deep_loops.find(block); found != program_.deep_loops.end()) {
    const DeepPhases& loop = found->second;
    // A single step that is left over is quicker with thin halos.
    for (bool is_first = true; times > 1; is_first = false) {
      const Index steps = std::min(times, loop.steps);
      run_deep_pass(loop, steps, is_first);
      times -= steps;
      check_interrupt();
    }
  }
  run_thin_passes(block, times);
}

void DistributedPlan::repeat_deferring(const DeferredLoop& loop, Index times) {
  for (Index done = 0; done < times; done += loop.most_steps) {
    if (done > 0) check_interrupt();
    const InterruptScope held_off(nullptr);  // until the records have caught up with the fields
    const Index steps = std::min(times - done, loop.most_steps);
    run_block(loop.rewind);
    repeat_block(loop.head, steps);
    run_block(loop.share);
    run_block(loop.rewind);
    repeat_block(loop.tail, steps);
  }
}

// The first exchange also brings coefficients, which the early launches may read.
void DistributedPlan::run_deep_pass(const DeepPhases& loop, Index steps, bool is_first) {
  const auto run = [&](void (PlaceDevice::*part)(int, Index)) {
    on_devices([&](PlaceDevice& device, const ShardProgram& shard) {
      (device.*part)(shard.phases[loop.step].rest, steps);
    });
  };
  run_phase(is_first ? loop.first_exchange : loop.later_exchange, [&] {
    if (!is_first) run(&PlaceDevice::repeat_early);
  });
  run(is_first ? &PlaceDevice::repeat : &PlaceDevice::repeat_late);
}

// The devices get a launch each in turn, since the host waits for one that is given too many.
void DistributedPlan::repeat_locally(std::size_t phase, Index times) {
  Index stride = 0, round = 1;  // after a round, all devices have made the same passes
  on_devices([&](PlaceDevice& device, const ShardProgram& shard) {
    const int routine = shard.phases[phase].interior;
    if (routine < 0) return;
    stride = std::gcd(stride, device.passes_per_launch(routine));
    round = std::lcm(round, device.passes_per_launch(routine));
  });
  for (Index left = times; stride > 0 && left > 0; left -= stride) {
    if (left < times && (times - left) % round == 0) check_interrupt();
    on_devices([&](PlaceDevice& device, const ShardProgram& shard) {
      const int routine = shard.phases[phase].interior;
      const Index passes = device.passes_per_launch(routine);
      if ((times - left) % passes == 0) device.repeat(routine, std::min(passes, left));
    });
  }
}

void DistributedPlan::run_phase(std::size_t phase, const std::function<void()>& meanwhile) {
  on_devices(
      [&](PlaceDevice& device, const ShardProgram& shard) { device.begin(shard.phases[phase]); });
  if (meanwhile) meanwhile();
  if (exchanger_->has_traffic(phase)) exchange(phase);
  on_devices(
      [&](PlaceDevice& device, const ShardProgram& shard) { device.end(shard.phases[phase]); });
}

void DistributedPlan::exchange(std::size_t phase) {
  exchanger_->expect(phase);
  on_devices([&](PlaceDevice& device, const ShardProgram&) {
    wait_until([&] { return !exchanger_->is_sending() || device.has_packed(); });
    device.wait_for_packing();
  });
  const bool is_timed = profiler_ && profiler_->is_recording();
  const double start = is_timed ? profiler_->now() : 0;
  const Index before = traffic_.bytes_sent + traffic_.bytes_received;
  exchanger_->carry(phase, outboxes_, inboxes_);
  // Once a CPU device computes on the only core, a message in flight would barely advance.
  if (!program_.overlaps) wait_until([&] { return !exchanger_->is_sending(); });
  if (!is_timed) return;
  profiler_->add_ending_now({fmt::format("exchange {}", phase), RunProfile::Kind::message, 0,
                             traffic_.bytes_sent + traffic_.bytes_received - before, start});
}

// One copy decides, so that devices whose transcendentals differ still take one path.
bool DistributedPlan::is_true(int buffer) {
  stop_at_any_failure();
  std::byte value{};
  plan().distributions[buffer].for_each_owner({}, [&](Index place, const Box&) {
    if (context_.places.rank_of(place) == context_.ranks.rank()) read_local(buffer, {}, &value);
  });
  return context_.ranks.checked_max("run", purpose_of("condition"),
                                    std::to_integer<Index>(value)) != 0;
}

void DistributedPlan::stream(const Step& step) {
  stop_at_any_failure();
  const Buffer& buffer = plan().buffers[step.buffer];
  const Box all = Box::whole(buffer.shape);
  const bool is_wanted = !root_ || *root_ == context_.ranks.rank();
  Bytes bytes(is_wanted ? all.volume() * size_of(buffer.dtype) : 0);
  if (step.kind == Step::Kind::to_host) {
    gather(step.buffer, all, root_, bytes.data());
    if (is_wanted) (*streams_)(step.stream, Direction::to_host, buffer.dtype, bytes);
  } else {
    (*streams_)(step.stream, Direction::from_host, buffer.dtype, bytes);
    write_local(step.buffer, all, bytes.data());
  }
  context_.ranks.checked_max("run", purpose_of(step.stream));
}

std::vector<Box> DistributedPlan::local_boxes(int buffer) const {
  std::vector<Box> boxes;
  for (std::size_t at = 0; at < devices_.size(); ++at) {
    for (Box& box : plan().distributions[buffer].owned(context_.first_place() + at)) {
      boxes.push_back(std::move(box));
    }
    if (plan().distributions[buffer].is_replicated()) break;
  }
  return merge_adjacent(std::move(boxes));
}

template <class Visit>
void DistributedPlan::for_each_local_part(int buffer, const Box& box, Visit visit) {
  for (std::size_t at = 0; at < devices_.size(); ++at) {
    const Shard& shard = program_.shards[at].shard;
    for (const int array : shard.arrays_owning(buffer)) {
      const Box part = intersect(shard.local_buffers[array].owned.value(), box);
      if (!part.empty()) visit(*devices_[at], array, part);
    }
  }
}

std::vector<DeviceArray> DistributedPlan::lend(int buffer) {
  std::vector<DeviceArray> arrays;
  for_each_local_part(
      buffer, Box::whole(plan().buffers[buffer].shape),
      [&](PlaceDevice& device, int array, const Box&) { arrays.push_back(device.lend(array)); });
  return arrays;
}

void DistributedPlan::write_local(int buffer, const Box& box, const std::byte* bytes) {
  for_each_local_part(buffer, box, [&](PlaceDevice& device, int array, const Box& part) {
    device.write(array, part, bytes, box);
  });
}

void DistributedPlan::read_local(int buffer, const Box& box, std::byte* bytes) {
  const bool is_replicated = plan().distributions[buffer].is_replicated();
  for_each_local_part(buffer, box, [&](PlaceDevice& device, int array, const Box& part) {
    if (!is_replicated || &device == devices_.front().get()) device.read(array, part, bytes, box);
  });
}

void DistributedPlan::gather(int buffer, const Box& box, std::optional<int> root,
                             std::byte* bytes) {
  Communicator& ranks = context_.ranks;
  if (ranks.size() == 1) return read_local(buffer, box, bytes);
  const bool is_wanted = !root || *root == ranks.rank();
  const Index element_bytes = size_of(plan().buffers[buffer].dtype);
  std::map<int, Message> messages;  // [owner]
  Index longest = 0;
  plan().distributions[buffer].for_each_owner(box, [&](Index place, const Box& part) {
    Message& message = messages[context_.places.rank_of(place)];
    message.parts.push_back({.box = part, .offset = message.bytes});
    message.bytes += part.volume() * element_bytes;
    longest = std::max(longest, message.bytes);
  });

  // Allocating and reading may fail, so they come before the checked all-reduce. After it, a rank
  // that threw would leave the others waiting for its message.
  Bytes mine, theirs(is_wanted ? longest : 0);
  if (const auto own = messages.find(ranks.rank()); own != messages.end()) {
    mine.resize(own->second.bytes);
    for (const MessagePart& part : own->second.parts) {
      read_local(buffer, part.box, mine.data() + part.offset);
    }
  }
  ranks.checked_max(
      "read", purpose_of(std::to_string(buffer) + text(box) + std::to_string(root.value_or(-1))));

  for (const auto& [owner, message] : messages) {
    const std::span arrived = std::span(owner == ranks.rank() ? mine : theirs);
    if (!root) {
      ranks.broadcast(arrived.first(message.bytes), owner);
    } else if (owner != *root && owner == ranks.rank()) {
      complete(*ranks.sending(mine, *root));
    } else if (owner != *root && is_wanted) {
      complete(*ranks.receiving(arrived.first(message.bytes), owner));
    }
    if (!is_wanted) continue;
    for (const MessagePart& part : message.parts) {
      copy_box(part.box, &arrived[part.offset], part.box, bytes, box, element_bytes);
    }
  }
}

}  // namespace tilewright::detail
