// Arithmetic on whole batches.
#include <algorithm>
#include <cmath>
#include <cstring>

#include "graph/base/error.hpp"
#include "graph/base/host_function.hpp"
#include "sim/exec/batch.hpp"

namespace tilewright::detail {
namespace {

using Flag = std::uint8_t;

// Calls `use` with a value of the C++ type of a register.
auto with_lane_type(DType type, auto use) {
  // clang-format off
  switch (type) {
    case boolean: return use(Flag{});
    case i32: return use(std::int32_t{});
    case u32: return use(std::uint32_t{});
    case i64: return use(Index{});
    case f32: return use(float{});
    case f64: return use(double{});
    default: broken();
  }
  // clang-format on
}

template <class T, class Function>
void map_lanes(const Instruction& instruction, Batch& batch) {
  const Index points = batch.points;
  const T* __restrict a = batch.lanes<T>(instruction.in[0]);
  if constexpr (std::is_invocable_v<Function, T>) {
    auto* __restrict out = batch.lanes<std::invoke_result_t<Function, T>>(instruction.out);
    for (Index i = 0; i < points; ++i) out[i] = Function{}(a[i]);
  } else {
    const T* __restrict b = batch.lanes<T>(instruction.in[1]);
    auto* __restrict out = batch.lanes<std::invoke_result_t<Function, T, T>>(instruction.out);
#pragma GCC unroll 4
    for (Index i = 0; i < points; ++i) out[i] = Function{}(a[i], b[i]);
  }
}

template <class T, class Function>
Kernel lanewise(Function) {
  return map_lanes<T, Function>;
}

// Integers are added and multiplied as unsigned ones, which wrap.
template <class T>
auto wrapping(T value) {
  if constexpr (std::is_integral_v<T>) {
    return static_cast<std::make_unsigned_t<T>>(value);
  } else {
    return value;
  }
}

template <class T, Op combiner>
struct Combine {
  T operator()(T a, T b) const {
    if constexpr (combiner == Op::add) return T(wrapping(a) + wrapping(b));
    if constexpr (combiner == Op::multiply) return T(wrapping(a) * wrapping(b));
    if constexpr (combiner == Op::minimum) return a < b || std::isnan(a) ? a : b;
    if constexpr (combiner == Op::maximum) return a > b || std::isnan(a) ? a : b;
  }
};

template <class T>
void select(const Instruction& instruction, Batch& batch) {
  const Index points = batch.points;
  const Flag* __restrict condition = batch.lanes<Flag>(instruction.in[0]);
  const T* __restrict a = batch.lanes<T>(instruction.in[1]);
  const T* __restrict b = batch.lanes<T>(instruction.in[2]);
  T* __restrict out = batch.lanes<T>(instruction.out);
  for (Index i = 0; i < points; ++i) {
    const T if_true = a[i], if_false = b[i];
    out[i] = condition[i] != 0 ? if_true : if_false;
  }
}

template <class T>
void copy_bits(const Instruction& instruction, Batch& batch) {
  std::memcpy(batch.lanes<T>(instruction.out), batch.lanes<T>(instruction.in[0]),
              batch.points * sizeof(T));
}

template <class T>
void fill(const Instruction& instruction, Batch& batch) {
  T value;
  std::memcpy(&value, &instruction.constant, sizeof value);
  std::fill_n(batch.lanes<T>(instruction.out), batch.points, value);
}

template <class From, class To>
struct Cast {
  To operator()(From a) const { return std::is_same_v<To, Flag> ? To(a != 0) : To(a); }
};

// clang-format off
template <class T>
Kernel integer_kernel(Op op) {
  switch (op) {
    case Op::remainder: return lanewise<T>([](T a, T b) { return T(a % b); });
    case Op::bit_and: return lanewise<T>([](T a, T b) { return T(a & b); });
    case Op::bit_or: return lanewise<T>([](T a, T b) { return T(a | b); });
    case Op::bit_xor: return lanewise<T>([](T a, T b) { return T(a ^ b); });
    case Op::bit_not: return lanewise<T>([](T a) { return T(sizeof(T) == 1 ? a ^ 1 : ~a); });
    case Op::shift_left: return lanewise<T>([](T a, T b) { return T(wrapping(a) << b); });
    case Op::shift_right: return lanewise<T>([](T a, T b) { return T(a >> b); });
    default: broken();
  }
}

template <class T>
Kernel real_kernel(Op op) {
  switch (op) {
    case Op::abs: return lanewise<T>([](T a) { return std::abs(a); });
    case Op::round_f16: return lanewise<float>([](float a) { return f16_to_float(float_to_f16(a)); });
    case Op::round_bf16: return lanewise<float>([](float a) { return bf16_to_float(float_to_bf16(a)); });
    default: return with_host_function<T>(op, [](auto function) { return lanewise<T>(function); });
  }
}

template <class T>
Kernel kernel_on(Op op, DType result) {
  switch (op) {
    case Op::add: return map_lanes<T, Combine<T, Op::add>>;
    case Op::multiply: return map_lanes<T, Combine<T, Op::multiply>>;
    case Op::minimum: return map_lanes<T, Combine<T, Op::minimum>>;
    case Op::maximum: return map_lanes<T, Combine<T, Op::maximum>>;
    case Op::subtract: return lanewise<T>([](T a, T b) { return T(wrapping(a) - wrapping(b)); });
    case Op::negate: return lanewise<T>([](T a) { return T(-wrapping(a)); });
    case Op::divide: return lanewise<T>([](T a, T b) { return T(a / b); });
    case Op::less: return lanewise<T>([](T a, T b) { return Flag(a < b); });
    case Op::less_equal: return lanewise<T>([](T a, T b) { return Flag(a <= b); });
    case Op::equal: return lanewise<T>([](T a, T b) { return Flag(a == b); });
    case Op::not_equal: return lanewise<T>([](T a, T b) { return Flag(a != b); });
    case Op::select: return select<T>;
    case Op::bitcast: return copy_bits<T>;
    case Op::cast: return with_lane_type(result, []<class To>(To) -> Kernel { return map_lanes<T, Cast<T, To>>; });
    default:
      if constexpr (std::is_integral_v<T>) return integer_kernel<T>(op);
      else return real_kernel<T>(op);
  }
}
// clang-format on

template <class T, Op combiner>
T start_of(T first) {
  return combiner == Op::add ? T(0) : combiner == Op::multiply ? T(1) : first;
}

// Eight interleaved chains keep both the rounding error and the latency low.
template <class T, Op combiner>
void fold(const std::byte* bytes, Index segments, Index length, std::byte* results) {
  constexpr Index chains = 8;
  const Combine<T, combiner> combine;
  const T* values = reinterpret_cast<const T*>(bytes);
  for (Index segment = 0; segment < segments; ++segment, values += length) {
    T total = start_of<T, combiner>(values[0]);
    Index done = 0;
    if (length >= 2 * chains) {
      std::array<T, chains> partial;
      partial.fill(total);
      for (; done + chains <= length; done += chains) {
        for (Index c = 0; c < chains; ++c) partial[c] = combine(partial[c], values[done + c]);
      }
      for (const T value : partial) total = combine(total, value);
    }
    for (; done < length; ++done) total = combine(total, values[done]);
    std::memcpy(results + segment * sizeof(T), &total, sizeof(T));
  }
}

template <class T, Op combiner>
void fold_columns(const std::byte* bytes, Index segments, Index length, bool continues,
                  std::byte* results) {
  const T* __restrict values = reinterpret_cast<const T*>(bytes);
  T* __restrict totals = reinterpret_cast<T*>(results);
  if (!continues) std::transform(values, values + segments, totals, start_of<T, combiner>);
  for (Index row = 0; row < length; ++row, values += segments) {
    for (Index i = 0; i < segments; ++i) totals[i] = Combine<T, combiner>{}(totals[i], values[i]);
  }
}

// Calls `use` with the combiner's function on the type's lanes.
auto with_combiner(Op combiner, DType type, auto use) {
  return with_lane_type(type, [&]<class T>(T) {
    if (combiner == Op::add) return use(Combine<T, Op::add>{});
    if (combiner == Op::multiply) return use(Combine<T, Op::multiply>{});
    if (combiner == Op::minimum) return use(Combine<T, Op::minimum>{});
    invariant(combiner == Op::maximum);
    return use(Combine<T, Op::maximum>{});
  });
}

}  // namespace

Kernel arithmetic_kernel(Op op, DType operand, DType result) {
  return with_lane_type(operand, [&]<class T>(T) { return kernel_on<T>(op, result); });
}

Kernel fill_kernel(DType type) {
  return with_lane_type(type, []<class T>(T) -> Kernel { return fill<T>; });
}

Fold fold_kernel(Op combiner, DType type) {
  return with_combiner(combiner, type,
                       []<class T, Op op>(Combine<T, op>) -> Fold { return fold<T, op>; });
}

ColumnFold column_fold_kernel(Op combiner, DType type) {
  return with_combiner(combiner, type, []<class T, Op op>(Combine<T, op>) -> ColumnFold {
    return fold_columns<T, op>;
  });
}

}  // namespace tilewright::detail
