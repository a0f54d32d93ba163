#include "examples/maxwell/solvers/fdtd_graph.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstddef>

#include "examples/maxwell/grid/grid.hpp"
#include "examples/maxwell/grid/monitor.hpp"
#include "examples/maxwell/grid/placement.hpp"
#include "examples/maxwell/scene/materials.hpp"
#include "examples/maxwell/solvers/transform.hpp"

namespace maxwell {

FdtdGraph::FdtdGraph(tw::Graph& graph, const Scene& scene, tw::DType real, Parameters::Kind kind)
    : scene_(scene),
      real_(real),
      parameters_(real, kind),
      background_{parameters_.number(graph, scene.background.permittivity),
                  parameters_.number(graph, scene.background.permeability)} {
  for (const Component c : components) {
    fields[c] = state.emplace_back(graph.variable(c.name(), real, scene.cells));
    const double uniform = scene.time_step / scene.cell_size / scene.background.of(c.field);
    coefficients_[c] = scene.is_uniform(c.field)
                           ? off_walls(scene, c, tw::cast(parameters_.number(graph, uniform), real))
                           : graph.variable(c.name() + " coefficient", real, scene.cells);
  }
  slot = graph.variable("slot", tw::i32, {});
  waveforms = graph.variable("waveforms", real, {window, std::ssize(scene.sources)});
  const tw::Program record = record_probes(graph);
  // With no source between them, both updates can be one pass over memory. A version 1 run had its
  // magnetic sources there, and rounded accordingly.
  std::vector<tw::Program> parts{drive(graph, Field::magnetic), update(graph, Field::magnetic)};
  if (scene.snapped) std::ranges::reverse(parts);
  step = {tw::sequence(parts), update(graph, Field::electric), drive(graph, Field::electric),
          record, tw::assign(slot, (slot + 1) % window)};
  graph.add_program("step", step);
  graph.add_program("sample", sample(graph));
  graph.add_program("measure", measure(graph));
}

void FdtdGraph::write_scene(tw::Engine& engine) const {
  parameters_.write(engine);
  for (const Component c : components) {
    if (scene_.is_uniform(c.field)) continue;
    std::vector<double> values = sample_material(scene_, c, scene_.whole());
    for (double& value : values) value = scene_.time_step / scene_.cell_size / value;
    clear_walls(scene_, c, values);
    engine.write(coefficients_[c], values);
  }
}

// μ dH/dt = -curl E - M, and ε dE/dt = curl H - J.
tw::Program FdtdGraph::update(tw::Graph& graph, Field field) {
  std::vector<std::pair<Tensor, Tensor>> memories;
  std::vector<std::pair<Tensor, Tensor>> updates;
  for (int axis = 0; axis < 3; ++axis) {
    const Component c{field, axis};
    const Tensor change =
        coefficients_[c] * curl(scene_, fields, c, [&](const Tensor& difference, int along) {
          return scene_.has_pml(along) ? absorbed(graph, c, difference, along, memories)
                                       : difference;
        });
    updates.emplace_back(fields[c],
                         field == Field::electric ? fields[c] + change : fields[c] - change);
  }
  return {tw::assign(memories), tw::assign(updates)};
}

tw::Program FdtdGraph::drive(tw::Graph& graph, Field field) {
  // Each scatter has its cost in every pass, and a large one must sort its points.
  constexpr Index most_scatters = 8, most_points = 4096;
  std::vector<tw::Program> steps;
  const Tensor now = tw::take(waveforms, slot);
  for (Index number = 0; number < std::ssize(scene_.sources); ++number) {
    const Source& source = scene_.sources[number];
    if (source.component.field != field) continue;
    const Tensor current =
        now[number] * parameters_.number(graph, scene_.current_density(source) * scene_.cell_size);
    Index points = 1;
    for (int axis = 0; axis < 3; ++axis) points *= most_cells_touched(scene_, source.box, axis);
    if (parameters_.are_variables() && std::ssize(scene_.sources) <= most_scatters &&
        points <= most_points) {
      steps.push_back(drive_points(graph, source, current));
      continue;
    }
    for (const Patch& patch : patches_of(scene_, source.component, source.box)) {
      const Tensor driven = patch.region.of(fields[source.component]);
      const Tensor coefficient = patch.region.of(coefficients_[source.component]);
      steps.push_back(tw::assign(driven, driven - coefficient * patch.weighted(current, real_)));
    }
  }
  return tw::sequence(steps);
}

// It gives the bits that the source's patches would.
tw::Program FdtdGraph::drive_points(tw::Graph& graph, const Source& source, const Tensor& current) {
  tw::Tensors cells;
  Tensor weighted = current;
  for (int axis = 0; axis < 3; ++axis) {
    const WeightedPoints points = weighted_points(scene_, source.component, source.box, axis);
    cells.push_back(parameters_.positions(graph, axis, points.cells));
    weighted = weighted * parameters_.weights(graph, axis, points.weights);
  }
  const Tensor& driven = fields[source.component];
  const Tensor change = tw::take(coefficients_[source.component], cells) * weighted;
  return tw::assign(driven, tw::scatter_add(driven, cells, -change));
}

// A convolutional PML adds a fading memory of each difference to it. The memories exist only in the
// two slabs at the axis's ends.
Tensor FdtdGraph::absorbed(tw::Graph& graph, Component c, const Tensor& difference, int axis,
                           std::vector<std::pair<Tensor, Tensor>>& memories) {
  const PmlMemory pml = pml_memory(scene_, c, axis);
  const Index thickness = scene_.pml_cells;
  const auto slab = [&](Index begin, std::string_view end) {
    const auto in_slab = [&](const std::vector<double>& values) {
      const auto first = values.begin() + begin;
      return profile(std::vector(first, first + thickness), axis, real_);
    };
    const Tensor part = difference.slice(axis, {begin, begin + thickness});
    const Tensor memory = state.emplace_back(graph.variable(
        fmt::format("{} memory, {} {}", c.name(), end, "xyz"[axis]), real_, part.shape()));
    slabs.push_back({c, state.size() - 1, in_slab(pml.gain) * part});
    memories.emplace_back(memory, in_slab(pml.fade) * memory + slabs.back().gained);
    return memory;
  };
  const Tensor between = tw::full(real_, scene_.cells, 0).slice(axis, {thickness, -thickness});
  return difference +
         tw::concat({slab(0, "low"), between, slab(scene_.cells[axis] - thickness, "high")}, axis);
}

std::vector<Tensor> FdtdGraph::probed_patches() {
  std::vector<Tensor> values;
  for (std::size_t number = 0; number < scene_.probes.size(); ++number) {
    const Probe& probe = scene_.probes[number];
    for (const Patch& patch : patches_of(scene_, probe.component, probe.box)) {
      values.push_back(patch.region.of(fields[probe.component]).flatten());
      for (const double weight : patch.row_major_weights()) taps.push_back({number, weight});
    }
  }
  return values;
}

// The same taps, and more of no weight. Those of one component are read together.
std::vector<Tensor> FdtdGraph::probed_points(tw::Graph& graph) {
  std::vector<Tensor> values;
  for (const Component c : components) {
    std::vector<Index> cells;
    for (std::size_t number = 0; number < scene_.probes.size(); ++number) {
      const Probe& probe = scene_.probes[number];
      if (probe.component.number() != c.number()) continue;
      const std::size_t first = cells.size();
      for (const Patch& patch : patches_of(scene_, c, probe.box)) {
        const tw::Shape extents = patch.region.extents(), &begin = patch.region.begin;
        for (Index at = 0; const double weight : patch.row_major_weights()) {
          const Index x = begin[0] + at / extents[2] / extents[1];
          const Index y = begin[1] + at / extents[2] % extents[1], z = begin[2] + at++ % extents[2];
          cells.push_back((x * scene_.cells[1] + y) * scene_.cells[2] + z);
          taps.push_back({number, weight});
        }
      }
      std::size_t room = 1;
      for (int axis = 0; axis < 3; ++axis) room *= most_cells_touched(scene_, probe.box, axis);
      while (cells.size() < first + room) {
        cells.push_back(0);
        taps.push_back({number, 0});
      }
    }
    if (cells.empty()) continue;
    const Tensor at = parameters_.positions(graph, 0, std::move(cells)).flatten();
    values.push_back(tw::take(fields[c].flatten(), at));
  }
  return values;
}

// The host interpolates, so a step only copies the points around each probe.
tw::Program FdtdGraph::record_probes(tw::Graph& graph) {
  const std::vector<Tensor> values =
      parameters_.are_variables() ? probed_points(graph) : probed_patches();
  probes = graph.variable("probes", real_, {window, std::ssize(taps)});
  if (values.empty()) return {};
  return tw::assign(probes, tw::scatter(probes, slot, tw::concat(values)));
}

// The fields in the monitor's kept cells. As variables, those are followed by zeros, up to the most
// that it could keep elsewhere.
Fields FdtdGraph::kept_fields(tw::Graph& graph, const Monitor& monitor) {
  const Region kept = kept_cells(scene_, monitor);
  Fields seen = fields;
  for (int axis = 0; axis < 3; ++axis) {
    const Index begin = kept.begin[axis], count = kept.extents()[axis], period = scene_.cells[axis];
    const double size = monitor.box.high[axis] - monitor.box.low[axis];
    if (!parameters_.are_variables() || period == 1 || size >= static_cast<double>(period)) {
      for (Tensor& field : seen.tensors) field = wrapping_slice(field, axis, begin, begin + count);
      continue;
    }
    const Index margin = monitor.has_flux() && monitor.box.is_flat(axis) ? 2 : 1;
    std::vector<Index> cells;
    for (Index at = 0; at < count; ++at) cells.push_back((begin + at) % period);
    cells.resize(std::max(count, most_cells_touched(scene_, monitor.box, axis, margin)), -1);
    const Tensor at = parameters_.positions(graph, axis, std::move(cells));
    for (Tensor& field : seen.tensors)
      field = tw::where(at < 0, 0, tw::take(field, tw::maximum(at, 0).flatten(), axis));
  }
  return seen;
}

tw::Program FdtdGraph::sample(tw::Graph& graph) {
  const tw::DType complex = real_ == tw::f64 ? tw::c128 : tw::c64;
  std::vector<std::pair<Tensor, Tensor>> updates;
  const bool fades = fade_of_sums(scene_) != 1;
  const Tensor fade = parameters_.number(graph, fade_of_sums(scene_));
  for (const Monitor& monitor : scene_.monitors) {
    const Index count = std::ssize(monitor.frequencies);
    const tw::Shape kept = kept_cells(scene_, monitor).extents();
    const Fields seen = kept_fields(graph, monitor);
    tw::Shape shape = seen.tensors[0].shape();
    shape.insert(shape.begin(), count);
    Transform& transform = transforms.emplace_back();
    transform.weights = graph.variable(monitor.name + "/weights", complex, {2, count});
    for (const Component c : components) {
      const Tensor sum = graph.variable(monitor.name + "/" + c.name(), complex, shape);
      const Tensor weight =
          transform.weights[static_cast<Index>(c.field)].reshape({count, 1, 1, 1});
      transform.padded[c] = sum;
      transform.sums[c] =
          state.emplace_back(sum.slice({{0, count}, {0, kept[0]}, {0, kept[1]}, {0, kept[2]}}));
      updates.emplace_back(sum, (fades ? sum * fade : sum) + weight * seen[c]);
    }
  }
  return tw::assign(updates);
}

tw::Program FdtdGraph::measure(tw::Graph& graph) {
  std::vector<Tensor> values;
  for (std::size_t number = 0; number < transforms.size(); ++number) {
    Transform& transform = transforms[number];
    transform.factors =
        graph.variable(scene_.monitors[number].name + "/factors", transform.weights.dtype(),
                       {2, 2, transform.weights.shape()[1]});
    const double dilution = static_cast<double>(transform.padded.tensors[0].size()) /
                            static_cast<double>(transform.sums.tensors[0].size());
    values.push_back(intensity(scaled(transform.padded, transform.factors)) *
                     parameters_.number(graph, dilution));
  }
  if (values.empty()) return {};
  const Tensor all = tw::concat(values);
  intensities = graph.variable("intensities", real_, all.shape());
  return tw::assign(intensities, all);
}

Tensor FdtdGraph::intensity(const Fields& of) const {
  Tensor total = 0.0;
  for (const Component c : components) {
    const Tensor square =
        of[c].dtype() == real_ ? of[c] * of[c] : tw::real(of[c] * tw::conj(of[c]));
    total = total + square * background_[static_cast<std::size_t>(c.field)];
  }
  return tw::mean(total, {-3, -2, -1});
}

}  // namespace maxwell
