// Apart from the rest of its header, since the MPI plugin has a copy too.
#include <algorithm>
#include <chrono>
#include <thread>

#include "runtime/comm/communicator.hpp"

namespace tilewright::detail {

void wait_until(const std::function<bool()>& is_done) {
  using namespace std::chrono_literals;
  using Clock = std::chrono::steady_clock;
  Clock::time_point last_progress = Clock::now();
  for (Clock::time_point before = last_progress; !is_done(); before = Clock::now()) {
    // MPI may pass a long message in pieces, a few to each poll. Such a poll takes longer.
    const Clock::time_point now = Clock::now();
    if (now - before > 5us) last_progress = now;
    const Clock::duration waited = now - last_progress;
    if (waited > 1ms) {
      std::this_thread::sleep_for(std::min<Clock::duration>(waited / 8, 1ms));
    } else if (waited > 20us) {
      std::this_thread::yield();
    }
  }
}

}  // namespace tilewright::detail
