// Checks that need every element of a large array, without the time to copy it whole.
#pragma once

#include <algorithm>
#include <array>
#include <tuple>

#include "bench/harness/trial.hpp"

namespace bench {

// Calls visit(position, a[position], b[position]...) over 1-D variables of one length, in order.
template <class T, class Visit, class... Tensors>
void for_each_element(Trial& trial, Visit visit, const Tensors&... variables) {
  const Index size = std::max({variables.size()...}), chunk = 1 << 20;
  std::array buffers = {std::vector<T>(std::min(chunk, variables.size()))...};
  for (Index begin = 0; begin < size; begin += chunk) {
    const Index count = std::min(chunk, size - begin);
    auto buffer = buffers.begin();
    (trial.engine().read(window(variables, {begin}, {count}), std::span(buffer++->data(), count)),
     ...);
    const auto visit_chunk = [&](const auto&... values) {
      for (Index i = 0; i < count; ++i) visit(begin + i, values[i]...);
    };
    std::apply(visit_chunk, buffers);
  }
}

}  // namespace bench
