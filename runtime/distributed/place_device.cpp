#include "runtime/distributed/place_device.hpp"

#include <algorithm>
#include <utility>

#include "graph/base/interrupt.hpp"
#include "runtime/comm/communicator.hpp"
#include "runtime/distributed/staging_buffer.hpp"
#include "runtime/opencl/pacer.hpp"
#include "runtime/opencl/users_queue.hpp"
#include "runtime/tune/tuner.hpp"

namespace tilewright::detail {
namespace {

Index largest(const ShardProgram& program, PackLayout PhaseProgram::* layout) {
  Index bytes = 0;
  for (const PhaseProgram& phase : program.phases) bytes = std::max(bytes, (phase.*layout).bytes());
  return bytes;
}

}  // namespace

struct PlaceDevice::State {
  State(const OpenClDevice& on, const ShardProgram& program, Module module,
        const DeviceOptions& options, const State* resident)
      : device(on),
        shard(program.shard),
        queue(resident ? resident->queue : make_queue(on, options)),
        // A CPU copies on the threads that compute, where a second queue's copy could come last.
        copies(on.about.kind == DeviceKind::gpu ? make_queue(on, options) : queue),
        executable(make_executable(on, queue, std::move(module), options,
                                   resident ? resident->variables() : std::vector<Memory>())),
        outbox(on, copies, executable, program.outbox, largest(program, &PhaseProgram::out)),
        inbox(on, copies, executable, program.inbox, largest(program, &PhaseProgram::in)) {
    queue.finish();
  }

  [[nodiscard]] std::vector<Memory> variables() const {
    std::vector<Memory> memories;
    for (const Buffer& array : shard.arrays) {
      if (!array.storage || !array.storage->as<Variable>()) break;
      memories.push_back(executable.memory(static_cast<int>(memories.size())));
    }
    return memories;
  }

  void run(int routine, Index times = 1, void (Executable::*part)(int, Index) = &Executable::run) {
    if (routine < 0) return;
    (executable.*part)(routine, times);
    if (is_interruptible()) pacer.enqueued(routine, times);
  }

  // What `to` does from now on waits for what `from` has been given so far.
  void follow(const cl::CommandQueue& from, const cl::CommandQueue& to) const {
    if (from() == to()) return;
    std::vector<cl::Event> reached(1);
    from.enqueueMarkerWithWaitList(nullptr, reached.data());
    from.flush();
    to.enqueueBarrierWithWaitList(&reached);
  }

  void open_staging(const PhaseProgram& phase) {
    follow(queue, copies);
    outbox.open_to_read(phase.out);
    inbox.open_to_write(phase.in);
    copies.enqueueMarkerWithWaitList(nullptr, &packed);
    copies.flush();
  }

  void close_staging(const PhaseProgram& phase) {
    outbox.close();
    inbox.close_written(phase.in);
    if (phase.in.bytes() > 0) follow(copies, queue);
  }

  const OpenClDevice& device;
  const Shard& shard;
  cl::CommandQueue queue, copies;
  Pacer pacer{queue};
  Executable executable;
  StagingBuffer outbox, inbox;
  cl::Event packed;  // null when nothing is awaited
};

PlaceDevice::PlaceDevice(int device, const ShardProgram& program, Module module,
                         const DeviceOptions& options, const PlaceDevice* resident) {
  const OpenClDevice& on = open_device(device, options);
  state_ = checked(on, [&] {
    return std::make_unique<State>(on, program, std::move(module), options,
                                   resident ? resident->state_.get() : nullptr);
  });
}

PlaceDevice::~PlaceDevice() = default;

DeviceArray PlaceDevice::lend(int array) {
  const LocalBuffer& local = state_->shard.local_buffers[array];
  return state_->executable.lend(array, local.owned.value(), local.box);
}

void PlaceDevice::begin(const PhaseProgram& phase) {
  checked(state_->device, [&] {
    state_->run(phase.pack);
    if (phase.out.bytes() + phase.in.bytes() > 0) state_->open_staging(phase);
    state_->run(phase.interior);
    state_->queue.flush();
  });
}

bool PlaceDevice::has_packed() const {
  return checked(state_->device, [&] {
    return state_->packed() == nullptr ||
           state_->packed.getInfo<CL_EVENT_COMMAND_EXECUTION_STATUS>() <= CL_COMPLETE;
  });
}

void PlaceDevice::wait_for_packing() {
  const cl::Event packed = std::exchange(state_->packed, cl::Event());
  if (packed() != nullptr) checked(state_->device, [&] { packed.wait(); });
}

void PlaceDevice::end(const PhaseProgram& phase) {
  checked(state_->device, [&] {
    state_->close_staging(phase);
    state_->run(phase.rest);
  });
}

void PlaceDevice::repeat(int routine, Index times) {
  checked(state_->device, [&] {
    state_->run(routine, times);
    state_->queue.flush();
  });
}

void PlaceDevice::repeat_early(int routine, Index times) {
  checked(state_->device, [&] {
    state_->executable.run_early(routine, times);
    state_->queue.flush();
  });
}

void PlaceDevice::repeat_late(int routine, Index times) {
  checked(state_->device, [&] {
    state_->run(routine, times, &Executable::run_late);
    state_->queue.flush();
  });
}

Index PlaceDevice::passes_per_launch(int routine) const {
  return state_->executable.passes_per_launch(routine);
}

const PackedView& PlaceDevice::outbox() const { return state_->outbox.view(); }
const PackedView& PlaceDevice::inbox() const { return state_->inbox.view(); }

void PlaceDevice::read(int array, const Box& part, std::byte* bytes, const Box& laid_out) {
  const Shard& shard = state_->shard;
  const Index element_bytes = size_of(shard.arrays[array].dtype);
  Bytes compact(part == laid_out ? 0 : part.volume() * element_bytes);
  checked(state_->device, [&] {
    state_->executable.read(array, relative_to(part, shard.local_buffers[array].box),
                            compact.empty() ? bytes : compact.data());
  });
  if (!compact.empty()) copy_box(part, compact.data(), part, bytes, laid_out, element_bytes);
}

void PlaceDevice::write(int array, const Box& part, const std::byte* bytes, const Box& laid_out) {
  const Shard& shard = state_->shard;
  const Index element_bytes = size_of(shard.arrays[array].dtype);
  Bytes compact(part == laid_out ? 0 : part.volume() * element_bytes);
  if (!compact.empty()) copy_box(part, bytes, laid_out, compact.data(), part, element_bytes);
  checked(state_->device, [&] {
    state_->executable.write(array, relative_to(part, shard.local_buffers[array].box),
                             compact.empty() ? bytes : compact.data());
  });
}

Index PlaceDevice::own_bytes() const { return state_->executable.own_bytes(); }

bool PlaceDevice::finish() {
  state_->pacer.begin_run();
  return checked(state_->device, [&] { return state_->executable.finish(); });
}

}  // namespace tilewright::detail
