#include "examples/maxwell/scene.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace maxwell {

std::string Component::name() const { return {field == Field::electric ? 'e' : 'h', "xyz"[axis]}; }

std::vector<std::string> component_names() {
  std::vector<std::string> names(components.size());
  std::ranges::transform(components, names.begin(), &Component::name);
  return names;
}

Component component_named(std::string_view name) {
  return components.at(std::ranges::find(components, name, &Component::name) - components.begin());
}

tw::Shape Region::extents() const {
  return {end[0] - begin[0], end[1] - begin[1], end[2] - begin[2]};
}

Tensor Region::of(const Tensor& grid) const {
  return grid.slice({{begin[0], end[0]}, {begin[1], end[1]}, {begin[2], end[2]}});
}

double Source::waveform(double time) const {
  constexpr double widths_to_peak = 6;  // the envelope starts and ends at 1.5e-8
  const double from_peak = time * bandwidth - widths_to_peak;
  if (!continuous && from_peak > widths_to_peak) return 0;
  const double envelope = continuous ? std::erfc(-from_peak / std::numbers::sqrt2) / 2
                                     : std::exp(-from_peak * from_peak / 2);
  // A pulse is odd about its peak, so it leaves no charge behind.
  return envelope * std::sin(2 * std::numbers::pi * frequency * from_peak / bandwidth);
}

int Scene::varying_axes() const { return 3 - static_cast<int>(std::ranges::count(cells, 1)); }

bool Scene::is_uniform(Field field) const {
  return std::ranges::all_of(objects, [&](const Object& object) {
    return object.material.of(field) == background.of(field);
  });
}

bool Scene::has_metal(int axis) const { return varies(axis) && walls[axis] != Wall::periodic; }

double Scene::longest_stable_step() const {
  Material fastest = background;
  for (const Object& object : objects) {
    fastest.permittivity = std::min(fastest.permittivity, object.material.permittivity);
    fastest.permeability = std::min(fastest.permeability, object.material.permeability);
  }
  return cell_size * std::sqrt(fastest.permittivity * fastest.permeability / varying_axes());
}

double Scene::current_density(const Source& source) const {
  return source.amplitude / std::pow(cell_size, source.region.flat_axes.size());
}

}  // namespace maxwell
