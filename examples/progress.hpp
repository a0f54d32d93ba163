// A progress bar on standard error.
#pragma once

#include <chrono>
#include <string_view>

namespace examples {

// On a terminal it redraws one line. In a log it adds a line every ten seconds.
class Progress {
 public:
  explicit Progress(bool shown);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress() { clear(); }

  void show(double fraction, std::string_view note);
  void clear();  // before other output
  [[nodiscard]] double seconds() const;

 private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  bool shown_, on_terminal_, drawn_ = false;
  double last_drawn_ = 0;
};

}  // namespace examples
