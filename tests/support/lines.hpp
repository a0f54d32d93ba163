// Plain loops over the lines of a row-major array.
#pragma once

#include "tests/support/values.hpp"

namespace tilewright::testing {

// Replaces each line along the axis by what `change` makes of it. All must come out equally long.
inline Values with_lines(const Values& values, const Shape& shape, int axis,
                         const std::function<Values(const Values&)>& change) {
  const Index inner = size_of(Shape(shape.begin() + axis + 1, shape.end()));
  const Index outer = size_of(Shape(shape.begin(), shape.begin() + axis));
  Values result;
  for (Index line = 0; line < outer * inner; ++line) {
    Values given;
    for (Index step = 0; step < shape[axis]; ++step)
      given.push_back(values[(line / inner * shape[axis] + step) * inner + line % inner]);
    const Values changed = change(given);
    result.resize(outer * inner * changed.size());
    for (Index step = 0; step < std::ssize(changed); ++step)
      result[(line / inner * std::ssize(changed) + step) * inner + line % inner] = changed[step];
  }
  return result;
}

// A GPU builds and runs far more in the time that a test has.
inline bool has_gpu() { return !devices().empty() && devices()[0].kind == DeviceKind::gpu; }

}  // namespace tilewright::testing
