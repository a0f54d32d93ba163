#include "ops/window.hpp"

#include <algorithm>

namespace tilewright::detail {
namespace {

void check_pair(std::string_view op, std::string_view name, const Shape& values, Index least) {
  if (values.size() != 2 || std::ranges::min(values) < least) {
    fail("{}: the {} {} must be a height and a width of at least {}", op, name, text(values),
         least);
  }
}

}  // namespace

Slides slides_over(std::string_view op, const Shape& images, const Shape& window,
                   const Shape& stride, const Shape& padding, const Shape& dilation,
                   bool ceil_mode) {
  check_shape(op, images, boolean);
  if (images.size() != 4) fail("{}: the images' shape {} is not [N, C, H, W]", op, text(images));
  check_pair(op, "window", window, 1);
  check_pair(op, "stride", stride, 1);
  check_pair(op, "padding", padding, 0);
  check_pair(op, "dilation", dilation, 1);
  Slides slides{};
  for (std::size_t axis = 0; axis < 2; ++axis) {
    Slide& slide = slides[axis];
    slide = {images[2 + axis], window[axis], stride[axis], padding[axis], dilation[axis], 0};
    const Index padded = checked_add(op, slide.pixels, checked_multiply(op, slide.padding, 2));
    const Index room = padded - 1 - checked_multiply(op, slide.taps - 1, slide.dilation);
    // In ceil mode the last window may hang over the end, if it starts before the trailing padding.
    slide.outputs = floor_div(room, slide.stride) + 1;
    if (ceil_mode && room % slide.stride != 0 &&
        slide.outputs * slide.stride < slide.pixels + slide.padding) {
      ++slide.outputs;
    }
    if (slide.outputs < 1) {
      fail("{}: the window {} with dilation {} is larger than the images {} with padding {}", op,
           text(window), text(dilation), text(images), text(padding));
    }
  }
  return slides;
}

Tensor covered_pixels(const Tensor& images, const Slides& slides, const Tensor& fill) {
  Tensor pixels = images;
  for (int axis = 2; const Slide& slide : slides) {
    pixels = filled_stretch(pixels, axis++, -slide.padding, slide.covered(), fill, fill);
  }
  return pixels;
}

}  // namespace tilewright::detail
