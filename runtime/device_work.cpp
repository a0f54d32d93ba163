#include "runtime/device_work.hpp"

#include "codegen/memory_plan.hpp"
#include "graph/error.hpp"

namespace tilewright::detail {
namespace {

// The host runs at most two of these ahead of the device, so a long loop holds little memory.
constexpr Index launches_to_a_milestone = 512;

using Triple = std::array<std::size_t, 3>;

// Cuts a box of an array into the three-dimensional regions that OpenCL copies.
template <class Copy>
void for_each_region(const Buffer& array, const Box& box, Copy copy) {
  if (box.empty()) return;
  Shape extents{size_of(array.dtype)};  // innermost first, in bytes, with contiguous axes merged
  Shape pitches{1};
  Index pitch = extents[0];
  Index start = 0;
  for (std::size_t axis = box.rank(); axis-- > 0; pitch *= array.shape[axis]) {
    const Index extent = box.end[axis] - box.begin[axis];
    start += box.begin[axis] * pitch;
    if (extents.back() * pitches.back() == pitch) {
      extents.back() *= extent;
    } else if (extent > 1) {
      extents.push_back(extent);
      pitches.push_back(pitch);
    }
  }
  while (extents.size() < 3) {
    pitches.push_back(pitches.back() * extents.back());
    extents.push_back(1);
  }
  const Index region_bytes = extents[0] * extents[1] * extents[2];
  for (Index region = 0; region * region_bytes < product(extents); ++region) {
    Index offset = start;
    Index rest = region;
    for (std::size_t axis = 3; axis < extents.size(); rest /= extents[axis++]) {
      offset += rest % extents[axis] * pitches[axis];
    }
    const auto size = [](Index value) { return static_cast<std::size_t>(value); };
    copy(Triple{size(offset), 0, 0}, Triple{size(extents[0]), size(extents[1]), size(extents[2])},
         size(pitches[1]), size(pitches[2]), region * region_bytes);
  }
}

}  // namespace

DeviceWork::DeviceWork(const OpenClDevice& device, cl::CommandQueue queue, const Work& work,
                       const Options& options, const std::vector<Memory>& resident)
    : device_(device),
      queue_(std::move(queue)),
      build_(build(device, work, options.schedule, options.exact)) {
  allocate(work.is_visible, resident);
  for (const auto& routine : build_.code.routines) {
    std::vector<BoundLaunch>& bound = routines_.emplace_back();
    for (const Launch& launch : routine) bound.push_back(bind(launch));
  }
}

void DeviceWork::allocate(const std::vector<bool>& is_visible,
                          const std::vector<Memory>& resident) {
  const std::vector<Buffer>& arrays = build_.code.arrays;
  const MemoryPlan plan = plan_memory(build_.code, is_visible);
  const Index total = plan.total();
  for (std::size_t array = 0; array < arrays.size(); ++array) {
    const Index bytes = allocated_bytes(arrays[array]);
    if (plan.allocation_of[array] < 0 || bytes <= device_.largest_buffer) continue;
    fail(
        "Engine: '{}' {} needs {} bytes, and the largest buffer of {} is {}; split it into several "
        "variables, or use more devices or ranks",
        arrays[array].name, text(arrays[array].shape), bytes, device_.about.name,
        device_.largest_buffer);
  }
  if (total > device_.about.memory_bytes) {
    fail(
        "Engine: the variables and temporaries need {} bytes, and {} has {}; use smaller tensors, "
        "or more devices or ranks",
        total, device_.about.name, device_.about.memory_bytes);
  }

  std::vector<Memory> allocations(plan.bytes.size());
  memory_.resize(arrays.size());
  for (std::size_t array = 0; array < arrays.size(); ++array) {
    const int allocation = plan.allocation_of[array];
    if (allocation < 0) continue;
    Memory& memory = allocations[allocation];
    if (array < resident.size() && resident[array]) memory = resident[array];
    if (!memory) {
      const auto bytes = static_cast<std::size_t>(plan.bytes[allocation]);
      memory = std::make_shared<cl::Buffer>(device_.context, CL_MEM_READ_WRITE, bytes);
      if (array < is_visible.size() && is_visible[array]) {
        queue_.enqueueFillBuffer(*memory, cl_uint4{}, 0, bytes);
      }
    }
    memory_[array] = memory;
  }
}

DeviceWork::BoundLaunch DeviceWork::bind(const Launch& launch) {
  BoundLaunch bound{&launch, {}, std::vector<cl_mem>(launch.arrays.size())};
  if (launch.is_swap()) return bound;
  bound.kernel = cl::Kernel(build_.program, kernel_name(launch.kernel).c_str());
  auto position = static_cast<cl_uint>(launch.arrays.size());
  for (const auto& [type, value] : launch.numbers) {
    const DType passed = type == boolean ? i32 : type;
    std::array<std::byte, 8> bytes{};
    store_scalar(value, passed, bytes.data());
    bound.kernel.setArg(position++, size_of(passed), bytes.data());
  }
  if (launch.may_fault && fault_() == nullptr) {
    fault_ = cl::Buffer(device_.context, CL_MEM_READ_WRITE, sizeof(cl_int));
    queue_.enqueueFillBuffer(fault_, cl_int{0}, 0, sizeof(cl_int));
  }
  if (launch.may_fault) bound.kernel.setArg(position, fault_);
  return bound;
}

void DeviceWork::enqueue(BoundLaunch& bound) {
  const Launch& launch = *bound.launch;
  if (launch.is_swap()) {
    std::swap(*memory_[launch.arrays[0]], *memory_[launch.arrays[1]]);
    return;
  }
  for (cl_uint at = 0; at < launch.arrays.size(); ++at) {
    const cl::Buffer& buffer = *memory_[launch.arrays[at]];
    if (std::exchange(bound.buffers[at], buffer()) != buffer()) bound.kernel.setArg(at, buffer);
  }
  cl::Event previous;
  const bool is_milestone = ++launches_ % launches_to_a_milestone == 0;
  if (is_milestone) std::swap(previous, milestone_);
  queue_.enqueueNDRangeKernel(bound.kernel, cl::NullRange, launch.groups * launch.group_size,
                              launch.group_size, nullptr, is_milestone ? &milestone_ : nullptr);
  if (previous() != nullptr) previous.wait();
}

void DeviceWork::run(int routine, Index times) {
  if (const auto found = build_.code.blocked.find(routine); found != build_.code.blocked.end()) {
    run(found->second.routine, times / found->second.steps);
    times %= found->second.steps;
  }
  for (Index pass = 0; pass < times && !routines_[routine].empty(); ++pass) {
    for (BoundLaunch& launch : routines_[routine]) enqueue(launch);
  }
}

bool DeviceWork::finish() {
  cl_int fault = 0;
  if (fault_() != nullptr) queue_.enqueueReadBuffer(fault_, CL_TRUE, 0, sizeof fault, &fault);
  if (fault != 0) queue_.enqueueFillBuffer(fault_, cl_int{0}, 0, sizeof fault);
  queue_.finish();
  return fault != 0;
}

void DeviceWork::read(int array, const Box& box, std::byte* bytes) {
  for_each_region(build_.code.arrays[array], box,
                  [&](Triple origin, Triple region, std::size_t row, std::size_t slice, Index at) {
                    if (region[1] * region[2] == 1) {
                      queue_.enqueueReadBuffer(*memory_[array], CL_TRUE, origin[0], region[0],
                                               bytes + at);
                    } else {
                      queue_.enqueueReadBufferRect(*memory_[array], CL_TRUE, origin, Triple{},
                                                   region, row, slice, 0, 0, bytes + at);
                    }
                  });
}

void DeviceWork::write(int array, const Box& box, const std::byte* bytes) {
  for_each_region(build_.code.arrays[array], box,
                  [&](Triple origin, Triple region, std::size_t row, std::size_t slice, Index at) {
                    if (region[1] * region[2] == 1) {
                      queue_.enqueueWriteBuffer(*memory_[array], CL_TRUE, origin[0], region[0],
                                                bytes + at);
                    } else {
                      queue_.enqueueWriteBufferRect(*memory_[array], CL_TRUE, origin, Triple{},
                                                    region, row, slice, 0, 0, bytes + at);
                    }
                  });
}

}  // namespace tilewright::detail
