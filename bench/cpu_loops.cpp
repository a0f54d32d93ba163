#include "bench/cpu_loops.hpp"

#include <oneapi/tbb/parallel_for.h>

#include <numeric>

// One binary then suits any machine that it is carried to. Clang refuses to flatten a clone.
#if defined(__x86_64__) && !defined(__clang__)
#define WIDEST_VECTORS [[gnu::target_clones("avx512f", "avx2", "default"), gnu::flatten]]
#else
#define WIDEST_VECTORS
#endif

namespace bench::cpu {
namespace {

using tilewright::Index;

constexpr Index chunk = 1 << 15, lanes = 64;

void in_parallel(Index count, const std::function<void(Index)>& body) {
  tbb::parallel_for(Index{0}, count, body);
}

void in_chunks(Index size, const std::function<void(Index begin, Index count)>& body) {
  in_parallel((size + chunk - 1) / chunk,
              [&](Index i) { body(i * chunk, std::min(chunk, size - i * chunk)); });
}

double total_of_chunks(Index size, const std::function<float(Index begin, Index count)>& total) {
  std::vector<double> totals(size / chunk + 1);
  in_chunks(size, [&](Index begin, Index count) { totals[begin / chunk] = total(begin, count); });
  return std::reduce(totals.begin(), totals.end());
}

// Several vectors of running sums, so that no addition waits for the one before.
float total_of_terms(Index count, auto term) {
  std::array<float, lanes> sums{};
  Index i = 0;
  for (; i + lanes <= count; i += lanes) {
    for (Index lane = 0; lane < lanes; ++lane) sums[lane] += term(i + lane);
  }
  float tail = 0;
  for (; i < count; ++i) tail += term(i);
  return std::reduce(sums.begin(), sums.end(), tail);
}

WIDEST_VECTORS void add_run(const float* a, const float* b, float* out, Index count) {
  for (Index i = 0; i < count; ++i) out[i] = a[i] + b[i];
}
WIDEST_VECTORS void subtract_run(const float* a, const float* b, float* out, Index count) {
  for (Index i = 0; i < count; ++i) out[i] = a[i] - b[i];
}
WIDEST_VECTORS float sum_run(const float* a, Index count) {
  return total_of_terms(count, [=](Index i) { return a[i]; });
}
WIDEST_VECTORS float dot_run(const float* a, const float* b, Index count) {
  return total_of_terms(count, [=](Index i) { return a[i] * b[i]; });
}

constexpr Index side = 64;  // of the blocks that are transposed within the first-level cache

WIDEST_VECTORS void transpose_band(const float* __restrict band, Index height, Index rows,
                                   Index columns, float* __restrict out) {
  for (Index first = 0; first < columns; first += side) {
    for (Index j = first; j < std::min(first + side, columns); ++j) {
      for (Index i = 0; i < height; ++i) out[j * rows + i] = band[i * columns + j];
    }
  }
}

WIDEST_VECTORS void heat_plane(const float* __restrict u, Index ny, Index nz,
                               float* __restrict next) {
  for (Index y = 1; y < ny - 1; ++y) {
    for (Index at = y * nz + 1; at < (y + 1) * nz - 1; ++at) {
      next[at] = 0.4F * u[at] + 0.1F * (u[at + ny * nz] + u[at - ny * nz] + u[at + nz] +
                                        u[at - nz] + u[at + 1] + u[at - 1]);
    }
  }
}

template <class Real>
WIDEST_VECTORS void update_plane(examples::YeeLoops<Real>& yee, Index x, bool electric) {
  electric ? yee.update_e(x) : yee.update_h(x);
}

template <class Real>
void two_passes(examples::YeeLoops<Real>& yee) {
  for (const bool electric : {false, true}) {
    in_parallel(yee.cells[0], [&](Index x) { update_plane(yee, x, electric); });
  }
}

}  // namespace

void add(std::span<const float> a, std::span<const float> b, std::span<float> out) {
  in_chunks(std::ssize(a),
            [&](Index at, Index count) { add_run(&a[at], &b[at], &out[at], count); });
}

void subtract_row(std::span<const float> rows, std::span<const float> row, std::span<float> out) {
  const Index width = std::ssize(row);
  in_parallel(std::ssize(rows) / width,
              [&](Index i) { subtract_run(&rows[i * width], row.data(), &out[i * width], width); });
}

double sum(std::span<const float> a) {
  return total_of_chunks(std::ssize(a),
                         [&](Index at, Index count) { return sum_run(&a[at], count); });
}

double dot(std::span<const float> a, std::span<const float> b) {
  return total_of_chunks(std::ssize(a),
                         [&](Index at, Index count) { return dot_run(&a[at], &b[at], count); });
}

void transpose(std::span<const float> matrix, Index columns, std::span<float> out) {
  const Index rows = std::ssize(matrix) / columns;
  in_parallel((rows + side - 1) / side, [&](Index band) {
    const Index first = band * side;
    transpose_band(&matrix[first * columns], std::min(side, rows - first), rows, columns,
                   &out[first]);
  });
}

void heat(std::span<const float> u, const tilewright::Shape& cells, std::span<float> next) {
  const Index plane = cells[1] * cells[2];
  in_parallel(cells[0] - 2, [&](Index x) {
    heat_plane(&u[(x + 1) * plane], cells[1], cells[2], &next[(x + 1) * plane]);
  });
}

void step(examples::YeeLoops<float>& yee) { two_passes(yee); }
void step(examples::YeeLoops<double>& yee) { two_passes(yee); }

}  // namespace bench::cpu
