// Stopping a long call from outside, as Python does on Ctrl-C.
#pragma once

namespace tilewright::detail {

// While it lives, `check_interrupt` on this thread calls `poll`, which throws to stop the work. A
// null `poll` holds interruptions off.
class InterruptScope {
 public:
  using Poll = void (*)();

  explicit InterruptScope(Poll poll);
  InterruptScope(const InterruptScope&) = delete;
  InterruptScope& operator=(const InterruptScope&) = delete;
  ~InterruptScope();

 private:
  Poll outer_;
};

// For long loops, at points where an exception leaves everything usable.
void check_interrupt();
bool is_interruptible();

}  // namespace tilewright::detail
