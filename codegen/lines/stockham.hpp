// One kernel that transforms whole lines in local memory.
#pragma once

#include "codegen/lines/butterflies.hpp"
#include "codegen/lines/lines.hpp"
#include "graph/base/fourier.hpp"

namespace tilewright::detail {

// An element is its two parts, which have this type.
struct FourierLines : Lines {
  DType type = f32;
};

// Complex numbers that the host works out, and kernels read.
class ComplexTable {
 public:
  ComplexTable(Context&, DType part, const Spectrum&);
  Complex at(KernelBuilder&, const IndexExpr&, const Guard& = {}) const;

 private:
  DType part_;
  int array_;
  std::shared_ptr<std::vector<std::byte>> bytes_;
};

Complex complex_of(KernelBuilder&, const Values&);
Values values_of(KernelBuilder&, const Complex&);

// The fewest butterflies whose lengths multiply to n, longest first. None if a prime is too large.
std::optional<Shape> radices_of(Index n);

Index longest_in_one_kernel(DType, bool across, const DeviceTraits&);

// With a filter, each transform is multiplied by that, has its parts swapped, and is transformed
// again.
Launch stockham(const FourierLines&, Context&, const ComplexTable* filter = nullptr);

}  // namespace tilewright::detail
