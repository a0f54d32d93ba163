// Keeps the host a fraction of a second ahead of a device, and no more. Kernels that have been
// enqueued cannot be called back, so only then does an interrupted loop stop soon.
#pragma once

#include <chrono>
#include <vector>

#include "runtime/opencl/opencl.hpp"

namespace tilewright::detail {

class Pacer {
 public:
  explicit Pacer(cl::CommandQueue queue) : queue_(std::move(queue)) {}

  void begin_run() { ++run_; }
  // How many passes of the block to enqueue before the next call of `enqueued`.
  [[nodiscard]] Index stride(int block) { return pace_of(block).stride; }
  void enqueued(int block, Index passes);  // may wait

 private:
  using Clock = std::chrono::steady_clock;

  // The stride is learnt and kept, so that short runs soon never wait.
  struct Pace {
    Index stride = 2, run = 0, passes = 0;
    cl::Event marker;  // behind the last stride
    Clock::time_point marked;
  };
  Pace& pace_of(int block);

  cl::CommandQueue queue_;
  std::vector<Pace> paces_;  // [block]
  Index run_ = 0;
};

}  // namespace tilewright::detail
