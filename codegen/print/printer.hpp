// Kernels as one OpenCL program. Before the lowering passes the text is for people alone.
#pragma once

#include <map>

#include "codegen/ir/kernel.hpp"
#include "codegen/print/spelling.hpp"

namespace tilewright::detail::ir {

// Kernels may be printed on several threads.
struct PrintedKernel {
  PrintedKernel() = default;
  PrintedKernel(const Kernel&);

  Prelude prelude;
  std::string definition;
  Index group_size = 1;
};

class ProgramPrinter {
 public:
  int add(PrintedKernel);  // returns its number; kernels with the same text share one
  [[nodiscard]] int kernels() const { return static_cast<int>(numbers_.size()); }
  [[nodiscard]] std::string text(bool exact) const;
  // Of each kernel's part of that text. They follow one another, after a prelude.
  [[nodiscard]] const std::vector<std::size_t>& lengths() const { return lengths_; }

 private:
  Prelude prelude_;
  std::string kernels_;
  std::vector<std::size_t> lengths_;
  std::map<std::pair<std::string, Index>, int> numbers_;  // [definition, group size]
};

std::string kernel_name(int number);

}  // namespace tilewright::detail::ir
