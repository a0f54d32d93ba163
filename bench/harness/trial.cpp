#include "bench/harness/trial.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <complex>
#include <numeric>
#include <random>

#include "bench/harness/timing.hpp"

namespace bench {
namespace {

double element_bytes(tw::DType dtype) {
  switch (dtype) {
    case tw::boolean:
    case tw::i8:
    case tw::u8:
      return 1;
    case tw::f16:
    case tw::bf16:
      return 2;
    case tw::i32:
    case tw::u32:
    case tw::f32:
      return 4;
    case tw::c128:
      return 16;
    default:
      return 8;
  }
}

Tensor noise(const Shape& shape, tw::DType dtype, Index seed) {
  const auto part = [&](tw::DType real, Index salt) {
    return 2 * tw::uniform(real, shape, 2 * seed + salt) - 1;
  };
  if (dtype == tw::c64) return tw::make_complex(part(tw::f32, 0), part(tw::f32, 1));
  if (dtype == tw::c128) return tw::make_complex(part(tw::f64, 0), part(tw::f64, 1));
  if (dtype == tw::i8) return tw::cast(part(tw::f32, 0) * 127, dtype);
  return tw::cast(part(dtype == tw::f64 ? tw::f64 : tw::f32, 0), dtype);
}

}  // namespace

bool Trial::on_cpu() const { return setup_.conditions.device.kind == tw::DeviceKind::cpu; }

Shape Trial::sized(const Shape& for_gpu, int axes, const Shape& for_cpu) const {
  const double scale = setup_.conditions.scale / (on_cpu() && for_cpu.empty() ? 8 : 1);
  Shape shape = on_cpu() && !for_cpu.empty() ? for_cpu : for_gpu;
  for (int axis = 0; axis < axes; ++axis) {
    const double extent = static_cast<double>(shape[axis]) * std::pow(scale, 1.0 / axes);
    const Index multiple = shape[axis] % 16 == 0 && extent >= 16 ? 16 : 1;  // round sizes stay so
    shape[axis] =
        std::max<Index>(1, std::llround(extent / static_cast<double>(multiple)) * multiple);
  }
  return shape;
}

Index Trial::draw(Index least, Index most) {
  const std::string key = fmt::format("{} {} {}", setup_.conditions.seed, record.name, draws_++);
  std::seed_seq seed(key.begin(), key.end());
  return least + static_cast<Index>(std::mt19937_64(seed)() % (most - least + 1));
}

void Trial::peers_run(std::string workload, std::string arguments) {
  record.workload = std::move(workload);
  record.arguments = std::move(arguments);
}

Tensor Trial::input(const Shape& shape, tw::DType dtype) {
  const Index number = std::ssize(record.inputs);
  Tensor variable = graph.variable(fmt::format("in{}", number), dtype, shape);
  prepare(tw::assign(variable, noise(shape, dtype, setup_.conditions.seed * 64 + number)));
  record.inputs.push_back({shape, dtype});
  count_bytes(variable);
  return variable;
}

Tensor Trial::output(const Shape& shape, tw::DType dtype) {
  Tensor variable = graph.variable(fmt::format("out{}", outputs_++), dtype, shape);
  count_bytes(variable);
  return variable;
}

void Trial::count_bytes(const Tensor& tensor, double times) {
  record.bytes += times * static_cast<double>(tensor.size()) * element_bytes(tensor.dtype());
}

void Trial::prepare(const tw::Program& program) { preparations_.push_back(program); }

tw::Engine& Trial::start(const tw::Program& main, const tw::Schedule& schedule) {
  graph.add_program("prepare", tw::sequence(preparations_));
  graph.add_program("main", main);
  if (!setup_.graph_folder.empty()) {
    const std::filesystem::path path = setup_.graph_folder / (record.name + ".json");
    std::filesystem::create_directories(path.parent_path());
    graph.save(path);
  }
  tw::Options options = setup_.options;
  options.schedule = schedule;
  options.schedule.all.insert(setup_.options.schedule.all.begin(),
                              setup_.options.schedule.all.end());
  engine_.emplace(graph, options).run("prepare");
  return engine();
}

std::vector<double> Trial::read(const Tensor& view) { return engine().read<double>(view); }

std::vector<double> Trial::read_parts(const Tensor& view) {
  if (view.dtype() != tw::c64 && view.dtype() != tw::c128) return read(view);
  std::vector<double> parts;
  for (const auto& z : engine().read<std::complex<double>>(view))
    parts.insert(parts.end(), {z.real(), z.imag()});
  return parts;
}

double Trial::at(const Tensor& variable, const Shape& index) {
  return engine().item<double>(window(variable, index, Shape(index.size(), 1)));
}

std::vector<Shape> Trial::sample_indices(const Shape& shape, int count) const {
  std::mt19937_64 random(setup_.conditions.seed);
  std::vector<Shape> indices(std::min<Index>(count, volume(shape)));
  for (std::size_t sample = 0; sample < indices.size(); ++sample) {
    for (const Index extent : shape) {
      const auto any = static_cast<Index>(random() % extent);
      indices[sample].push_back(sample == 0 ? extent - 1 : sample == 1 ? 0 : any);
    }
  }
  return indices;
}

void Trial::check(const Tensor& variable, const Oracle& oracle, double tolerance, int samples) {
  const std::vector<Shape> indices = sample_indices(variable.shape(), samples);
  std::vector<Expected> expected;
  for (const Shape& index : indices) expected.push_back(oracle(index));
  const double largest = std::sqrt(std::ranges::max(expected, {}, &Expected::squares).squares);
  for (std::size_t sample = 0; sample < indices.size(); ++sample) {
    const double value = at(variable, indices[sample]);
    if (std::abs(value - expected[sample].value) <= tolerance * largest) continue;
    throw tw::Error(fmt::format("element {} is {}, and plain loops give {}", text(indices[sample]),
                                value, expected[sample].value));
  }
}

void Trial::time() {
  record.seconds = median_seconds([&](Index runs) { engine().run("main", runs); });
}

void Trial::measure(const Tensor& formula, const Oracle& oracle, double tolerance, int samples) {
  const Tensor result = output(formula.shape(), formula.dtype());
  start(tw::assign(result, formula)).run();
  check(result, oracle, tolerance, samples);
  time();
}

void check_close(const std::vector<double>& values, const std::vector<double>& expected,
                 const char* source) {
  double largest = 0;
  for (const double value : expected) largest = std::max(largest, std::abs(value));
  for (std::size_t at = 0; at < values.size(); ++at) {
    if (std::abs(values[at] - expected.at(at)) <= 10 * f32_rounding * largest) continue;
    throw tw::Error(
        fmt::format("sample {} is {}, and {} by {}", at, values[at], expected[at], source));
  }
}

Tensor window(const Tensor& tensor, const Shape& origin, const Shape& extents) {
  std::vector<tw::Range> ranges;
  for (std::size_t axis = 0; axis < origin.size(); ++axis) {
    ranges.push_back({origin[axis], origin[axis] + extents[axis]});
  }
  return tensor.slice(ranges);
}

Index volume(const Shape& shape) {
  return std::accumulate(shape.begin(), shape.end(), Index{1}, std::multiplies());
}

Index flat_index(const Shape& shape, const Shape& index) {
  Index flat = 0;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) flat = flat * shape[axis] + index[axis];
  return flat;
}

bool next_index(Shape& index, const Shape& extents) {
  for (std::size_t axis = index.size(); axis-- > 0;) {
    if (++index[axis] < extents[axis]) return true;
    index[axis] = 0;
  }
  return false;
}

}  // namespace bench
