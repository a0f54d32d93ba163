// Host values of any dtype, and how to compare them.
#pragma once

#include <array>
#include <limits>
#include <sstream>

#include <tilewright/tilewright.hpp>

namespace tilewright::testing {

inline constexpr std::array all_dtypes = {boolean, i8,   u8,  i32, u32, i64,
                                          f16,     bf16, f32, f64, c64, c128};
inline constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();
inline constexpr double infinity = std::numeric_limits<double>::infinity();

enum class Kind { boolean, integer, real, complex };
Kind kind_of(DType);

// One element of any dtype, exactly: a long double holds every i64 and every f64.
struct Value {
  Value() = default;
  template <Number T>
  Value(T number) : re(number) {}
  template <class T>
  Value(std::complex<T> number) : re(number.real()), im(number.imag()) {}

  template <Number T>
  [[nodiscard]] T as() const {
    if constexpr (std::is_arithmetic_v<T>) {
      return static_cast<T>(re);
    } else {
      return T(re, im);
    }
  }

  long double re = 0, im = 0;
};
using Values = std::vector<Value>;

template <class Numbers>
Values values_of(const Numbers& numbers) {
  return Values(numbers.begin(), numbers.end());
}

Values read(Engine&, const Tensor&);
void write(Engine&, const Tensor& view, const Values&);
// The callback sees the stream's values, and may change them.
void connect(Engine&, const std::string& stream, DType, std::function<void(Values&)>);

// Empty when the two agree, or else where they first differ. With no tolerance they must have the
// same bits, except that all NaNs are alike. A tolerance is relative for values above 1.
std::string difference(const Values& got, const Values& expected, double tolerance = 0);

template <class Printable>
std::string text(const Printable& value) {
  std::ostringstream out;
  out << value;
  return out.str();
}
std::string text(const Shape&);

// Row-major indexing, for plain loops.
Index size_of(const Shape&);
Index flat_index(const Shape& index, const Shape& shape);
std::vector<Shape> indices_of(const Shape&);

}  // namespace tilewright::testing
