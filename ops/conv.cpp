// Convolution and its two gradients, each a contraction over a sliding view. Below, n counts
// images, g groups, o a group's filters and c its channels; y and x are positions, and i and j
// taps.
#include <algorithm>
#include <numeric>

#include "ops/contract.hpp"
#include "ops/window.hpp"

namespace tilewright {

using namespace detail;

namespace {

struct Geometry {
  Slides slides;
  Index batch, groups, filters, channels;  // the last two per group

  [[nodiscard]] Shape output() const {
    return {batch, groups * filters, slides[0].outputs, slides[1].outputs};
  }
};

Geometry geometry_of(std::string_view op, const Shape& x, const Shape& w, const Conv& conv) {
  check_shape(op, w, boolean);
  if (w.size() != 4) fail("{}: the filters' shape {} is not [O, C / groups, KH, KW]", op, text(w));
  const Slides slides = slides_over(op, x, {w[2], w[3]}, conv.stride, conv.padding, conv.dilation);
  if (conv.groups < 1 || x[1] % conv.groups != 0 || w[0] % conv.groups != 0) {
    fail("{}: {} groups do not divide the {} channels of the images {} and the {} filters {}", op,
         conv.groups, x[1], text(x), w[0], text(w));
  }
  if (x[1] / conv.groups != w[1]) {
    fail("{}: the filters {} take {} channels, but the images {} have {} in each of {} groups", op,
         text(w), w[1], text(x), x[1] / conv.groups, conv.groups);
  }
  return {slides, x[0], conv.groups, w[0] / conv.groups, w[1]};
}

void check_gradient(std::string_view op, const Tensor& dy, const Geometry& geometry) {
  if (dy.shape() != geometry.output()) {
    fail("{}: dy has the shape {}, but the convolution gives {}", op, text(dy.shape()),
         text(geometry.output()));
  }
}

Subscript grouped(int group, Index per_group, int member) {
  return {{{group, per_group}, {member}}};
}

Subscript pixel(const Slide& slide, int position, int tap) {
  return {{{position, slide.stride}, {tap, slide.dilation}}};
}

// Pixels that are a stride apart, one phase, meet the same taps. For `count` phases in a row, pixel
// q * stride + phase + r meets tap first_tap + r + i * tap_step of output q + first_output -
// i * output_step, for i below `taps`.
struct Phases {
  Index count = 1, taps = 0, first_tap = 0, tap_step = 0, first_output = 0, output_step = 0;
};

Index phase_count(const Slide& slide) { return std::clamp<Index>(slide.pixels, 1, slide.stride); }

// Under a window that nearly fills the image, most taps would meet no output.
bool sums_over_outputs(const Slide& slide) {
  return slide.dilation == 1 && slide.outputs > 0 && 2 * slide.outputs * slide.stride <= slide.taps;
}

std::vector<Phases> phases_of(const Slide& slide, Index channels) {
  if (sums_over_outputs(slide)) return {{.count = phase_count(slide), .taps = slide.outputs}};
  // An image's few channels would leave a product's tiles empty. With a few zeros around the
  // filter all phases meet the same outputs, and fill them together.
  constexpr Index few_channels = 4;
  if (channels > 1 && channels <= few_channels && slide.dilation == 1 &&
      slide.taps >= 3 * slide.stride) {
    const Index first_output = floor_div(slide.stride - 1 + slide.padding, slide.stride);
    const Index first_tap = slide.padding - first_output * slide.stride;
    return {{phase_count(slide), ceil_div(slide.taps - first_tap, slide.stride), first_tap,
             slide.stride, first_output, 1}};
  }
  const Index common = std::gcd(slide.stride, slide.dilation);
  std::vector<Phases> runs;
  for (Index phase = 0; phase < phase_count(slide); ++phase) {
    Phases own{.tap_step = slide.stride / common, .output_step = slide.dilation / common};
    for (Index tap = 0; tap < std::min(slide.taps, own.tap_step); ++tap) {
      const Index start = phase + slide.padding - tap * slide.dilation;
      if (start % slide.stride != 0) continue;
      own.taps = ceil_div(slide.taps - tap, own.tap_step);
      own.first_tap = tap;
      own.first_output = start / slide.stride;
    }
    const bool continues =
        !runs.empty() && runs.back().taps == own.taps &&
        (own.taps == 0 || (runs.back().first_output == own.first_output &&
                           runs.back().first_tap + runs.back().count == own.first_tap));
    if (continues) {
      ++runs.back().count;
    } else {
      runs.push_back(own);
    }
  }
  return runs;
}

// The input gradient at some phases of each axis, as [n, g, c, y, phase, x, phase].
Tensor gradient_at(const std::array<Phases, 2>& phases, const Geometry& geometry, Tensor dy,
                   Tensor w) {
  enum { n, g, c, y, y_phase, x, x_phase, o, i, j };
  Shape kept{geometry.batch, geometry.groups, geometry.channels};
  Subscripts at_dy{along(n), grouped(g, geometry.filters, o)};
  Subscripts at_w{grouped(g, geometry.filters, o), along(c)};
  for (int axis = 0; axis < 2; ++axis) {
    const Phases& run = phases[axis];
    const Slide& slide = geometry.slides[axis];
    const Index periods = ceil_div(slide.pixels, slide.stride);
    const auto [period, phase, tap] =
        axis == 0 ? std::array{y, y_phase, i} : std::array{x, x_phase, j};
    kept.insert(kept.end(), {periods, run.count});
    if (sums_over_outputs(slide)) {
      const Index back = (slide.outputs - 1) * slide.stride;
      w = stretch("conv2d_input_grad", w, 2 + axis, slide.padding - back,
                  periods * slide.stride + back);
      at_dy.push_back(along(tap));
      at_w.push_back({{{period, slide.stride}, {phase}, {tap, -slide.stride}}, back});
      continue;
    }
    const Index back = std::max<Index>(run.taps - 1, 0) * run.output_step;
    dy = stretch("conv2d_input_grad", dy, 2 + axis, run.first_output - back, periods + back);
    at_dy.push_back({{{period}, {tap, -run.output_step}}, back});
    const Index before = std::min<Index>(run.first_tap, 0);
    const Index end = run.first_tap + run.count + (run.taps - 1) * run.tap_step;
    if (run.taps > 0 && (before < 0 || end > slide.taps))
      w = stretch("conv2d_input_grad", w, 2 + axis, before, end - before);
    at_w.push_back({{{phase}, {tap, run.tap_step}}, run.first_tap - before});
  }
  return contract(kept, {geometry.filters, phases[0].taps, phases[1].taps}, dy, at_dy, w, at_w);
}

}  // namespace

Tensor conv2d(const Tensor& images, const Tensor& w, const Conv& conv) {
  const auto [factors, type] = factors_of("conv2d", {images, w});
  const Geometry geometry = geometry_of("conv2d", images.shape(), w.shape(), conv);
  const auto& [down, across] = geometry.slides;
  enum { n, g, o, y, x, c, i, j };
  const Tensor sums = contract(
      {geometry.batch, geometry.groups, geometry.filters, down.outputs, across.outputs},
      {geometry.channels, down.taps, across.taps}, covered_pixels(factors[0], geometry.slides, 0),
      {along(n), grouped(g, geometry.channels, c), pixel(down, y, i), pixel(across, x, j)},
      factors[1], {grouped(g, geometry.filters, o), along(c), along(i), along(j)});
  return converted(sums, type).reshape(geometry.output());
}

Tensor conv2d_weight_grad(const Tensor& dy, const Tensor& images, Shape w_shape, const Conv& conv) {
  const auto [factors, type] = factors_of("conv2d_weight_grad", {dy, images});
  const Geometry geometry = geometry_of("conv2d_weight_grad", images.shape(), w_shape, conv);
  check_gradient("conv2d_weight_grad", dy, geometry);
  const auto& [down, across] = geometry.slides;
  enum { g, o, c, i, j, n, y, x };
  const Tensor sums = contract(
      {geometry.groups, geometry.filters, geometry.channels, down.taps, across.taps},
      {geometry.batch, down.outputs, across.outputs}, factors[0],
      {along(n), grouped(g, geometry.filters, o), along(y), along(x)},
      covered_pixels(factors[1], geometry.slides, 0),
      {along(n), grouped(g, geometry.channels, c), pixel(down, y, i), pixel(across, x, j)});
  return converted(sums, type).reshape(std::move(w_shape));
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): every op takes its Shape by value
Tensor conv2d_input_grad(const Tensor& dy, const Tensor& w, Shape x_shape, const Conv& conv) {
  const auto [factors, type] = factors_of("conv2d_input_grad", {dy, w});
  const Geometry geometry = geometry_of("conv2d_input_grad", x_shape, w.shape(), conv);
  check_gradient("conv2d_input_grad", dy, geometry);
  std::vector<Tensor> rows;
  for (const Phases& down : phases_of(geometry.slides[0], geometry.channels)) {
    std::vector<Tensor> row;
    for (const Phases& across : phases_of(geometry.slides[1], geometry.channels)) {
      row.push_back(converted(gradient_at({down, across}, geometry, factors[0], factors[1]), type));
    }
    rows.push_back(concat(row, -1));
  }
  const Tensor woven = concat(rows, -3);
  const Shape& split = woven.shape();
  return woven.reshape({x_shape[0], x_shape[1], split[3] * split[4], split[5] * split[6]})
      .slice({{}, {}, {0, x_shape[2]}, {0, x_shape[3]}});
}

}  // namespace tilewright
