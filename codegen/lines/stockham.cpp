// Stockham's form needs no reordering. In a pass of radix r, after passes whose radices multiply to
// `span`, butterfly j reads elements j + m · n / r, turns each by m · (j % span) / (span · r) of a
// circle, and writes them `span` apart. So the first pass can read global memory and the last can
// write it, with neighbouring work-items on neighbouring elements.
#include "codegen/lines/stockham.hpp"

#include <algorithm>
#include <utility>

namespace tilewright::detail {
namespace {

constexpr Index longest_butterfly = 16, largest_prime = 31;

Index element_bytes(DType part) { return 2 * size_of(part); }

// Of a group. A GPU's holds them in registers between passes, and a CPU's in a second buffer.
Index most_elements(DType part, const DeviceTraits& device) {
  const Index bytes =
      device.kind == DeviceKind::gpu
          ? std::min(device.usable_local_bytes() * 3 / 4, group_size_on(device, 512) * 256)
          : std::min<Index>(device.local_bytes / 3, 256 << 10);
  return std::max<Index>(bytes / element_bytes(part), 2 * largest_prime);
}

std::optional<Shape> radices_up_to(Index n, Index passes, Index most) {
  if (n == 1) return Shape();
  for (Index radix = 2; passes > 0 && radix <= std::min(most, n); ++radix) {
    if (n % radix != 0) continue;
    if (std::optional<Shape> rest = radices_up_to(n / radix, passes - 1, radix)) {
      rest->insert(rest->begin(), radix);
      return rest;
    }
  }
  return std::nullopt;
}

class Stockham {
 public:
  Stockham(const FourierLines& lines, Context& context, const ComplexTable* filter)
      : lines_(lines),
        context_(context),
        filter_(filter),
        n_(lines.length),
        bytes_(element_bytes(lines.type)) {
    const Shape radices = radices_of(n_).value();
    for (Index span = 1; const Index radix : radices)
      passes_.push_back({radix, std::exchange(span, span * radix)});
    if (passes_.empty()) passes_.push_back({1, 1});
    if (filter) {
      // The second transform starts with the radix on which the first ends, in the same registers.
      passes_.back().filters = true;
      Index span = radices.back();
      for (auto radix = radices.rbegin() + 1; radix != radices.rend(); ++radix)
        passes_.push_back({*radix, std::exchange(span, span * *radix)});
    }
    choose_shape(radices.empty() ? 1 : radices.front());
  }

  Launch build() {
    GroupKernel kernel(context_, lines_, ceil_div(lines_.count(), rows_), size_);
    for (std::size_t at = 0; at < passes_.size(); ++at) {
      const Pass& pass = passes_[at];
      const auto buffer = [&](std::size_t of) {
        return kernel.local(size_ == 1 && of % 2 == 1 ? "other_lines" : "lines", {lines_.type, 2},
                            rows_ * pitch_);
      };
      const int from = at == 0 ? -1 : buffer(at - 1),
                to = at + 1 == passes_.size() ? -1 : buffer(at);
      const bool across = from < 0 ? lines_.loads_across
                          : to < 0 ? lines_.stores_across
                                   : is_across();
      const std::optional<ComplexTable> twiddles = twiddles_of(pass);
      bool has_read = size_ == 1 || from < 0 || to < 0;
      kernel.share(
          rows_ * n_ / pass.radix,
          [&](const IndexExpr& piece, const Guard&) {
            return read(kernel, pass, locate(pass, piece, across), from);
          },
          [&](const IndexExpr& piece, const Guard& exists, const Values& values) {
            if (!std::exchange(has_read, true)) kernel.sync();
            const Butterfly own = locate(pass, piece, across);
            write(kernel, pass, own, transform(kernel, pass, own, values, twiddles), to, exists);
          });
      if (to >= 0) kernel.sync();
    }
    return kernel.finish();
  }

 private:
  struct Pass {
    Index radix, span;
    bool filters = false;
  };
  struct Butterfly {
    IndexExpr row, number;
  };

