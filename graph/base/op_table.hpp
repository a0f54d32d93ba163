// Every operation on single numbers, one to a row. Nothing depends on the order of the rows.
// The columns are the name, the number of operands, an OpClass and a member of OpCosts (op.hpp).
#pragma once

// clang-format off

// Each backend has code of its own for these.
#define TILEWRIGHT_OPERATORS(ROW)              \
  ROW(add,          2, arithmetic, simple)     \
  ROW(subtract,     2, arithmetic, simple)     \
  ROW(multiply,     2, arithmetic, simple)     \
  ROW(divide,       2, arithmetic, division)   \
  ROW(remainder,    2, arithmetic, remainder)  \
  ROW(negate,       1, arithmetic, simple)     \
  ROW(abs,          1, arithmetic, simple)     \
  ROW(minimum,      2, extreme,    simple)     \
  ROW(maximum,      2, extreme,    simple)     \
  ROW(less,         2, comparison, simple)     \
  ROW(less_equal,   2, comparison, simple)     \
  ROW(equal,        2, comparison, simple)     \
  ROW(not_equal,    2, comparison, simple)     \
  ROW(bit_and,      2, logical,    simple)     \
  ROW(bit_or,       2, logical,    simple)     \
  ROW(bit_xor,      2, logical,    simple)     \
  ROW(bit_not,      1, logical,    simple)     \
  ROW(shift_left,   2, shift,      simple)     \
  ROW(shift_right,  2, shift,      simple)     \
  ROW(select,       3, choice,     simple)     \
  ROW(cast,         1, conversion, conversion) \
  ROW(bitcast,      1, conversion, operand)    \
  ROW(real,         1, conversion, conversion) \
  ROW(imag,         1, conversion, conversion) \
  ROW(make_complex, 2, conversion, conversion) \
  ROW(literal,      0, internal,   none)       \
  ROW(index,        0, internal,   simple)     \
  ROW(holds,        0, internal,   operand)    \
  ROW(load,         0, internal,   operand)    \
  ROW(checked,      1, internal,   simple)     \
  ROW(round_f16,    1, internal,   operand)    \
  ROW(round_bf16,   1, internal,   operand)    \
  ROW(reduce,       1, internal,   simple)     \
  ROW(state,        0, internal,   none)       \
  ROW(carry,        3, internal,   none)       \
  ROW(iterate,      2, internal,   none)       \
  ROW(scan,         1, internal,   none)       \
  ROW(prefix,       2, internal,   simple)     \
  ROW(sort,         1, internal,   simple)     \
  ROW(fourier,      2, internal,   simple)     \
  ROW(result,       1, internal,   none)       \
  ROW(named,        0, internal,   none)       \
  ROW(tap,          0, internal,   none)       \
  ROW(hoisted,      0, internal,   none)

// Functions of reals, named as in OpenCL C. The last column is the value on the host, for operands
// `a` and `b` that are float or double. A row gives the function to every backend and to graph
// files, and defines the function of Tensors that <tilewright/ops.hpp> declares.
#define TILEWRIGHT_FUNCTIONS(ROW)                           \
  ROW(pow,      2, function, function, std::pow(a, b))      \
  ROW(atan2,    2, function, function, std::atan2(a, b))    \
  ROW(hypot,    2, function, function, std::hypot(a, b))    \
  ROW(fmod,     2, function, function, std::fmod(a, b))     \
  ROW(copysign, 2, function, sign,     std::copysign(a, b)) \
  ROW(sqrt,     1, function, division, std::sqrt(a))        \
  ROW(cbrt,     1, function, function, std::cbrt(a))        \
  ROW(exp,      1, function, function, std::exp(a))         \
  ROW(exp2,     1, function, function, std::exp2(a))        \
  ROW(expm1,    1, function, function, std::expm1(a))       \
  ROW(log,      1, function, function, std::log(a))         \
  ROW(log2,     1, function, function, std::log2(a))        \
  ROW(log10,    1, function, function, std::log10(a))       \
  ROW(log1p,    1, function, function, std::log1p(a))       \
  ROW(sin,      1, function, function, std::sin(a))         \
  ROW(cos,      1, function, function, std::cos(a))         \
  ROW(tan,      1, function, function, std::tan(a))         \
  ROW(asin,     1, function, function, std::asin(a))        \
  ROW(acos,     1, function, function, std::acos(a))        \
  ROW(atan,     1, function, function, std::atan(a))        \
  ROW(sinh,     1, function, function, std::sinh(a))        \
  ROW(cosh,     1, function, function, std::cosh(a))        \
  ROW(tanh,     1, function, function, std::tanh(a))        \
  ROW(asinh,    1, function, function, std::asinh(a))       \
  ROW(acosh,    1, function, function, std::acosh(a))       \
  ROW(atanh,    1, function, function, std::atanh(a))       \
  ROW(erf,      1, function, function, std::erf(a))         \
  ROW(erfc,     1, function, function, std::erfc(a))        \
  ROW(floor,    1, rounding, rounding, std::floor(a))       \
  ROW(ceil,     1, rounding, rounding, std::ceil(a))        \
  ROW(trunc,    1, rounding, rounding, std::trunc(a))       \
  ROW(round,    1, rounding, rounding, std::round(a))       \
  ROW(rint,     1, rounding, rounding, std::rint(a))

// clang-format on

#define TILEWRIGHT_OPS(ROW) TILEWRIGHT_OPERATORS(ROW) TILEWRIGHT_FUNCTIONS(ROW)
