// A device's arrays: allocating them, and moving boxes of them to and from the host.
#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <memory>
#include <type_traits>

#include "codegen/launches/array_pool.hpp"
#include "codegen/launches/memory_plan.hpp"
#include "codegen/passes/quirks.hpp"
#include "graph/base/error.hpp"
#include "runtime/opencl/executable.hpp"

namespace tilewright::detail {
namespace {

constexpr std::size_t huge_page = 2 << 20;

// A CPU's buffers are the process's own memory. With small pages a walk across rows mostly waits
// for the page tables. And if all started alike, a stencil's many fields would compete for the same
// few sets of each cache, so the start depends on the buffer's `number`.
Memory large_host_buffer(const cl::Context& context, std::size_t bytes, std::size_t number) {
  constexpr std::size_t stagger = 4096 + 640, starts = 32;
  const std::size_t offset = number % starts * stagger, pages = (offset + bytes) / huge_page;
  const auto release = [](void* block) { std::free(block); };
  std::unique_ptr<void, decltype(release)> block(
      std::aligned_alloc(huge_page, (pages + 1) * huge_page));
  if (!block) throw cl::Error(CL_OUT_OF_HOST_MEMORY, "aligned_alloc");
#ifdef MADV_HUGEPAGE
  madvise(block.get(), pages * huge_page, MADV_HUGEPAGE);
#endif
  Memory memory =
      std::make_shared<Allocation>(context, CL_MEM_READ_WRITE | CL_MEM_USE_HOST_PTR, bytes,
                                   static_cast<std::byte*>(block.get()) + offset);
  memory->setDestructorCallback([](cl_mem, void* start) { std::free(start); }, block.get());
  static_cast<void>(block.release());
  return memory;
}

using Triple = std::array<std::size_t, 3>;

// Part of an array, as OpenCL copies it. All is in bytes.
struct CopyRegion {
  Triple origin, extents;
  std::size_t row_pitch, slice_pitch;
  Index host_offset;

