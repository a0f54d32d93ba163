#include "examples/picture.hpp"

#include <fmt/core.h>
#include <png.h>

#include <algorithm>
#include <cmath>

namespace examples {
namespace {

using tilewright::Index;

// The strongest few cells saturate, or a point source would leave all else white.
double full_scale(std::vector<double> field) {
  for (double& value : field) value = std::isfinite(value) ? std::abs(value) : 0;
  std::ranges::sort(field);
  const double most = field[field.size() - 1 - field.size() / 500];
  return most > 0 ? most : field.back();
}

}  // namespace

void Picture::save(const std::filesystem::path& png) const {
  constexpr Index wanted_pixels = 800;
  constexpr Index least_pixels = 32;
  const Index zoom = std::max<Index>(wanted_pixels / std::max(width, height), 1);
  const Index columns = std::max(width * zoom, least_pixels);
  const Index rows = std::max(height * zoom, least_pixels);
  const double scale = full_scale(field);
  const auto [thinnest, densest] = std::ranges::minmax(material);
  std::vector<png_byte> pixels;
  for (Index row = rows; row-- > 0;) {
    for (Index column = 0; column < columns; ++column) {
      const Index cell = column * width / columns * height + row * height / rows;
      const double ratio = field[cell] / scale;
      const double level = std::isnan(ratio) ? 0 : std::clamp(ratio, -1.0, 1.0);
      const double density =
          densest > thinnest ? (material[cell] - thinnest) / (densest - thinnest) : 0;
      for (const double ink :
           {std::max(-level, 0.0), 0.85 * std::abs(level), std::max(level, 0.0)}) {
        pixels.push_back(static_cast<png_byte>(255 * (1 - 0.9 * ink) * (1 - 0.25 * density)));
      }
    }
  }
  png_image image{.version = PNG_IMAGE_VERSION,
                  .width = static_cast<png_uint_32>(columns),
                  .height = static_cast<png_uint_32>(rows),
                  .format = PNG_FORMAT_RGB};
  if (png_image_write_to_file(&image, png.c_str(), 0, pixels.data(), 0, nullptr) == 0) {
    throw tilewright::Error(fmt::format("cannot write {}: {}", png.string(), image.message));
  }
}

}  // namespace examples
