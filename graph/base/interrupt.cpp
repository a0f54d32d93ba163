#include "graph/base/interrupt.hpp"

#include <utility>

namespace tilewright::detail {
namespace {

thread_local InterruptScope::Poll current_poll = nullptr;

}  // namespace

InterruptScope::InterruptScope(Poll poll) : outer_(std::exchange(current_poll, poll)) {}
InterruptScope::~InterruptScope() { current_poll = outer_; }

void check_interrupt() {
  if (current_poll != nullptr) current_poll();
}

bool is_interruptible() { return current_poll != nullptr; }

}  // namespace tilewright::detail