  [[nodiscard]] Index bytes() const {
    return static_cast<Index>(extents[0] * extents[1] * extents[2]);
  }
};

// Writes from `host` if that is const, and otherwise reads into it. It waits.
template <class Byte>
cl::Event copy_region(const cl::CommandQueue& queue, const Allocation& memory, CopyRegion region,
                      Byte* host) {
  const auto [buffer, start] = memory.start();
  region.origin[0] += start;
  const auto& [origin, extents, row, slice, offset] = region;
  const bool is_flat = extents[1] * extents[2] == 1;
  host += offset;
  cl::Event done;
  if constexpr (std::is_const_v<Byte>) {
    if (is_flat) {
      queue.enqueueWriteBuffer(buffer, CL_TRUE, origin[0], extents[0], host, nullptr, &done);
      return done;
    }
    queue.enqueueWriteBufferRect(buffer, CL_TRUE, origin, Triple{}, extents, row, slice, 0, 0, host,
                                 nullptr, &done);
  } else if (is_flat) {
    queue.enqueueReadBuffer(buffer, CL_TRUE, origin[0], extents[0], host, nullptr, &done);
  } else {
    queue.enqueueReadBufferRect(buffer, CL_TRUE, origin, Triple{}, extents, row, slice, 0, 0, host,
                                nullptr, &done);
  }
  return done;
}

// Cuts a box of an array into the three-dimensional regions that OpenCL copies.
template <class Copy>
void for_each_region(const Buffer& array, const Box& box, Copy copy) {
  if (box.empty()) return;
  Shape extents{size_of(array.dtype)};  // innermost first, in bytes, with contiguous axes merged
  Shape pitches{1};
  Index pitch = extents[0];
  Index start = 0;
  const Shape stored = array.stored_shape();
  for (std::size_t axis = box.rank(); axis-- > 0; pitch *= stored[axis]) {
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
    copy(CopyRegion{Triple{size(offset), 0, 0},
                    Triple{size(extents[0]), size(extents[1]), size(extents[2])}, size(pitches[1]),
                    size(pitches[2]), region * region_bytes});
  }
}

}  // namespace

cl::Buffer& Allocation::as_buffer() {
  if (get() == nullptr)
    cl::Buffer::operator=(home = pool.createSubBuffer(0, CL_BUFFER_CREATE_TYPE_REGION, &in_pool));
  return *this;
}

std::pair<cl::Buffer, std::size_t> Allocation::start() const {
  if (get() == nullptr) return {pool, in_pool.origin};
  return {static_cast<const cl::Buffer&>(*this), 0};
}

Memory Executable::new_memory(Index size, std::size_t number, bool is_visible) {
  const bool is_cpu = device_.about.kind == DeviceKind::cpu;
  const cl_mem_flags flags =
      CL_MEM_READ_WRITE |
      (is_cpu && has_quirk(device_.traits, QuirkId::late_allocation) ? CL_MEM_ALLOC_HOST_PTR : 0);
  const auto bytes = static_cast<std::size_t>(size);
  Memory memory = is_cpu && bytes >= 2 * huge_page
                      ? large_host_buffer(device_.context, bytes, number)
                      : std::make_shared<Allocation>(device_.context, flags, bytes);
  own_bytes_ += size;
  memory->outlives_runs = is_visible;
  if (is_visible) queue_.enqueueFillBuffer(*memory, cl_uint4{}, 0, bytes);
  return memory;
}

// A GPU zeroes the large ones while the host compiles. If they might not fit, they wait for the
// whole plan.
void Executable::allocate_variables_early(const Module& module, Index boxes) {
  if (device_.about.kind == DeviceKind::cpu) return;
  Index total = 0;
  for (const Buffer& array : module.arrays) total += allocated_bytes(array);
  if (total * boxes > device_.largest_buffer) return;
  memory_.resize(std::max(memory_.size(), module.is_visible.size()));
  for (int array = 0; array < std::ssize(module.is_visible); ++array) {
    const Index bytes = allocated_bytes(module.arrays[array]);
    if (module.is_visible[array] && bytes > largest_pooled_bytes && !memory_[array] &&
        !module.stream_slots.contains(array))
      memory_[array] = new_memory(bytes, array, true);
  }
  queue_.flush();
}

void Executable::allocate(const Module& module, Index boxes) {
  const std::vector<Buffer>& arrays = build_.code.arrays;
  const std::vector<bool>& is_visible = module.is_visible;
  const MemoryPlan plan = plan_memory(build_.code, module);
  if (plan.total() > device_.about.memory_bytes / boxes) {
    fail(
        "Engine: the variables and temporaries need {} bytes, and {} has {}; use smaller tensors, "
        "or more devices or ranks",
        plan.total() * boxes, device_.about.name, device_.about.memory_bytes);
  }
  const Buffer* largest = nullptr;
  for (std::size_t array = 0; array < arrays.size(); ++array) {
    if (plan.allocation_of[array] < 0) continue;
    if (!largest || allocated_bytes(arrays[array]) > allocated_bytes(*largest))
      largest = &arrays[array];
  }
  if (const Index bytes = largest ? allocated_bytes(*largest) : 0; bytes > device_.largest_buffer) {
    throw BufferTooLarge(
        fmt::format("Engine: '{}' {} needs {} bytes in one piece, and the largest buffer of {} is "
                    "{}; map it to more tiles, read it in slices, or use more devices or ranks",
                    largest->name, text(largest->shape), bytes, device_.about.name,
                    device_.largest_buffer),
        bytes, ceil_div(boxes * bytes, device_.largest_buffer));
  }

  std::vector<Memory> allocations(plan.bytes.size());
  memory_.resize(arrays.size());
  if (build_.code.pool_bytes > 0)
    pool_ = new_memory(build_.code.pool_bytes, plan.bytes.size(), true);
  for (const auto& [array, offset] : build_.code.pool_offsets) {
    const int allocation = plan.allocation_of[array];
    if (allocations[allocation]) continue;
    Allocation& part = *(allocations[allocation] = std::make_shared<Allocation>());
    part.pool = *pool_;
    part.in_pool = {static_cast<std::size_t>(offset),
                    static_cast<std::size_t>(plan.bytes[allocation])};
    part.outlives_runs = true;
  }
  for (std::size_t array = 0; array < arrays.size(); ++array) {
    const int allocation = plan.allocation_of[array];
    if (allocation < 0) {
      memory_[array] = nullptr;
      continue;
    }
    Memory& memory = allocations[allocation];
    if (memory_[array]) memory = memory_[array];
    if (!memory)
      memory = new_memory(plan.bytes[allocation], allocation,
                          array < is_visible.size() && is_visible[array]);
    memory_[array] = memory;
  }
}

DeviceArray Executable::lend(int array, const Box& owned, const Box& held) {
  Allocation& memory = *memory_[array];
  memory.home = memory.as_buffer();
  const Shape stored = build_.code.arrays[array].stored_shape();
  DeviceArray lent{
      memory(), {}, offset_of(stored, relative_to(owned, held).begin), row_major_strides(stored)};
  for (std::size_t axis = 0; axis < owned.rank(); ++axis)
    lent.box.push_back({owned.begin[axis], owned.end[axis]});
  return lent;
}

void Executable::send_arrays_home() {
  constexpr std::size_t most_in_transit = 64 << 20;  // bytes
  for (const Memory& memory : memory_) {
    if (!memory || memory->home() == nullptr || memory->home() == (*memory)()) continue;
    Allocation& guest = **std::ranges::find_if(
        memory_, [&](const Memory& other) { return other && (*other)() == memory->home(); });
    const std::size_t bytes =
        std::min(memory->getInfo<CL_MEM_SIZE>(), guest.getInfo<CL_MEM_SIZE>());
    if (guest.outlives_runs) {
      const cl::Buffer transit(device_.context, CL_MEM_READ_WRITE,
                               std::min(bytes, most_in_transit));
      for (std::size_t at = 0; at < bytes; at += most_in_transit) {
        const std::size_t piece = std::min(bytes - at, most_in_transit);
        queue_.enqueueCopyBuffer(guest, transit, at, 0, piece);
        queue_.enqueueCopyBuffer(*memory, guest, at, at, piece);
        queue_.enqueueCopyBuffer(transit, *memory, 0, at, piece);
      }
    } else {
      queue_.enqueueCopyBuffer(*memory, guest, 0, 0, bytes);
    }
    std::swap<cl::Buffer>(*memory, guest);
  }
}

void Executable::read(int array, const Box& box, std::byte* bytes) {
  const Buffer& from = build_.code.arrays[array];
  for_each_region(from, box, [&](const CopyRegion& region) {
    stopwatch_.time(copy_region(queue_, *memory_[array], region, bytes), RunProfile::Kind::copy,
                    "host <- " + from.name, region.bytes());
  });
}

void Executable::write(int array, const Box& box, const std::byte* bytes) {
  const Buffer& to = build_.code.arrays[array];
  for_each_region(to, box, [&](const CopyRegion& region) {
    stopwatch_.time(copy_region(queue_, *memory_[array], region, bytes), RunProfile::Kind::copy,
                    to.name + " <- host", region.bytes());
  });
}

}  // namespace tilewright::detail
