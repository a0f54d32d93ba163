#include "examples/maxwell/output/results.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <complex>
#include <cstdio>
#include <limits>

#include "examples/maxwell/grid/grid.hpp"
#include "examples/maxwell/grid/placement.hpp"
#include "examples/maxwell/scene/materials.hpp"
#include "examples/picture.hpp"

namespace maxwell {

std::vector<cli::Flag> Results::flags_after(std::vector<cli::Flag> others) {
  others.insert(others.end(),
                {{"--out", &folder_, "The folder for the results"},
                 {"--picture", &component_, "The component to draw; the first source's by default",
                  component_names()},
                 {"--normal",
                  &normal_,
                  "The axis that the picture looks along; z by default",
                  {"x", "y", "z"}},
                 {"--layer", &layer_, "The cell on that axis; -1 cuts through the first source"}});
  return others;
}

void Results::prepare(const Scene& scene, bool is_first_rank) {
  scene_ = scene;
  is_first_rank_ = is_first_rank;
  const Source& source = scene.sources[0];
  if (component_.empty()) component_ = source.component.name();
  if (!normal_.empty()) {
    slice_axis_ = normal_[0] - 'x';
  } else if (scene.varies(2) && scene.varying_axes() < 3) {
    slice_axis_ = scene.varies(1) ? 0 : 1;
  }
  if (layer_ == -1) {
    const Region cells = touched_cells(scene, source.box);
    layer_ = (cells.begin[slice_axis_] + cells.end[slice_axis_]) / 2 % scene.cells[slice_axis_];
  }
  if (layer_ < 0 || layer_ >= scene.cells[slice_axis_]) {
    throw tw::Error(fmt::format("--layer {} is outside the {} cells along {}", layer_,
                                scene.cells[slice_axis_], "xyz"[slice_axis_]));
  }
  slice_ = scene.whole();
  slice_.begin[slice_axis_] = layer_;
  slice_.end[slice_axis_] = layer_ + 1;

  std::error_code fault;
  std::filesystem::create_directories(folder_, fault);
  if (!fault && access(folder_.c_str(), W_OK) != 0) fault.assign(errno, std::generic_category());
  if (fault)
    throw tw::Error(fmt::format("cannot write to the folder {}: {}", folder_, fault.message()));
}

// Without the axes that the scene's file left out.
Tensor Results::trimmed(const Tensor& grid) const {
  return grid.reshape(tw::Shape(grid.shape().begin(), grid.shape().end() - 3 + scene_.dimensions));
}

void Results::save(tw::Engine& engine, const std::string& name, const Tensor& values) const {
  engine.save(values, std::filesystem::path(folder_) / (name + ".npy"));
}

void Results::save(const std::string& name, const std::vector<double>& values) const {
  if (!is_first_rank_) return;
  tw::Engine host(tw::Graph(), {.backend = tw::Backend::reference});
  save(host, name, tw::constant({std::ssize(values)}, values));
}

void Results::save_fields(tw::Engine& engine, const Fields& fields) const {
  for (const Component c : components) save(engine, c.name(), trimmed(fields[c]));
  const Component shown = component_named(component_);
  const Tensor plane = slice_.of(fields[shown]).index(slice_axis_, 0);
  const auto values = engine.read<std::complex<double>>(plane);
  if (!is_first_rank_) return;
  examples::Picture picture{plane.shape()[0], plane.shape()[1], std::vector<double>(values.size()),
                            sample_material(scene_, {Field::electric, slice_axis_}, slice_)};
  std::ranges::transform(values, picture.field.begin(), [](auto z) { return z.real(); });
  picture.save(std::filesystem::path(folder_) / (component_ + ".png"));
}

void Results::save_monitor(tw::Engine& engine, const Monitor& monitor, const Fields& spectrum,
                           const std::vector<Doubt>& doubts) const {
  constexpr double nan = std::numeric_limits<double>::quiet_NaN();
  std::vector<double> doubted;
  std::vector<double> marks(monitor.frequencies.size());
  for (std::size_t i = 0; i < doubts.size(); ++i) {
    if (doubts[i].empty()) continue;
    marks[i] = 1;
    doubted.push_back(monitor.frequencies[i]);
  }
  const Fields seen = monitored(scene_, monitor, spectrum);
  Tensor values = tw::stack({seen.tensors.begin(), seen.tensors.end()}, 1);
  if (!doubted.empty()) {
    const Tensor marked = profile(marks, 0, tw::f32).reshape({-1, 1, 1, 1, 1}) > 0;
    values = tw::where(marked, std::complex(nan, nan), values);
  }
  save(engine, "monitor-" + monitor.name, trimmed(values));
  save("frequencies-" + monitor.name, monitor.frequencies);
  if (monitor.has_flux()) {
    std::vector<double> powers = engine.read<double>(flux(scene_, monitor, spectrum));
    for (std::size_t i = 0; i < powers.size(); ++i) {
      if (marks[i] != 0) powers[i] = nan;
    }
    save("flux-" + monitor.name, powers);
  }
  if (doubted.empty() || !is_first_rank_) return;
  fmt::print(stderr, "The monitor \"{}\" is NaN at {} of its {} frequencies, first at {:.6}: {}\n",
             monitor.name, doubted.size(), marks.size(), doubted[0],
             doubts[std::ranges::find(marks, 1) - marks.begin()]);
}

}  // namespace maxwell
