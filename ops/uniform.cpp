// Random numbers as a hash of the seed and the element's position, so that no mapping changes them.
#include <cmath>
#include <numbers>

#include <tilewright/ops.hpp>
#include "graph/builders/build.hpp"

namespace tilewright {

using namespace detail;

namespace {

// A bijection of u32, with the shifts and multipliers of Chris Wellons's lowbias32.
Tensor mix(Tensor word) {
  word = (word ^ (word >> 16)) * 0x7feb352dU;
  word = (word ^ (word >> 15)) * 0x846ca68bU;
  return word ^ (word >> 16);
}

int significand_bits(DType real) {
  if (real == bf16) return 8;
  if (real == f16) return 11;
  return real == f32 ? 24 : 53;
}

// Each stream gives a seed other numbers.
Tensor drawn(std::string_view op, DType dtype, Shape shape, const Tensor& seed, unsigned stream) {
  check_shape(op, shape, dtype);
  if (kind_of(dtype) != Kind::real) {
    fail("{}: {} is not a real type; draw f32 or f64, then scale and cast", op, name_of(dtype));
  }
  if (node_of(op, seed)->size() != 1 || kind_of(seed.dtype()) != Kind::integer) {
    fail("{}: the seed is {} {}, not one integer", op, name_of(seed.dtype()), text(seed.shape()));
  }
  const Tensor wide_seed = cast(seed.reshape({}), i64);
  const Tensor inner_key = mix(cast(wide_seed, u32) + 0x9e3779b9U);
  const Tensor outer_key = mix(cast(wide_seed >> 32, u32) ^ inner_key);
  const Index count = product(shape);
  const Tensor position = iota({count}, 0).reshape(std::move(shape));
  Tensor word = mix(cast(position, u32) ^ inner_key) + outer_key;
  if (count > Index{1} << 32) word = word + mix(cast(position >> 32, u32));

  if (stream > 0) word = mix(word) + stream;

  // As many bits as the type holds exactly, so that no value rounds up to 1.
  const int bits = significand_bits(dtype);
  const Tensor whole = bits <= 32 ? mix(word) >> (32 - bits)
                                  : cast(mix(word), i64) << (bits - 32) |
                                        cast(mix(mix(word) ^ outer_key) >> (64 - bits), i64);
  return cast(cast(whole, accumulator_of(dtype)) * std::ldexp(1.0, -bits), dtype);
}

}  // namespace

Tensor uniform(DType dtype, Shape shape, const Tensor& seed) {
  return drawn("uniform", dtype, std::move(shape), seed, 0);
}

// Box and Muller's transform.
Tensor normal(DType dtype, Shape shape, const Tensor& seed) {
  const DType wide = size_of(dtype) == 2 ? f32 : dtype;
  const Tensor radius = sqrt(-2 * log(1 - drawn("normal", wide, shape, seed, 1)));
  const Tensor turns = drawn("normal", wide, std::move(shape), seed, 2) - 0.5;
  return cast(radius * cos(2 * std::numbers::pi * turns), dtype);
}

}  // namespace tilewright