  [[nodiscard]] bool is_across() const { return lines_.loads_across || lines_.stores_across; }

  void choose_shape(Index radix) {
    const DeviceTraits& device = context_.device;
    const bool is_gpu = device.kind == DeviceKind::gpu;
    const Index usual = (is_gpu ? 16384 : 8192) / bytes_;
    rows_ = std::min(usual / n_, ceil_div(lines_.count(), device.compute_units));
    if (is_across())
      rows_ = floor_power(
          std::max(rows_, (n_ * bank_bytes <= 65536 ? bank_bytes : cache_line) / bytes_));
    rows_ = std::clamp<Index>(std::min(rows_, most_elements(lines_.type, device) / n_), 1,
                              lines_.count());
    if (is_across()) rows_ = floor_power(rows_);

    const Index butterflies = ceil_div(rows_ * n_, std::max<Index>(radix, 8));
    size_ = is_gpu ? even_piece(butterflies, group_size_on(device, 512),
                                std::min(device.gpu.warp, device.max_group))
                   : 1;

    // A pass of radix 1 only moves elements, where the others would not touch neighbours.
    const auto is_scattered = [&](const Pass& pass, bool across) {
      return is_gpu && !across && pass.radix > 1 && n_ / pass.radix * bytes_ < cache_line;
    };
    if (is_scattered(passes_.back(), lines_.stores_across) ||
        (passes_.size() == 1 && lines_.loads_across != lines_.stores_across))
      passes_.push_back({1, 1});
    if (is_scattered(passes_.front(), lines_.loads_across)) passes_.insert(passes_.begin(), {1, 1});

    // Gaps spread a first pass's stores over the banks, and the pitch spreads the lines.
    const Index banks = bank_bytes / bytes_;
    gap_every_ = is_gpu && radix % 2 == 0 ? std::max(banks, radix & -radix) : n_;
    const Index wanted =
        is_across() ? std::max<Index>(banks / rows_, 1) : std::max<Index>(n_ / radix, 1);
    pitch_ = n_ + (n_ - 1) / gap_every_;
    if (wanted < banks) pitch_ += floor_mod(wanted - pitch_, banks);
  }

  // A work-item past the last butterfly repeats another.
  [[nodiscard]] Butterfly locate(const Pass& pass, const IndexExpr& piece, bool across) const {
    const Index each = n_ / pass.radix;
    return across ? Butterfly{piece % rows_, piece / rows_ % each}
                  : Butterfly{piece / each % rows_, piece % each};
  }

  [[nodiscard]] IndexExpr place(const IndexExpr& row, const IndexExpr& element) const {
    return row * pitch_ + element + element / gap_every_;
  }

  // [m - 1][j % span]
  std::optional<ComplexTable> twiddles_of(const Pass& pass) {
    if (pass.span == 1) return std::nullopt;
    Spectrum roots;
    for (Index m = 1; m < pass.radix; ++m) {
      for (Index k = 0; k < pass.span; ++k)
        roots.push_back(root_of_unity(m * k, pass.span * pass.radix));
    }
    return ComplexTable(context_, lines_.type, roots);
  }

  Values read(GroupKernel& kernel, const Pass& pass, const Butterfly& own, int from) const {
    Values values;
    for (Index m = 0; m < pass.radix; ++m) {
      const IndexExpr element = own.number + m * (n_ / pass.radix);
      if (from < 0) {
        std::ranges::copy(lines_.load(kernel, lines_.at(kernel.number * rows_ + own.row, element)),
                          std::back_inserter(values));
        continue;
      }
      const ir::Expr both = kernel.let("z", kernel.element(from, place(own.row, element)));
      values.insert(values.end(),
                    {kernel.named(ir::extract(both, 0)), kernel.named(ir::extract(both, 1))});
    }
    return values;
  }

