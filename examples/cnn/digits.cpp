// Digits that need no download.
#include <algorithm>
#include <array>
#include <complex>
#include <random>

#include "examples/cnn/dataset.hpp"

namespace cnn {
namespace {

using Point = std::complex<float>;
constexpr Index side = 16;

// One stroke each, through points whose two digits are a column, 0 to 4, and a row, 0 to 8.
constexpr std::array<std::string_view, 10> strokes = {
    "20 01 04 07 28 47 44 41 20", "12 20 28",    "02 10 30 42 34 08 48",
    "01 20 41 33 14 35 47 28 07", "38 30 05 45", "40 00 04 23 45 47 28 07",
    "30 12 05 07 28 47 45 24 05", "00 40 24 18", "24 02 10 30 42 24 06 18 38 46 24",
    "43 24 03 01 20 41 43 36 28"};

float distance_to_segment(Point point, Point from, Point to) {
  const float share = std::clamp(((point - from) / (to - from)).real(), 0.0F, 1.0F);
  return std::abs(point - (from + share * (to - from)));
}

}  // namespace

Dataset draw_digits(Index count, Index seed) {
  std::mt19937 bits(seed);
  const auto about = [&](float middle, float spread) {
    return std::uniform_real_distribution(middle - spread, middle + spread)(bits);
  };
  Dataset data{{1, side, side}, {}, {}};
  for (Index i = 0; i < count; ++i) {
    const int digit = static_cast<int>(bits() % strokes.size());
    const Point across{about(1.6F, 0.4F), about(0, 0.35F)};
    const Point down{about(0, 0.35F), about(1.25F, 0.2F)};
    const Point middle{about(7.5F, 1.5F), about(7.5F, 1.5F)};
    const float pen = about(1.2F, 0.35F);
    const std::string_view stroke = strokes[digit];
    std::vector<Point> path;
    for (std::size_t at = 0; at < stroke.size(); at += 3) {
      const float column = about(static_cast<float>(stroke[at] - '2'), 0.4F);
      const float row = about(static_cast<float>(stroke[at + 1] - '4'), 0.4F);
      path.push_back(middle + column * across + row * down);
    }
    for (Index pixel = 0; pixel < side * side; ++pixel) {
      const auto [row, column] = std::div(pixel, side);
      const Point point(static_cast<float>(column), static_cast<float>(row));
      float nearest = pen;
      for (std::size_t end = 1; end < path.size(); ++end) {
        nearest = std::min(nearest, distance_to_segment(point, path[end - 1], path[end]));
      }
      data.pixels.push_back(std::min(pen - nearest, 1.0F) + about(0, 0.15F));
    }
    data.labels.push_back(digit);
  }
  return data;
}

}  // namespace cnn
