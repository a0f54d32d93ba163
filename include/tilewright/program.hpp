// Programs: assignments under control flow.
#pragma once

#include <functional>
#include <string>
#include <utility>

#include <tilewright/tensor.hpp>

namespace tilewright {

namespace detail {
struct Statement;
}

// An immutable handle that may be used any number of times.
class Program {
 public:
  Program() = default;                      // does nothing
  Program(std::initializer_list<Program>);  // in order: repeat(100, {update_h, update_e})

  friend std::ostream& operator<<(std::ostream&, const Program&);

 private:
  friend detail::Internals;
  std::shared_ptr<const detail::Statement> node_;
};

// Every value is read before anything is written, however the views overlap. A value is broadcast
// to its destination's shape.
[[nodiscard]] Program assign(const Tensor& destination, const Tensor& value);
[[nodiscard]] Program assign(const std::vector<std::pair<Tensor, Tensor>>& all_at_once);
[[nodiscard]] Program sequence(const std::vector<Program>&);
[[nodiscard]] Program repeat(Index times, const Program&);

namespace detail {
Program counted_repeat(Index times, const std::function<Program(const Tensor&)>& body);
}
// `body` runs once, here. It is given the number of the pass, an i64 that counts from 0.
template <std::invocable<const Tensor&> Body>
[[nodiscard]] Program repeat(Index times, Body body) {
  return detail::counted_repeat(times, std::ref(body));
}

[[nodiscard]] Program while_loop(const Tensor& condition, const Program&);
[[nodiscard]] Program if_else(const Tensor& condition, const Program&,
                              const Program& otherwise = {});
[[nodiscard]] Program to_host(std::string stream, const Tensor& value);  // see Engine::connect
[[nodiscard]] Program from_host(std::string stream, const Tensor& destination);

}  // namespace tilewright
