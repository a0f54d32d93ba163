#include "runtime/opencl_executor.hpp"

#include <algorithm>
#include <functional>
#include <unordered_map>
#include <utility>

#include "codegen/padded_rows.hpp"
#include "codegen/shard_module.hpp"
#include "graph/base/interrupt.hpp"
#include "mapping/devices/places.hpp"
#include "runtime/host/host_program_cache.hpp"
#include "runtime/opencl/pacer.hpp"
#include "runtime/opencl/users_queue.hpp"
#include "runtime/tune/tuner.hpp"

namespace tilewright::detail {
namespace {

class SingleDevicePlan final : public DevicePlan {
 public:
  // A plan on another's `variables` takes its `padded` rows too.
  SingleDevicePlan(const OpenClDevice& device, const cl::CommandQueue& queue,
                   const Dataflow& dataflow, const DeviceOptions& options,
                   const std::vector<Memory>& variables = {}, std::optional<RowPadding> padded = {})
      : DevicePlan(plan_for_one_device(dataflow)),
        padded_(std::move(padded)),
        executable_(
            make_executable(device, queue, padded_module(device, options), options, variables)),
        pacer_(queue) {
    finish_loading();
  }

  void run(const std::string& program, Index times, const Streams& streams,
           std::optional<int>) override {
    streams_ = &streams;
    pacer_.begin_run();
    try {
      run_steps(plan().programs.at(program), times);
    } catch (...) {
      static_cast<void>(executable_.finish());
      throw;
    }
    if (executable_.finish()) fail_on_index();
  }

  void read_local(int buffer, const Box& box, std::byte* bytes) override {
    executable_.read(buffer, box, bytes);
  }
  void write_local(int buffer, const Box& box, const std::byte* bytes) override {
    executable_.write(buffer, box, bytes);
  }

  [[nodiscard]] Index own_bytes() const override { return executable_.own_bytes(); }
  [[nodiscard]] const Memory& memory(int buffer) const { return executable_.memory(buffer); }
  DeviceArray lend(int buffer, const Box& all) { return executable_.lend(buffer, all, all); }

  [[nodiscard]] const std::optional<RowPadding>& padded() const { return padded_; }

 private:
  Module padded_module(const OpenClDevice& device, const DeviceOptions& options) {
    Module module = module_of(plan(), options.tiles_of);
    module.owns_all_arrays = options.recent_programs == nullptr;
    if (!padded_) padded_ = rows_to_pad(module, device.traits, options.schedule);
    return with_padded_rows(std::move(module), *padded_);
  }

  void run_block(int block) override { repeat_block(block, 1); }

  void repeat_block(int block, Index times) override {
    if (!is_interruptible()) return executable_.run(block, times);
    const Index per_launch = executable_.passes_per_launch(block);
    while (times > 0) {
      const Index passes = std::min(times, ceil_div(pacer_.stride(block), per_launch) * per_launch);
      executable_.run(block, passes);
      pacer_.enqueued(block, passes);
      times -= passes;
      if (times > 0) check_interrupt();
    }
  }

  bool is_true(int buffer) override { return executable_.holds(buffer); }

  void stream(const Step& step) override {
    executable_.stop_at_a_fault();
    const Buffer& buffer = plan().buffers[step.buffer];
    const Box all = Box::whole(buffer.shape);
    const bool sends = step.kind == Step::Kind::to_host;
    std::vector<std::byte> bytes(all.volume() * size_of(buffer.dtype));
    if (sends) read_local(step.buffer, all, bytes.data());
    (*streams_)(step.stream, sends ? Direction::to_host : Direction::from_host, buffer.dtype,
                bytes);
    if (!sends) write_local(step.buffer, all, bytes.data());
  }

  std::optional<RowPadding> padded_;
  Executable executable_;
  Pacer pacer_;
  const Streams* streams_ = nullptr;
};

class SingleDeviceExecutor final : public Executor {
 public:
  SingleDeviceExecutor(const OpenClDevice& device, const Graph& graph, const DeviceOptions& options,
                       Communicator& ranks)
      : device_(device),
        queue_(make_queue(device, options)),
        host_options_(for_host_programs(options)),
        plan_(device, queue_, dataflow_of(graph), options),
        host_programs_(graph, ranks, [this](const Dataflow& dataflow) {
          return std::make_shared<SingleDevicePlan>(device_, queue_, dataflow, host_options_,
                                                    memories_, plan_.padded());
        }) {
    for (const NodePtr& variable : dataflow_of(graph).variables) {
      const int buffer = static_cast<int>(memories_.size());
      buffers_[variable.get()] = buffer;
      memories_.push_back(plan_.memory(buffer));
    }
    queue_.finish();
  }

  void run(const std::string& program, Index times, const Streams& streams) override {
    checked(device_, [&] { plan_.run(program, times, streams, {}); });
  }

  void run_once(const StatementPtr& program, const Streams& streams) override {
    checked(device_, [&] { host_programs_.run(program, streams); });
  }

  void read(const Node& variable, const Box& box, std::byte* bytes) override {
    checked(device_, [&] { plan_.read_local(buffers_.at(&variable), box, bytes); });
  }

  void write(const Node& variable, const Box& box, const std::byte* bytes) override {
    checked(device_, [&] { plan_.write_local(buffers_.at(&variable), box, bytes); });
  }

  std::vector<DeviceArray> lend(const Node& variable) override {
    return {plan_.lend(buffers_.at(&variable), Box::whole(variable.shape))};
  }

 private:
  const OpenClDevice& device_;
  cl::CommandQueue queue_;
  DeviceOptions host_options_;
  SingleDevicePlan plan_;
  std::unordered_map<const Node*, int> buffers_;
  std::vector<Memory> memories_;  // [variable]
  HostProgramCache host_programs_;
};

}  // namespace

std::unique_ptr<Executor> make_opencl_executor(const Graph& graph, const DeviceOptions& options,
                                               Communicator& ranks) {
  const OpenClDevice& device =
      open_device(options.devices.empty() ? default_device(0) : options.devices.front(), options);
  return checked(device, [&] {
    return std::make_unique<SingleDeviceExecutor>(device, graph, options, ranks);
  });
}

}  // namespace tilewright::detail
