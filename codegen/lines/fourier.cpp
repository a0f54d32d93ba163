// A line that is too long for one kernel is cut in two dimensions, and one whose length has a large
// prime factor becomes a convolution.
#include "codegen/lines/fourier.hpp"

#include <algorithm>
#include <cmath>

namespace tilewright::detail {
namespace {

bool fits_one_kernel(const FourierLines& lines, const DeviceTraits& device) {
  return lines.length <=
         longest_in_one_kernel(lines.type, lines.loads_across || lines.stores_across, device);
}

// Room for all the lines between two kernels.
class Between {
 public:
  Between(const FourierLines& lines, Context& context)
      : type_(lines.type),
        line_stride_(lines.loads_across ? 1 : lines.length),
        step_stride_(lines.loads_across ? lines.count() : 1),
        array_(context.add_scratch(promote(lines.type, c64), lines.count() * lines.length)) {}

  Values load(KernelBuilder& kernel, const IndexExpr& line, const IndexExpr& step,
              const Guard& exists) const {
    return {kernel.body.load(part(line, step, 0, exists), type_),
            kernel.body.load(part(line, step, 1, exists), type_)};
  }
  std::vector<Store> store(KernelBuilder& kernel, const IndexExpr& line, const IndexExpr& step,
                           const Guard& exists, const Complex& z) const {
    const Values parts = values_of(kernel, z);
    return {{part(line, step, 0, exists), parts[0]}, {part(line, step, 1, exists), parts[1]}};
  }

 private:
  [[nodiscard]] Access part(const IndexExpr& line, const IndexExpr& step, Index which,
                            const Guard& exists) const {
    return {array_, {(line * line_stride_ + step * step_stride_) * 2 + which}, exists};
  }

  DType type_;
  Index line_stride_, step_stride_;
  int array_;
};

LinePoint only_where(const Guard& exists, LinePoint point) {
  point.exists.require(exists);
  return point;
}

// The largest divisor of n that is at most `most`.
Index divisor_up_to(Index n, Index most) {
  while (n % most != 0) --most;
  return most;
}

// exp(-2πi k j / n) for k < rows and j < columns, as the product of two short tables.
class Twiddles {
 public:
  Twiddles(Index rows, Index columns, DType type, Context& context)
      : fine_count_(rows * columns <= one_table ? columns
                                                : ceil_power(std::llround(std::sqrt(columns)))),
        coarse_count_(ceil_div(columns, fine_count_)),
        fine_(context, type, roots(rows, fine_count_, 1, rows * columns)),
        coarse_(context, type, roots(rows, coarse_count_, fine_count_, rows * columns)) {}

  Complex apply(KernelBuilder& kernel, Complex z, const IndexExpr& k, const IndexExpr& j,
                const Guard& exists) const {
    z = times(kernel, z, fine_.at(kernel, k * fine_count_ + j % fine_count_, exists));
    return coarse_count_ == 1
               ? z
               : times(kernel, z, coarse_.at(kernel, k * coarse_count_ + j / fine_count_, exists));
  }

 private:
  static constexpr Index one_table = 1 << 17;

  static Spectrum roots(Index rows, Index count, Index stride, Index n) {
    Spectrum all;
    for (Index k = 0; k < rows; ++k) {
      for (Index j = 0; j < count; ++j) all.push_back(root_of_unity(k * j * stride, n));
    }
    return all;
  }

