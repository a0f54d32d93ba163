// Work that has been compiled for one device, with the memory that it runs in.
#pragma once

#include "runtime/build.hpp"

namespace tilewright::detail {

// A swap changes the buffer, so whoever shares an array shares this handle.
using Memory = std::shared_ptr<cl::Buffer>;

// Its calls throw cl::Error; see `checked`.
class DeviceWork {
 public:
  // The first arrays use `resident`, where that is not null. Other visible arrays start as zeros.
  DeviceWork(const OpenClDevice&, cl::CommandQueue, const Work&, const Options&,
             const std::vector<Memory>& resident = {});

  // Enqueues it, and waits only when the queue grows long.
  void run(int routine, Index times = 1);
  // Waits for the queue. True when an index has been out of range since the last call.
  [[nodiscard]] bool finish();

  // `bytes` holds the box, row-major. Both wait.
  void read(int array, const Box&, std::byte* bytes);
  void write(int array, const Box&, const std::byte* bytes);

  [[nodiscard]] const Memory& memory(int array) const { return memory_[array]; }

 private:
  struct BoundLaunch {
    const Launch* launch;
    cl::Kernel kernel;
    std::vector<cl_mem> buffers;  // as last bound
  };

  void allocate(const std::vector<bool>& is_visible, const std::vector<Memory>& resident);
  BoundLaunch bind(const Launch&);
  void enqueue(BoundLaunch&);

  const OpenClDevice& device_;
  cl::CommandQueue queue_;
  Build build_;
  std::vector<Memory> memory_;  // [array]
  std::vector<std::vector<BoundLaunch>> routines_;
  cl::Buffer fault_;
  Index launches_ = 0;
  cl::Event milestone_;
};

}  // namespace tilewright::detail
