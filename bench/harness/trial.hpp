// One case of the benchmark: its graph, its engine, its checks and its timing.
#pragma once

#include <cmath>
#include <optional>

#include "bench/harness/record.hpp"

namespace bench {

class RawDevice;

struct Setup {
  Conditions conditions;
  tw::Options options;
  RawDevice* raw_device = nullptr;
  std::filesystem::path graph_folder;  // where each case's graph is saved, unless empty
};

// A value from plain loops, and the size against which its rounding error is judged.
struct Expected {
  Expected(double exact = 0) : value(exact), squares(exact * exact) {}
  void add(double term) {
    value += term;
    squares += term * term;
  }
  double value, squares;
};
using Oracle = std::function<Expected(const Shape& index)>;

constexpr double same_bits = 0, f32_rounding = 1e-4;

class Trial {
 public:
  Trial(const Setup& setup, Record& result) : record(result), setup_(setup) {}

  [[nodiscard]] const Setup& setup() const { return setup_; }
  [[nodiscard]] bool on_cpu() const;
  // The shape to use here: --scale shrinks or stretches its first `axes` axes. A CPU starts from
  // `for_cpu`, or else from an eighth of the elements.
  [[nodiscard]] Shape sized(const Shape& for_gpu, int axes = 1, const Shape& for_cpu = {}) const;
  // A number from `least` to `most`, by the seed, the case and the numbers drawn before.
  Index draw(Index least, Index most);
  void peers_run(std::string workload, std::string arguments = "");

  // ---- Building. Each input and output counts once towards record.bytes.
  Tensor input(const Shape&, tw::DType = tw::f32);  // filled on the device from [-1, 1)
  Tensor output(const Shape&, tw::DType);
  void count_bytes(const Tensor&, double times = 1);
  void prepare(const tw::Program&);  // runs once, before "main"
  tw::Engine& start(const tw::Program& main, const tw::Schedule& = {});

  // ---- Checking. A wrong value throws.
  [[nodiscard]] tw::Engine& engine() { return engine_.value(); }
  [[nodiscard]] std::vector<double> read(const Tensor& view);
  [[nodiscard]] std::vector<double> read_parts(const Tensor& view);  // two to a complex number
  [[nodiscard]] double at(const Tensor& variable, const Shape& index);
  [[nodiscard]] std::vector<Shape> sample_indices(const Shape&, int count) const;
  // At the first and last elements and at random ones. The tolerance is relative to the largest.
  void check(const Tensor& variable, const Oracle&, double tolerance, int samples = 16);

  void time();
  // All that is left to do for a case that is one formula.
  void measure(const Tensor& formula, const Oracle&, double tolerance, int samples = 16);

  tw::Graph graph;
  Record& record;

 private:
  const Setup& setup_;
  std::vector<tw::Program> preparations_;
  int outputs_ = 0, draws_ = 0;
  std::optional<tw::Engine> engine_;
};

// Throws unless they agree to within rounding, relative to the largest. `source` gave the second.
void check_close(const std::vector<double>&, const std::vector<double>& expected,
                 const char* source);

// A view of the box that starts at `origin`.
Tensor window(const Tensor&, const Shape& origin, const Shape& extents);
Index volume(const Shape&);
Index flat_index(const Shape& shape, const Shape& index);
bool next_index(Shape& index, const Shape& extents);  // row-major; false after the last

}  // namespace bench
