// The graphs of the two Maxwell solvers in examples/, with 10 cells of PML on every side.
#include "bench/maxwell.hpp"

#include <numbers>

#include "bench/harness/windows.hpp"
#include "bench/suites.hpp"
#include "examples/maxwell/grid/grid.hpp"
#include "examples/maxwell/solvers/fdfd_graph.hpp"

namespace bench {
namespace {

using maxwell::Component, maxwell::Field, maxwell::Scene;
using Complex = std::complex<double>;

constexpr double frequency = 0.05;

Tensor fractions(Trial& trial, const Tensor& like, tw::DType real, Index salt) {
  return tw::uniform(real, like.shape(), trial.setup().conditions.seed * 64 + salt);
}

// The window holds the six fields and then E's coefficients. The PML's memories start as zeros.
class CpmlLoops {
 public:
  CpmlLoops(const Scene& scene, Window<float>& box) : scene_(scene), box_(box) {
    for (auto& memory : memories_) memory.resize(volume(box.extents));
  }

  void step(float waveform) {
    for (const int number : {3, 4, 5, 0, 1, 2}) update(maxwell::components[number]);
    Shape point = touched_cells(scene_, scene_.sources[0].box).begin;
    for (int axis = 0; axis < 3; ++axis) {
      point[axis] -= box_.origin[axis];
      if (point[axis] < 0 || point[axis] >= box_.extents[axis]) return;
    }
    const Index cell = flat_index(box_.extents, point);
    const auto density = static_cast<float>(scene_.current_density(scene_.sources[0]));
    box_.fields[2][cell] -= box_.fields[8][cell] * (waveform * density);
  }

 private:
  void update(Component c) {
    const int next = (c.axis + 1) % 3, last = (c.axis + 2) % 3;
    const std::vector<float> plus = differences(c, last, next), minus = differences(c, next, last);
    for (std::size_t cell = 0; cell < plus.size(); ++cell) {
      const float coefficient = c.field == Field::electric ? box_.fields[6 + c.axis][cell]
                                                           : static_cast<float>(-scene_.time_step);
      box_.fields[c.number()][cell] += coefficient * (plus[cell] - minus[cell]);
    }
  }

  std::vector<float> differences(Component c, int of, int along) {
    const bool forward = c.field == Field::magnetic;
    const std::vector<float>& values = box_.fields[forward ? of : 3 + of];
    std::vector<float>& memory = memories_[c.number() * 3 + along];
    const maxwell::PmlMemory pml = maxwell::pml_memory(scene_, c, along);
    const Index extent = box_.extents[along];
    const Index stride = volume({box_.extents.begin() + along + 1, box_.extents.end()});

    std::vector<float> result(values.size());
    for (Index cell = 0; cell < std::ssize(values); ++cell) {
      const Index i = cell / stride % extent, place = box_.origin[along] + i;
      float d = forward ? (i + 1 < extent ? values[cell + stride] : 0) - values[cell]
                        : values[cell] - (i > 0 ? values[cell - stride] : 0);
      if (place < scene_.pml_cells || place >= scene_.cells[along] - scene_.pml_cells) {
        memory[cell] = static_cast<float>(pml.fade[place]) * memory[cell] +
                       static_cast<float>(pml.gain[place]) * d;
        d += memory[cell];
      }
      result[cell] = d;
    }
    return result;
  }

