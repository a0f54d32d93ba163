#include "runtime/opencl/executable.hpp"

#include <algorithm>

#include "graph/exec/executor.hpp"
#include "runtime/opencl/kernel_names.hpp"

namespace tilewright::detail {
namespace {

// The host runs at most two of these ahead of the device, so a long loop holds little memory.
constexpr Index launches_to_a_milestone = 512;
// A check for faults drains the queue, so a loop that runs ahead seldom makes one.
constexpr Index passes_to_a_check = 64;

}  // namespace

cl::CommandQueue make_queue(const OpenClDevice& device, const Options& options) {
  if (options.queue != nullptr) return cl::CommandQueue(options.queue, true);
  const cl_command_queue_properties properties = options.profile ? CL_QUEUE_PROFILING_ENABLE : 0;
  return {device.context, device.handle, properties};
}

Executable::Executable(const OpenClDevice& device, cl::CommandQueue queue, const Module& module,
                       const DeviceOptions& options, std::vector<Memory> resident)
    : device_(device), queue_(std::move(queue)), memory_(std::move(resident)) {
  allocate_variables_early(module, options.boxes);
  build_ = build(device, module, options);
  const DeviceCode& code = build_.code;
  if (options.profiler) {
    merge(options.profiler->decisions, code.decisions);
    std::ranges::copy(code.notes, std::back_inserter(options.profiler->notes));
    stopwatch_ = Stopwatch(options.profiler, device);
  }
  allocate(module, options.boxes);
  if (!code.gated_conditions.empty()) lookahead_.emplace(device.context, queue_);
  for (const auto& routine : code.routines) {
    std::vector<BoundLaunch>& bound = routines_.emplace_back();
    for (const Launch& launch : routine) {
      bound.push_back({&launch, launch.is_swap ? Binding() : bind(launch)});
      for (const auto& [array, table] : launch.tables) {
        write(array, Box::whole(code.arrays[array].shape), table->data());
      }
    }
    if (!options.profiler) continue;
    const std::vector<std::string> names =
        kernel_names(module, code, static_cast<int>(routines_.size()) - 1);
    for (std::size_t at = 0; at < bound.size(); ++at) bound[at].name = names[at];
  }
}

Executable::Binding Executable::bind(const Launch& launch) {
  Binding binding{build_.kernel(launch.number), {}};
  cl_uint position = 0;
  for (const int array : launch.arrays) {
    if (build_.code.pool_offsets.contains(array)) {
      binding.kernel.setArg(position++, cl_long{build_.code.pool_offsets.at(array)});
    } else {
      binding.kernel.setArg(position++, memory_[array]->as_buffer());
    }
    binding.buffers.push_back(memory_[array]->get());
  }
  if (launch.may_fault && fault_() == nullptr) {
    fault_ = cl::Buffer(device_.context, CL_MEM_READ_WRITE, sizeof(cl_int));
    queue_.enqueueFillBuffer(fault_, cl_int{0}, 0, sizeof(cl_int));
  }
  if (launch.may_fault) binding.kernel.setArg(position++, fault_);
  if (launch.is_gated) binding.kernel.setArg(position++, lookahead_.value().gate());
  for (const auto& [variable, value] : launch.kernel.arguments) {
    const DType type = launch.kernel.variables[variable].type.element;
    const DType passed = type == boolean ? i32 : type;
    std::array<std::byte, 8> bytes{};
    store_scalar(value.value_or(Scalar()), passed, bytes.data());
    binding.kernel.setArg(position++, size_of(passed), bytes.data());
  }
  for (const bool to_write : {false, true}) {
    if (launch.kernel.uses_pool(to_write)) binding.kernel.setArg(position++, *pool_);
  }
  return binding;
}

void Executable::rebind(BoundLaunch& bound) {
  const std::vector<int>& arrays = bound.launch->arrays;
  const auto buffer_of = [&](int array) { return memory_[array]->get(); };
  if (std::ranges::equal(bound.now.buffers, arrays, {}, {}, buffer_of)) return;
  std::swap(bound.now, bound.before);
  if (bound.now.kernel() == nullptr) bound.now = bind(*bound.launch);
  for (cl_uint at = 0; at < arrays.size(); ++at) {
    const cl::Buffer& buffer = *memory_[arrays[at]];
    if (std::exchange(bound.now.buffers[at], buffer()) != buffer() &&
        !build_.code.pool_offsets.contains(arrays[at]))
      bound.now.kernel.setArg(at, buffer);
  }
}

void Executable::enqueue(BoundLaunch& bound) {
  const Launch& launch = *bound.launch;
  if (launch.is_swap) {
    cl::Buffer& from = memory_[launch.arrays[0]]->as_buffer();
    cl::Buffer& to = memory_[launch.arrays[1]]->as_buffer();
    std::swap(from, to);
    has_swapped_ = true;
    if (lookahead_) lookahead_->note_swap(from, to);
    return;
  }
  // Behind a gate, a launch may do nothing.
  if (std::exchange(bound.is_done, launch.runs_once && !launch.is_gated)) return;
  rebind(bound);
  if (launch.is_gated && lookahead_) {
    const auto last = launch.kernel.pointers.size() + launch.kernel.arguments.size() - 1;
    bound.now.kernel.setArg(static_cast<cl_uint>(last), lookahead_->pass());
    lookahead_->note_launch(launch.groups);
  }
  cl::Event event;
  const bool is_milestone = ++launches_ % launches_to_a_milestone == 0;
  const bool is_timed = stopwatch_.is_running();
  queue_.enqueueNDRangeKernel(bound.now.kernel, cl::NullRange,
                              launch.groups * launch.kernel.group_size, launch.kernel.group_size,
                              nullptr, is_milestone || is_timed ? &event : nullptr);
  if (is_timed) time_kernel(bound, event);
  if (!is_milestone) return;
  std::swap(event, milestone_);
  if (event() != nullptr) event.wait();
}

void Executable::time_kernel(const BoundLaunch& bound, const cl::Event& event) {
  Index bytes = 0;
  for (const int array : bound.launch->arrays) {
    const Buffer& buffer = build_.code.arrays[array];
    bytes += product(buffer.shape) * size_of(buffer.dtype);
  }
  stopwatch_.time(event, RunProfile::Kind::kernel, bound.name,
                  bound.launch->bytes > 0 ? bound.launch->bytes : bytes);
}

void Executable::run(int routine, Index times) {
  if (const auto found = build_.code.blocked.find(routine); found != build_.code.blocked.end()) {
    const auto [blocked, steps, prologue] = found->second;
    // A single step would gain nothing by what it prepares for the next.
    if (prologue < 0 || times > 1) {
      if (prologue >= 0) run(prologue, 1);
      run(blocked, times / steps);
      times %= steps;
    }
  }
  for (Index pass = 0; pass < times && !routines_[routine].empty(); ++pass) {
    for (BoundLaunch& launch : routines_[routine]) enqueue(launch);
  }
}

Index Executable::run_part_of_pass(int routine, Index times, bool is_early) {
  const auto found = build_.code.blocked.find(routine);
  if (found == build_.code.blocked.end() || times < found->second.steps) return 0;
  for (BoundLaunch& bound : routines_[found->second.routine]) {
    if (bound.launch->is_early == is_early) enqueue(bound);
  }
  return found->second.steps;
}

void Executable::run_early(int routine, Index times) { run_part_of_pass(routine, times, true); }

void Executable::run_late(int routine, Index times) {
  run(routine, times - run_part_of_pass(routine, times, false));
}

Index Executable::passes_per_launch(int routine) const {
  const auto found = build_.code.blocked.find(routine);
  return found == build_.code.blocked.end() ? 1 : found->second.steps;
}

bool Executable::holds(int condition) {
  // A profile should not count passes that do nothing.
  if (lookahead_ && build_.code.gated_conditions.contains(condition) && !stopwatch_.is_running()) {
    if ((lookahead_->pass() + 1) % passes_to_a_check == 0) stop_at_a_fault();
    return lookahead_->goes_on();
  }
  stop_at_a_fault();
  std::byte value{};
  read(condition, {}, &value);
  return value != std::byte{};
}

bool Executable::has_fault() {
  cl_int fault = 0;
  if (fault_() != nullptr) queue_.enqueueReadBuffer(fault_, CL_TRUE, 0, sizeof fault, &fault);
  return fault != 0;
}

void Executable::stop_at_a_fault() {
  if (has_fault()) fail_on_index();
}

bool Executable::finish() {
  if (lookahead_) lookahead_->abandon();
  if (std::exchange(has_swapped_, false)) send_arrays_home();
  const bool had_fault = has_fault();
  if (had_fault) queue_.enqueueFillBuffer(fault_, cl_int{0}, 0, sizeof(cl_int));
  queue_.finish();
  stopwatch_.settle();
  return had_fault;
}

double seconds_of(Executable& executable, const std::function<void()>& enqueue) {
  const auto time = [&](Index runs) {
    const auto start = std::chrono::steady_clock::now();
    for (Index run = 0; run < runs; ++run) enqueue();
    static_cast<void>(executable.finish());
    const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
    return elapsed.count() / static_cast<double>(runs);
  };
  constexpr double batch_seconds = 0.004;
  time(1);
  const auto runs = static_cast<Index>(std::clamp(batch_seconds / time(1), 1.0, 200.0));
  std::array<double, 5> samples{};
  for (double& sample : samples) sample = time(runs);
  std::ranges::sort(samples);
  return samples[samples.size() / 2];
}

}  // namespace tilewright::detail