  Index fine_count_, coarse_count_;
  ComplexTable fine_, coarse_;
};

// Each line as a matrix: its columns are transformed and turned, and then its rows, whose results
// are stored transposed.
void in_two_steps(const FourierLines& lines, Context& context, Launches& launches) {
  const Index n = lines.length, longest = longest_in_one_kernel(lines.type, true, context.device);
  // Three kernels that move whole cache lines are no slower than two that move sectors.
  const double even = n <= longest * longest ? std::sqrt(n) : std::cbrt(n);
  Index rows = divisor_up_to(n, std::min<Index>(std::llround(even), longest));
  if (rows == 1) rows = divisor_up_to(n, longest);
  const Index columns = n / rows;
  const Between between(lines, context);
  const Twiddles twiddles(rows, columns, lines.type, context);

  // `parts` short lines of each long one. The two numbers nest as the elements lie in memory.
  const auto cut = [&](Index parts, Index length, bool across) {
    FourierLines shorter = lines;
    shorter.outer = across ? parts : lines.count();
    shorter.inner = across ? lines.count() : parts;
    shorter.length = length;
    return shorter;
  };
  const auto line_and_part = [](const LinePoint& point, bool across) {
    return across ? std::pair(point.inner, point.outer) : std::pair(point.outer, point.inner);
  };

  FourierLines down = cut(columns, rows, lines.loads_across);
  down.loads_across = down.stores_across = true;
  down.load = [&](KernelBuilder& kernel, const LinePoint& point) {
    const auto [line, column] = line_and_part(point, lines.loads_across);
    return lines.load(kernel,
                      only_where(point.exists, lines.at(line, point.step * columns + column)));
  };
  down.store = [&](KernelBuilder& kernel, const LinePoint& point, const Values& z) {
    const auto [line, column] = line_and_part(point, lines.loads_across);
    return between.store(
        kernel, line, point.step * columns + column, point.exists,
        twiddles.apply(kernel, complex_of(kernel, z), point.step, column, point.exists));
  };
  schedule_fourier(down, context, launches);

  FourierLines along = cut(rows, columns, lines.stores_across);
  along.stores_across = true;
  along.load = [&](KernelBuilder& kernel, const LinePoint& point) {
    const auto [line, row] = line_and_part(point, lines.stores_across);
    return between.load(kernel, line, row * columns + point.step, point.exists);
  };
  along.store = [&](KernelBuilder& kernel, const LinePoint& point, const Values& z) {
    const auto [line, row] = line_and_part(point, lines.stores_across);
    return lines.store(kernel, only_where(point.exists, lines.at(line, point.step * rows + row)),
                       z);
  };
  schedule_fourier(along, context, launches);
}

Index convolution_length(Index n) {
  Index best = ceil_power(2 * n - 1);
  for (const Index odd : {3, 5, 9})
    best = std::min(best, odd * ceil_power(ceil_div(2 * n - 1, odd)));
  return best;
}

// Bluestein's way. The inverse transform is the forward one with the parts swapped on both sides.
void by_convolution(const FourierLines& lines, Context& context, Launches& launches) {
  FourierLines padded = lines;
  padded.length = convolution_length(lines.length);
  const ComplexTable chirps(context, lines.type, chirp(lines.length));
  const ComplexTable filter(context, lines.type, chirp_filter(lines.length, padded.length));
  const auto unpadded = [&](const LinePoint& point) {
    return only_where(below(point.step, lines.length), point);
  };
  padded.load = [&](KernelBuilder& kernel, const LinePoint& given) {
    const LinePoint point = unpadded(given);
    const int zero = kernel.body.literal(lines.type, {});
    if (point.exists.never()) return Values{zero, zero};
    Values z = lines.load(kernel, point);
    for (int& part : z) part = kernel.body.select(point.exists, part, zero);
    return values_of(
        kernel, times(kernel, complex_of(kernel, z), chirps.at(kernel, point.step, point.exists)));
  };
  padded.store = [&](KernelBuilder& kernel, const LinePoint& given, const Values& z) {
    const LinePoint point = unpadded(given);
    if (point.exists.never()) return std::vector<Store>();
    const Complex chirped =
        times(kernel, complex_of(kernel, z).swapped(), chirps.at(kernel, point.step, point.exists));
    return lines.store(kernel, point, values_of(kernel, chirped));
  };
  if (fits_one_kernel(padded, context.device))
    return launches.push_back(stockham(padded, context, &filter));

  const Between between(padded, context);
  FourierLines there = padded, back = padded;
  there.stores_across = lines.loads_across;
  there.store = [&](KernelBuilder& kernel, const LinePoint& point, const Values& z) {
    const Complex filtered =
        times(kernel, complex_of(kernel, z), filter.at(kernel, point.step, point.exists));
    return between.store(kernel, lines.number_of(point), point.step, point.exists,
                         filtered.swapped());
  };
  back.load = [&](KernelBuilder& kernel, const LinePoint& point) {
    return between.load(kernel, lines.number_of(point), point.step, point.exists);
  };
  schedule_fourier(there, context, launches);
  schedule_fourier(back, context, launches);
}

}  // namespace

void schedule_fourier(const FourierLines& lines, Context& context, Launches& launches) {
  if (!radices_of(lines.length)) return by_convolution(lines, context, launches);
  if (!fits_one_kernel(lines, context.device)) return in_two_steps(lines, context, launches);
  launches.push_back(stockham(lines, context));
}

}  // namespace tilewright::detail