  Complexes transform(GroupKernel& kernel, const Pass& pass, const Butterfly& own,
                      const Values& values, const std::optional<ComplexTable>& twiddles) const {
    Complexes x;
    for (Index m = 0; m < pass.radix; ++m) {
      x.push_back(complex_of(kernel, {values[2 * m], values[2 * m + 1]}));
      if (twiddles && m > 0)
        x[m] =
            times(kernel, x[m], twiddles->at(kernel, own.number % pass.span + (m - 1) * pass.span));
    }
    x = butterfly(kernel, x);
    if (!pass.filters) return x;
    for (Index m = 0; m < pass.radix; ++m)
      x[m] = times(kernel, x[m], filter_->at(kernel, own.number + m * pass.span)).swapped();
    return butterfly(kernel, x);
  }

  void write(GroupKernel& kernel, const Pass& pass, const Butterfly& own, const Complexes& x,
             int to, const Guard& exists) const {
    const Index span = pass.filters ? 1 : pass.span;
    std::vector<Store> stores;
    for (Index m = 0; m < pass.radix; ++m) {
      const IndexExpr element = (own.number / span * pass.radix + m) * span + own.number % span;
      if (to >= 0) {
        kernel.store(to, place(own.row, element), ir::pack({x[m].real, x[m].imag}), exists);
        continue;
      }
      LinePoint point = lines_.at(kernel.number * rows_ + own.row, element);
      point.exists.require(exists);
      std::ranges::move(lines_.store(kernel, point, values_of(kernel, x[m])),
                        std::back_inserter(stores));
    }
    kernel.write(stores);
  }

  const FourierLines& lines_;
  Context& context_;
  const ComplexTable* filter_;
  Index n_, bytes_;
  std::vector<Pass> passes_;
  Index rows_ = 1, size_ = 1, gap_every_ = 1, pitch_ = 1;
};

}  // namespace

ComplexTable::ComplexTable(Context& context, DType part, const Spectrum& values)
    : part_(part),
      array_(context.add_scratch(promote(part, c64), std::ssize(values))),
      bytes_(std::make_shared<std::vector<std::byte>>(values.size() * element_bytes(part))) {
  convert(std::as_bytes(std::span(values)).data(), c128, bytes_->data(), promote(part, c64),
          std::ssize(values));
}

Complex ComplexTable::at(KernelBuilder& kernel, const IndexExpr& index, const Guard& guard) const {
  const ir::Expr from = ir::address(kernel.table(array_, bytes_), index * 2);
  const ir::Expr both = kernel.let("w", ir::load({part_, 2}, from, ir::condition(guard)));
  return {ir::extract(both, 0), ir::extract(both, 1)};
}

Complex complex_of(KernelBuilder& kernel, const Values& parts) {
  kernel.emit(parts);
  return {kernel.expr(parts[0]), kernel.expr(parts[1])};
}

Values values_of(KernelBuilder& kernel, const Complex& z) {
  return {kernel.named(z.real), kernel.named(z.imag)};
}

std::optional<Shape> radices_of(Index n) {
  Shape large;
  Index small = 1;
  for (Index prime = 2; prime <= largest_prime; ++prime) {
    for (; n % prime == 0; n /= prime) {
      if (prime > longest_butterfly) large.insert(large.begin(), prime);
      if (prime <= longest_butterfly) small *= prime;
    }
  }
  if (n > 1) return std::nullopt;
  for (Index passes = 0;; ++passes) {
    if (const std::optional<Shape> rest = radices_up_to(small, passes, longest_butterfly)) {
      large.insert(large.end(), rest->begin(), rest->end());
      return large;
    }
  }
}

Index longest_in_one_kernel(DType part, bool across, const DeviceTraits& device) {
  const Index rows = across ? device.gpu.sector_bytes / element_bytes(part) : 1;
  return std::max(most_elements(part, device) / rows, largest_prime);
}

Launch stockham(const FourierLines& lines, Context& context, const ComplexTable* filter) {
  return Stockham(lines, context, filter).build();
}

}  // namespace tilewright::detail
