// What an Engine asks of a backend.
#pragma once

#include <functional>
#include <vector>

#include "graph/base/error.hpp"
#include "graph/node/statement.hpp"

namespace tilewright {
struct DeviceArray;
struct Report;
struct Traffic;
}  // namespace tilewright

namespace tilewright::detail {

// Called at each to_host and from_host step with the whole tensor, row-major and in its own dtype.
enum class Direction { to_host, from_host };
using Streams =
    std::function<void(const std::string& stream, Direction, DType, std::span<std::byte>)>;

// Holds the variables of one graph, which start as zeros. Arguments have been checked. With several
// ranks, the calls that run, `read` and the gathers are collective.
class Executor {
 public:
  virtual ~Executor() = default;

  virtual void run(const std::string& program, Index times, const Streams&) = 0;
  // Compiles and runs a program that the graph does not have, on the same variables.
  virtual void run_once(const StatementPtr&, const Streams&) = 0;

  // `bytes` holds the box, row-major and in the variable's dtype.
  virtual void read(const Node& variable, const Box&, std::byte* bytes) = 0;
  virtual void write(const Node& variable, const Box&, const std::byte* bytes) = 0;  // its own part

  [[nodiscard]] virtual std::vector<Box> local_boxes(const Node& variable) const;  // disjoint
  virtual void read_local(const Node& variable, const Box&, std::byte* bytes);     // within those

  // `read` and `run_once` for the root alone. Other ranks pass null for the last argument.
  virtual void gather(const Node& variable, const Box&, int root, std::byte* bytes);
  virtual void gather_once(const StatementPtr&, int root, const Streams&);

  // An Error where variables lie on no OpenCL device.
  virtual std::vector<DeviceArray> lend(const Node& variable);

  // Of the last run.
  [[nodiscard]] virtual tilewright::Traffic traffic() const;
  [[nodiscard]] virtual Report report() const;  // an Error where no cycles are counted
};

// Evaluates the graph directly. It shares no lowering with the other backends, and so checks them.
std::unique_ptr<Executor> make_reference(const Dataflow&);

// "'a', 'b'" or "none", for an Error about an unknown name.
template <class Map>
std::string quoted_keys(const Map& map) {
  std::string keys;
  for (const auto& [key, value] : map) keys += (keys.empty() ? "'" : ", '") + key + "'";
  return keys.empty() ? "none" : keys;
}

}  // namespace tilewright::detail
