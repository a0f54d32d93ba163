// A stage that sorts or transforms whole lines, ready to run on one tile's memory.
#pragma once

#include "sim/exec/stage_code.hpp"

namespace tilewright::detail {

// One stage gathers the operands, the host works on the lines, and another stores the results.
class LineCode {
 public:
  static bool suits(const Stage&);
  LineCode(const Stage&, std::span<const LocalArray>);
  LineCode(const LineCode&) = delete;
  LineCode& operator=(const LineCode&) = delete;

  void run(Index workers, Batch& scratch);

 private:
  void sort_line(Index first);

  Value op_;
  DType dtype_;
  Index length_;
  std::vector<std::byte> lines_;
  Shape positions_;  // of a sort
  std::vector<StageCode> halves_;
};

}  // namespace tilewright::detail
