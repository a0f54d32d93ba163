#include "tests/support/values.hpp"

#include <cmath>
#include <iomanip>

namespace tilewright::testing {
namespace {

// Calls `use` with a zero of the widest host type of the dtype's kind.
template <class Use>
auto with_host_type(DType dtype, Use use) {
  if (kind_of(dtype) == Kind::boolean) return use(false);
  if (kind_of(dtype) == Kind::integer) return use(Index{});
  if (kind_of(dtype) == Kind::real) return use(0.0);
  return use(std::complex<double>{});
}

bool agree(long double got, long double expected, double tolerance) {
  if (std::isnan(got) || std::isnan(expected)) return std::isnan(got) && std::isnan(expected);
  if (got == expected) return tolerance > 0 || std::signbit(got) == std::signbit(expected);
  return std::isfinite(expected) &&
         std::abs(got - expected) <= tolerance * std::max(1.0L, std::abs(expected));
}

std::ostream& operator<<(std::ostream& out, const Value& value) {
  out << std::setprecision(19) << value.re;
  if (value.im != 0 || std::signbit(value.im)) out << " + " << value.im << "i";
  return out;
}

}  // namespace

Kind kind_of(DType dtype) {
  if (dtype == boolean) return Kind::boolean;
  if (dtype <= i64) return Kind::integer;
  return dtype <= f64 ? Kind::real : Kind::complex;
}

Values read(Engine& engine, const Tensor& tensor) {
  return with_host_type(tensor.dtype(), [&]<class T>(T) {
    const std::vector<T> numbers = engine.read<T>(tensor);
    return values_of(numbers);
  });
}

void write(Engine& engine, const Tensor& view, const Values& values) {
  with_host_type(view.dtype(), [&]<class T>(T) {
    std::vector<T> numbers;
    for (const Value& value : values) numbers.push_back(value.as<T>());
    engine.write(view, numbers);
  });
}

void connect(Engine& engine, const std::string& stream, DType dtype,
             std::function<void(Values&)> callback) {
  with_host_type(dtype, [&]<class T>(T) {
    engine.connect<T>(stream, [callback](std::span<T> numbers) {
      Values values = values_of(numbers);
      callback(values);
      for (std::size_t i = 0; i < numbers.size(); ++i) numbers[i] = values.at(i).as<T>();
    });
  });
}

std::string difference(const Values& got, const Values& expected, double tolerance) {
  std::ostringstream out;
  if (got.size() != expected.size()) {
    out << got.size() << " elements, not " << expected.size();
    return out.str();
  }
  constexpr int shown = 4;
  int wrong = 0;
  for (std::size_t i = 0; i < got.size(); ++i) {
    const bool same =
        agree(got[i].re, expected[i].re, tolerance) && agree(got[i].im, expected[i].im, tolerance);
    if (!same && wrong++ < shown) {
      out << "element " << i << " is " << got[i] << ", not " << expected[i] << "; ";
    }
  }
  if (wrong > 0) out << wrong << " of " << got.size() << " differ";
  return out.str();
}

std::string text(const Shape& shape) {
  std::string list;
  for (const Index extent : shape) list += (list.empty() ? "" : ", ") + std::to_string(extent);
  return "{" + list + "}";
}

Index size_of(const Shape& shape) {
  Index size = 1;
  for (const Index extent : shape) size *= extent;
  return size;
}

Index flat_index(const Shape& index, const Shape& shape) {
  Index flat = 0;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) flat = flat * shape[axis] + index[axis];
  return flat;
}

std::vector<Shape> indices_of(const Shape& shape) {
  std::vector<Shape> indices;
  Shape index(shape.size());
  for (Index left = size_of(shape); left > 0; --left) {
    indices.push_back(index);
    for (std::size_t axis = shape.size(); axis-- > 0 && ++index[axis] == shape[axis];) {
      index[axis] = 0;
    }
  }
  return indices;
}

}  // namespace tilewright::testing
