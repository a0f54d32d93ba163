// A nest seen as a batch of matrix products: result[batch, m, n] sums two factors' product over k.
#pragma once

#include "codegen/kernel/context.hpp"
#include "codegen/nest/nest.hpp"

namespace tilewright::detail {

// Loops that count as one, outermost first.
struct Axis {
  std::vector<int> loops;
  Shape extents;

  [[nodiscard]] Index size() const { return product(extents); }
  void place(const IndexExpr& position, Indices& point) const;
};

struct Factor {
  int value = -1;
  Axis free;        // m or n: the parallel loops that the other factor does not use
  Index reach = 0;  // how far along them it may be read: a packed factor is padded
};

struct Contraction {
  Nest nest;
  int sum = -1;
  Axis batch, k;
  std::array<Factor, 2> factors;  // of m, and of n, along which stores are dense

  [[nodiscard]] DType type() const { return nest.body[sum].type; }
  [[nodiscard]] Index size(int side) const { return factors[side].free.size(); }
  // The point at which a factor is evaluated.
  [[nodiscard]] Indices point(int side, const IndexExpr& in_batch, const IndexExpr& in_free,
                              const IndexExpr& in_k) const;
};

// Nothing unless the nest is one sum of products, and each factor has a free loop.
std::optional<Contraction> find_contraction(const Nest&, const std::vector<Buffer>&);

// Whether the factor's neighbours in memory lie along k, rather than its free axis.
bool runs_along_k(const Contraction&, int side, const std::vector<Buffer>&);
// The longest aligned runs, up to `most` elements, in which all of the factor's loads can be made.
Index chunk_length(const Contraction&, int side, bool along_k, Index most);
// Whether the factor is a load of that type, and each of those runs lies side by side in memory.
bool is_plain_copy(const Contraction&, int side, bool along_k, Index length, DType,
                   const std::vector<Buffer>&);
// f16 or bf16, if that type holds every value of both factors.
std::optional<DType> narrow_type(const std::vector<Value>&, std::array<int, 2> factors,
                                 const std::vector<Buffer>&);
Index epilogue_length(const Contraction&);  // in values

// Whether a copy of the factor is about as small as what it reads. That of a window is not.
bool is_packable(const Contraction&, int side, const std::vector<Buffer>&);
// Makes the factor a load from a new array, and gives the nest that fills it. That is
// [batch, k, free] or, for the bytes that tensor cores take, [batch, free, k].
Nest pack(Contraction&, int side, DType, Context&);
// Makes a window's channels the innermost loop of their axis, if they lie side by side in memory.
// Says whether that has changed an axis.
bool follow_channels(Contraction&, const std::vector<Buffer>&);
// Orders k so that a k-tile lies under one tap of a window, and so under one guard.
Contraction with_taps_outside_k_tiles(Contraction);

// The stores that a finished sum leads to; or, given an array, its store as a partial result.
std::vector<Store> stores_of(const Contraction&, Body&, int sum, const Indices& point,
                             const std::array<Guard, 2>& exists, int partials,
                             const IndexExpr& split);

}  // namespace tilewright::detail
