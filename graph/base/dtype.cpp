#include "graph/base/dtype.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <concepts>
#include <cstring>
#include <limits>
#include <ostream>
#include <utility>

#include "graph/base/error.hpp"

namespace tilewright::detail {
namespace {

struct Traits {
  std::string_view name;
  Kind kind;
  Index bytes;
  Index lowest = 0, highest = 0;
};

template <class T>
constexpr Traits integer_traits(std::string_view name) {
  return {name, Kind::integer, sizeof(T), std::numeric_limits<T>::min(),
          std::numeric_limits<T>::max()};
}

constexpr auto all_traits = std::to_array<Traits>({
    {"boolean", Kind::boolean, 1, 0, 1},
    integer_traits<std::int8_t>("i8"),
    integer_traits<std::uint8_t>("u8"),
    integer_traits<std::int32_t>("i32"),
    integer_traits<std::uint32_t>("u32"),
    integer_traits<std::int64_t>("i64"),
    {"f16", Kind::real, 2},
    {"bf16", Kind::real, 2},
    {"f32", Kind::real, 4},
    {"f64", Kind::real, 8},
    {"c64", Kind::complex, 8},
    {"c128", Kind::complex, 16},
});

const Traits& traits_of(DType dtype) {
  const auto position = static_cast<std::size_t>(dtype);
  if (position >= all_traits.size()) fail("{} is not a DType", static_cast<int>(dtype));
  return all_traits[position];
}

template <class T>
T get(const std::byte* bytes) {
  T value;
  std::memcpy(&value, bytes, sizeof value);
  return value;
}

template <class T>
void put(auto value, std::byte* bytes) {
  const auto narrowed = static_cast<T>(value);
  std::memcpy(bytes, &narrowed, sizeof narrowed);
}

// Truncates, and keeps inexactness in the last bit, so that a second rounding to fewer bits gives
// what a single one would.
float round_to_odd(std::floating_point auto value) {
  const auto nearest = static_cast<float>(value);
  if (nearest == value || std::isnan(nearest)) return nearest;
  auto bits = std::bit_cast<std::uint32_t>(nearest);
  if (std::abs(nearest) > std::abs(value)) --bits;
  return std::bit_cast<float>(bits | 1U);
}

template <class T>
double round_to(T value, DType real) {
  if (real == f64) return static_cast<double>(value);
  if (real == f32) return static_cast<float>(value);
  const float odd =
      round_to_odd(static_cast<std::conditional_t<std::integral<T>, long double, T>>(value));
  return real == f16 ? f16_to_float(float_to_f16(odd)) : bf16_to_float(float_to_bf16(odd));
}

Index wrap(Index value, const Traits& type) {
  if (type.bytes == 8) return value;
  const auto above_lowest =
      static_cast<std::uint64_t>(value) - static_cast<std::uint64_t>(type.lowest);
  return static_cast<Index>(above_lowest & static_cast<std::uint64_t>(type.highest - type.lowest)) +
         type.lowest;
}

Index saturate(double value, const Traits& type) {
  if (std::isnan(value)) return 0;
  if (value <= static_cast<double>(type.lowest)) return type.lowest;
  if (value >= static_cast<double>(type.highest)) return type.highest;
  return static_cast<Index>(value);
}

// With both dtypes known, the loop keeps none of their tests.
template <std::size_t Pair>
[[gnu::flatten]] void convert_all(const std::byte* in, std::byte* out, Index count) {
  constexpr auto from = DType(Pair / all_traits.size()), to = DType(Pair % all_traits.size());
  for (Index at = 0; at < count; ++at, in += size_of(from), out += size_of(to))
    store_scalar(convert(load_scalar(from, in), from, to), to, out);
}

constexpr auto converters = []<std::size_t... Pairs>(std::index_sequence<Pairs...>) {
  return std::array{&convert_all<Pairs>...};
}(std::make_index_sequence<all_traits.size() * all_traits.size()>());

}  // namespace

Kind kind_of(DType dtype) { return traits_of(dtype).kind; }
Index size_of(DType dtype) { return traits_of(dtype).bytes; }
std::string_view name_of(DType dtype) { return traits_of(dtype).name; }

std::optional<DType> dtype_named(std::string_view name) {
  const auto* found = std::ranges::find(all_traits, name, &Traits::name);
  if (found == all_traits.end()) return std::nullopt;
  return static_cast<DType>(found - all_traits.begin());
}

DType part_of(DType dtype) {
  if (dtype == c64) return f32;
  return dtype == c128 ? f64 : dtype;
}

DType promote(DType a, DType b) {
  const auto [low, high] = std::minmax(a, b);
  if (low == i8 && high == u8) return i32;
  if ((low == i8 || low == i32) && high == u32) return i64;
  if (low == f16 && high == bf16) return f32;
  if (low == f64 && high == c64) return c128;
  return high;
}

Scalar convert(Scalar value, DType from, DType to) {
  const bool whole = kind_of(from) <= Kind::integer;
  const double imag = kind_of(from) == Kind::complex ? value.imag : 0;
  const Traits& type = traits_of(to);
  if (type.kind == Kind::boolean) {
    return {.integer = (whole ? value.integer != 0 : value.real != 0 || imag != 0) ? 1 : 0};
  }
  if (type.kind == Kind::integer) {
    return {.integer = whole ? wrap(value.integer, type) : saturate(value.real, type)};
  }
  const DType part = part_of(to);
  return {.real = whole ? round_to(value.integer, part) : round_to(value.real, part),
          .imag = type.kind == Kind::complex ? round_to(imag, part) : 0};
}

Scalar load_scalar(DType dtype, const std::byte* bytes) {
  // clang-format off
  switch (dtype) {
    case boolean: return {.integer = get<std::uint8_t>(bytes) != 0 ? 1 : 0};
    case i8:      return {.integer = get<std::int8_t>(bytes)};
    case u8:      return {.integer = get<std::uint8_t>(bytes)};
    case i32:     return {.integer = get<std::int32_t>(bytes)};
    case u32:     return {.integer = get<std::uint32_t>(bytes)};
    case i64:     return {.integer = get<std::int64_t>(bytes)};
    case f16:     return {.real = f16_to_float(get<std::uint16_t>(bytes))};
    case bf16:    return {.real = bf16_to_float(get<std::uint16_t>(bytes))};
    case f32:     return {.real = get<float>(bytes)};
    case f64:     return {.real = get<double>(bytes)};
    case c64:     return {.real = get<float>(bytes), .imag = get<float>(bytes + 4)};
    case c128:    return {.real = get<double>(bytes), .imag = get<double>(bytes + 8)};
  }
  // clang-format on
  broken();
}

void store_scalar(Scalar value, DType dtype, std::byte* bytes) {
  // clang-format off
  switch (dtype) {
    case boolean:
    case i8:
    case u8:   put<std::uint8_t>(value.integer, bytes); break;
    case i32:
    case u32:  put<std::uint32_t>(value.integer, bytes); break;
    case i64:  put<std::int64_t>(value.integer, bytes); break;
    case f16:  put<std::uint16_t>(float_to_f16(static_cast<float>(value.real)), bytes); break;
    case bf16: put<std::uint16_t>(float_to_bf16(static_cast<float>(value.real)), bytes); break;
    case f32:  put<float>(value.real, bytes); break;
    case f64:  put<double>(value.real, bytes); break;
    case c64:  put<float>(value.real, bytes); put<float>(value.imag, bytes + 4); break;
    case c128: put<double>(value.real, bytes); put<double>(value.imag, bytes + 8); break;
  }
  // clang-format on
}

void convert(const std::byte* in, DType from, std::byte* out, DType to, Index count) {
  if (from == to && from != boolean) {  // any non-zero byte from outside is true
    std::copy_n(in, count * size_of(from), out);
    return;
  }
  const auto pair =
      static_cast<std::size_t>(from) * all_traits.size() + static_cast<std::size_t>(to);
  converters.at(pair)(in, out, count);
}

float f16_to_float(std::uint16_t half) {
  const std::uint32_t sign = (half & 0x8000U) << 16;
  const std::uint32_t magnitude = half & 0x7fffU;
  if (magnitude >= 0x7c00U) return std::bit_cast<float>(sign | 0x7f800000U | magnitude << 13);
  // The scale is the difference of the exponent biases, and normalises subnormals too.
  return std::bit_cast<float>(sign | magnitude << 13) * 0x1p112F;
}

std::uint16_t float_to_f16(float value) {
  const auto bits = std::bit_cast<std::uint32_t>(value);
  const float magnitude = std::abs(value);
  std::uint32_t half = 0x7e00U;
  if (magnitude < 0x1p-14F) {
    // Beside one half, a float's last place is f16's smallest subnormal.
    half = std::bit_cast<std::uint32_t>(magnitude + 0.5F) & 0x7ffU;
  } else if (!std::isnan(value)) {
    const std::uint32_t rebiased = (bits & 0x7fffffffU) - (112U << 23);
    half = std::min((rebiased + 0xfffU + (rebiased >> 13 & 1U)) >> 13, 0x7c00U);
  }
  return static_cast<std::uint16_t>((bits >> 16 & 0x8000U) | half);
}

float bf16_to_float(std::uint16_t half) { return std::bit_cast<float>(std::uint32_t{half} << 16); }

std::uint16_t float_to_bf16(float value) {
  const auto bits = std::bit_cast<std::uint32_t>(value);
  if (std::isnan(value)) return static_cast<std::uint16_t>(bits >> 16 | 0x40U);
  return static_cast<std::uint16_t>((bits + 0x7fffU + (bits >> 16 & 1U)) >> 16);
}

std::string text(Scalar value, DType dtype) {
  const auto digits = [&](double part) {
    return part_of(dtype) == f64 ? fmt::to_string(part) : fmt::to_string(static_cast<float>(part));
  };
  if (dtype == boolean) return value.integer != 0 ? "true" : "false";
  if (kind_of(dtype) == Kind::integer) return fmt::to_string(value.integer);
  if (kind_of(dtype) == Kind::real) return digits(value.real);
  return fmt::format("({}{}{}i)", digits(value.real), std::signbit(value.imag) ? "" : "+",
                     digits(value.imag));
}

}  // namespace tilewright::detail

std::ostream& tilewright::operator<<(std::ostream& out, DType dtype) {
  return out << detail::name_of(dtype);
}