  const Scene& scene_;
  Window<float>& box_;
  std::array<std::vector<float>, 18> memories_;  // [component][axis]
};

void yee_cpml(Trial& trial) {
  constexpr Index steps = 12;
  const Scene scene = scene_of(trial.sized({800, 256, 256}, 3, {256, 256, 256}));
  const maxwell::FdtdGraph fdtd(trial.graph, scene, tw::f32);
  const tw::Tensors variables = randomise(trial, scene, fdtd);

  Record& record = trial.record;
  record.unit = Unit::gigacells;
  record.work = static_cast<double>(steps * volume(scene.cells));
  trial.count_bytes(variables[0], static_cast<double>(steps * 3));
  for (const Tensor& state : fdtd.state) trial.count_bytes(state, static_cast<double>(steps * 2));
  trial.peers_run("yee",
                  fmt::format(R"("steps": {}, "source": true, "pml": {})", steps, scene.pml_cells));
  trial.start(tw::repeat(steps, fdtd.step));

  const std::vector<float> waveform = trial.engine().read<float>(fdtd.waveforms);
  check_windows<float>(trial, variables, {steps}, [&](Window<float>& box) {
    CpmlLoops loops(scene, box);
    for (Index step = 0; step < steps; ++step) loops.step(waveform[step]);
  });
  trial.time();
}

std::array<Tensor, 3> vector_named(Trial& trial, const std::string& name) {
  return {trial.graph.find(name + "x"), trial.graph.find(name + "y"), trial.graph.find(name + "z")};
}

// (curl curl - ω² ε) v at a cell outside the PML.
Complex apply_operator(Trial& trial, const std::array<Tensor, 3>& v, int axis, const Shape& cell) {
  const auto moved = [](Shape index, int along, Index by) {
    index[along] += by;
    return index;
  };
  const auto curl = [&](const auto& field, int of, const Shape& at, Index by) {
    const auto d = [&](int component, int along) {
      return static_cast<double>(by) *
             (field(component, moved(at, along, by)) - field(component, at));
    };
    return d((of + 2) % 3, (of + 1) % 3) - d((of + 1) % 3, (of + 2) % 3);
  };
  const auto value = [&](int component, const Shape& at) {
    return trial.engine().item<Complex>(window(v[component], at, {1, 1, 1}));
  };
  const auto once = [&](int component, const Shape& at) { return curl(value, component, at, 1); };
  const Tensor material = trial.graph.find(maxwell::components[axis].name() + " material");
  return curl(once, axis, cell, -1) - trial.at(material, cell) * value(axis, cell);
}

// Σ r², with each cell weighted by its stretched volume, and Σ |r|².
std::pair<Complex, double> residual_sums(Trial& trial, const Scene& scene) {
  Complex weighted;
  double squares = 0;
  for (int axis = 0; const Tensor& r : vector_named(trial, "r")) {
    std::array<std::vector<Complex>, 3> stretch;
    for (int along = 0; along < 3; ++along) {
      for (const double depth : pml_depths(scene, maxwell::components[axis], along)) {
        stretch[along].emplace_back(
            1, pml_conductivity(scene, depth) / (2 * std::numbers::pi * frequency));
      }
    }
    std::vector<Complex> plane(r[0].size());
    for (Index x = 0; x < scene.cells[0]; ++x) {
      trial.engine().read(r[x], std::span(plane));
      auto value = plane.begin();
      for (const Complex y_factor : stretch[1]) {
        Complex row;
        for (const Complex z_factor : stretch[2]) {
          row += *value * *value * z_factor;
          squares += value->real() * value->real() + value->imag() * value->imag();
          ++value;
        }
        weighted += row * y_factor * stretch[0][x];
      }
    }
    ++axis;
  }
  return {weighted, squares};
}

void bicg(Trial& trial) {
  const Scene scene = scene_of(trial.sized({256, 256, 256}, 3));
  const maxwell::FdfdGraph fdfd(trial.graph, scene, frequency, tw::c128);
  for (int axis = 0; axis < 3; ++axis) {
    const Component c = maxwell::components[axis];
    const Tensor e = fdfd.fields[c], material = trial.graph.find(c.name() + " material");
    const auto noise = [&](Index salt) {
      return fractions(trial, e, tw::f64, 3 * axis + salt) - 0.5;
    };
    trial.prepare(tw::assign(e, off_walls(scene, c, tw::make_complex(noise(0), noise(1)))));
    trial.prepare(tw::assign(material, 0.15 + 0.1 * noise(2)));
    // Two sums part the iteration into three passes: p to Ap; r and Ap to r; e, p and r to e and p.
    trial.count_bytes(e, 2 + 3 + 5);
    trial.count_bytes(material);
  }
  trial.record.inputs.assign(3, {scene.cells, tw::c128});
  trial.peers_run("bicg");
  tw::Engine& engine = trial.start(fdfd.iteration);
  engine.run("start");

  const Shape centre = touched_cells(scene, scene.sources[0].box).begin;
  std::array<Complex, 3> applied;
  for (int axis = 0; axis < 3; ++axis) {
    applied[axis] = apply_operator(trial, vector_named(trial, "p"), axis, centre);
  }
  engine.run();
  const auto check = [&](const char* what, const Tensor& value, Complex expected) {
    if (std::abs(engine.item<Complex>(value) - expected) <= 1e-9 * std::abs(expected)) return;
    throw tw::Error(fmt::format("{} differs from plain loops", what));
  };
  for (int axis = 0; const Tensor& ap : vector_named(trial, "ap")) {
    check("the operator", window(ap, centre, {1, 1, 1}), applied[axis++]);
  }
  const auto [rho, squares] = residual_sums(trial, scene);
  check("the dot product", trial.graph.find("rho"), rho);
  check("the residual", fdfd.residual, std::sqrt(squares));
  engine.run("start");
  check("the residual of the updated field", fdfd.residual, std::sqrt(squares));
  trial.time();
}

}  // namespace

Scene scene_of(Shape cells) {
  for (Index& extent : cells) extent = std::max<Index>(extent, 32);
  // On a point of Ez, so that it drives one cell.
  maxwell::Box centre;
  for (int axis = 0; axis < 3; ++axis) {
    const Index cell = cells[axis] / 2;
    centre.low[axis] = centre.high[axis] = static_cast<double>(cell) + Component{}.offset(axis);
    centre.flat_axes.push_back(axis);
  }
  // The object gives E its per-cell coefficients, which the cases then fill on the device.
  return {.cells = cells,
          .objects = {{.size = {1, 1, 1}, .material = {.permittivity = 2}}},
          .sources = {{.box = centre, .frequency = frequency}}};
}

tw::Tensors randomise(Trial& trial, const Scene& scene, const maxwell::FdtdGraph& fdtd) {
  std::vector<Tensor> variables(fdtd.fields.tensors.begin(), fdtd.fields.tensors.end());
  for (int axis = 0; axis < 3; ++axis) {
    variables.push_back(trial.graph.find(maxwell::components[axis].name() + " coefficient"));
  }
  for (int number = 0; number < 9; ++number) {
    const Tensor noise = fractions(trial, variables[number], tw::f32, number);
    const Tensor values = number < 6 ? noise - 0.5 : scene.time_step / (1 + noise);
    trial.prepare(
        tw::assign(variables[number], off_walls(scene, maxwell::components[number % 6], values)));
  }
  trial.prepare(tw::assign(fdtd.waveforms, fractions(trial, fdtd.waveforms, tw::f32, 9) - 0.5));
  trial.record.inputs.assign(9, {scene.cells, tw::f32});
  return variables;
}

Cases maxwell_cases() { return {{"yee-cpml", yee_cpml}, {"bicg", bicg}}; }

}  // namespace bench
