#include "examples/progress.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <string>

namespace examples {

Progress::Progress(bool shown) : shown_(shown), on_terminal_(isatty(STDERR_FILENO) != 0) {}

void Progress::show(double fraction, std::string_view note) {
  constexpr int width = 24;
  const double now = seconds();
  if (!shown_ || now - last_drawn_ < (on_terminal_ ? 0.1 : 10)) return;
  last_drawn_ = now;
  fraction = fraction > 0 ? std::min(fraction, 1.0) : 0;
  clear();
  fmt::print(stderr, "[{:<{}}] {:3.0f}%  {:.0f} s  {}{}",
             std::string(static_cast<std::size_t>(fraction * width), '#'), width, fraction * 100,
             now, note, on_terminal_ ? "" : "\n");
  drawn_ = on_terminal_;
}

void Progress::clear() {
  if (drawn_) std::fputs("\r\033[K", stderr);
  drawn_ = false;
}

double Progress::seconds() const {
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
}

}  // namespace examples
