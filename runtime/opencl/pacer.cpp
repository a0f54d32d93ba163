#include "runtime/opencl/pacer.hpp"

#include <algorithm>
#include <utility>

namespace tilewright::detail {

Pacer::Pace& Pacer::pace_of(int block) {
  if (block >= std::ssize(paces_)) paces_.resize(block + 1);
  Pace& pace = paces_[block];
  if (pace.run != run_) pace = {.stride = pace.stride, .run = run_};
  return pace;
}

void Pacer::enqueued(int block, Index passes) {
  using namespace std::chrono_literals;
  constexpr Index longest_stride = 4096;
  Pace& pace = pace_of(block);
  pace.passes += passes;
  if (pace.passes < pace.stride) return;
  pace.passes = 0;

  // The device still has one stride to do when the wait ends, so it never idles.
  cl::Event marker;
  queue_.enqueueMarkerWithWaitList(nullptr, &marker);
  std::swap(marker, pace.marker);
  if (marker() != nullptr) marker.wait();
  const Clock::time_point now = Clock::now();
  const Clock::duration taken = now - std::exchange(pace.marked, now);
  if (marker() == nullptr) return;
  if (taken < 25ms) pace.stride = std::min(pace.stride * 2, longest_stride);
  if (taken > 100ms) pace.stride = std::max<Index>(pace.stride / 2, 2);
}

}  // namespace tilewright::detail
