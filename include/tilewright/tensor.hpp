// Tensors and their views.
#pragma once

#include <initializer_list>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include <tilewright/types.hpp>

namespace tilewright {

namespace detail {
struct Node;
std::shared_ptr<const Node> weak_number(bool), weak_number(std::int64_t),
    weak_number(std::uint64_t), weak_number(double), weak_number(std::complex<double>);

template <Number T>
using Widest = std::conditional_t<
    std::same_as<T, bool>, bool,
    std::conditional_t<
        std::is_integral_v<T>, std::conditional_t<std::is_signed_v<T>, std::int64_t, std::uint64_t>,
        std::conditional_t<std::is_floating_point_v<T>, double, std::complex<double>>>>;
}  // namespace detail

// Half-open. Negative counts from the end. A bound past the axis is an Error. step >= 1.
struct Range {
  std::optional<Index> begin = {}, end = {};
  Index step = 1;
};

// A cheap, immutable handle. A tensor is a formula, not a snapshot: it is evaluated each time an
// assignment that uses it runs. A view of variables with no element twice can be assigned to.
class Tensor {
 public:
  Tensor() = default;  // a placeholder; using it is an Error
  template <Number T>
  Tensor(T scalar)  // weakly typed: x * 0.5 keeps x's floating type
      : node_(detail::weak_number(static_cast<detail::Widest<T>>(scalar))) {}
  Tensor(const Tensor&) = default;
  Tensor& operator=(const Tensor&) & = default;  // `x[0] = y` would do nothing, so it is refused
  ~Tensor() = default;

  [[nodiscard]] const Shape& shape() const;
  [[nodiscard]] DType dtype() const;
  [[nodiscard]] int ndim() const;
  [[nodiscard]] Index size() const;
  [[nodiscard]] std::string name() const;  // of a variable or a named formula; else empty

  [[nodiscard]] Tensor operator[](Index i) const;       // drops axis 0
  [[nodiscard]] Tensor index(int axis, Index i) const;  // drops `axis`
  [[nodiscard]] Tensor slice(int axis, Range) const;
  [[nodiscard]] Tensor slice(std::initializer_list<Range> leading_axes) const;
  [[nodiscard]] Tensor slice(std::span<const Range> leading_axes) const;
  [[nodiscard]] Tensor reshape(Shape) const;  // one -1 is inferred
  [[nodiscard]] Tensor flatten() const;
  [[nodiscard]] Tensor expand_dims(int axis) const;
  [[nodiscard]] Tensor transpose() const;  // reverses the axes
  [[nodiscard]] Tensor permute(Axes) const;
  [[nodiscard]] Tensor reverse(int axis) const;
  [[nodiscard]] Tensor broadcast_to(Shape) const;

  // Hidden friends, so that they never capture two plain numbers. For == and != see equal().
  friend Tensor operator+(const Tensor&, const Tensor&);
  friend Tensor operator-(const Tensor&, const Tensor&);
  friend Tensor operator*(const Tensor&, const Tensor&);
  friend Tensor operator/(const Tensor&, const Tensor&);
  friend Tensor operator%(const Tensor&, const Tensor&);
  friend Tensor operator<(const Tensor&, const Tensor&);
  friend Tensor operator<=(const Tensor&, const Tensor&);
  friend Tensor operator>(const Tensor&, const Tensor&);
  friend Tensor operator>=(const Tensor&, const Tensor&);
  friend Tensor operator&(const Tensor&, const Tensor&);
  friend Tensor operator|(const Tensor&, const Tensor&);
  friend Tensor operator^(const Tensor&, const Tensor&);
  friend Tensor operator<<(const Tensor&, const Tensor&);
  friend Tensor operator>>(const Tensor&, const Tensor&);
  friend Tensor operator-(const Tensor&);
  friend Tensor operator~(const Tensor&);
  friend Tensor operator!(const Tensor&);

  friend std::ostream& operator<<(std::ostream&, const Tensor&);  // the formula, not its values

 private:
  friend detail::Internals;
  std::shared_ptr<const detail::Node> node_;
};

}  // namespace tilewright
