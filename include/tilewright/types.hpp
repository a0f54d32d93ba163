// Indices, element types and the error class.
#pragma once

#include <complex>
#include <concepts>
#include <cstdint>
#include <iosfwd>
#include <stdexcept>
#include <type_traits>
#include <vector>

namespace tilewright {

using Index = std::int64_t;
using Shape = std::vector<Index>;
using Axes = std::vector<int>;  // every axis argument counts from the last when negative

enum class DType { boolean, i8, u8, i32, u32, i64, f16, bf16, f32, f64, c64, c128 };
using enum DType;

std::ostream& operator<<(std::ostream&, DType);

template <class T>
concept Number = std::is_arithmetic_v<T> || std::same_as<T, std::complex<float>> ||
                 std::same_as<T, std::complex<double>>;

// Base of everything thrown for a user's mistake or a device's failure.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// Nothing in `detail` is part of the public interface.
namespace detail {

struct Internals;

template <Number T>
constexpr DType host_dtype() {
  if constexpr (std::same_as<T, bool>) {
    return boolean;
  } else if constexpr (std::is_floating_point_v<T>) {
    return sizeof(T) == 4 ? f32 : f64;
  } else if constexpr (!std::is_integral_v<T>) {
    return sizeof(T) == 8 ? c64 : c128;
  } else if constexpr (sizeof(T) == 1) {
    return std::is_signed_v<T> ? i8 : u8;
  } else if constexpr (sizeof(T) <= 4) {
    return sizeof(T) == 4 && std::is_unsigned_v<T> ? u32 : i32;
  } else {
    return i64;
  }
}

// The C++ type in which values of T cross into the library. It is T wherever T has a dtype's bytes,
// except for bool, whose vector has no data().
template <Number T>
using Wire =
    std::conditional_t<std::same_as<T, bool>, std::uint8_t,
                       std::conditional_t<std::same_as<T, long double>, double,
                                          std::conditional_t<sizeof(T) == 2, std::int32_t, T>>>;

void check_fits_i64(std::uint64_t);

// Calls `use` with the address of the values as Wire<T>.
template <Number T, class Values, class Use>
decltype(auto) on_wire(const Values& values, Use use) {
  if constexpr (std::is_unsigned_v<T> && sizeof(T) == 8) {
    for (const T value : values) check_fits_i64(value);
  }
  if constexpr (std::same_as<Wire<T>, T>) {
    return use(std::data(values));
  } else {
    return use(std::vector<Wire<T>>(values.begin(), values.end()).data());
  }
}

}  // namespace detail
}  // namespace tilewright
