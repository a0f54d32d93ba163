// Convolution and pooling. The fields of Conv and Pool are keywords.
#include "python/bindings/bindings.hpp"

namespace tilewright::python {
namespace {

// One number stands for both the height's and the width's.
Shape on_both_axes(const Shape& given) { return given.size() == 1 ? Shape(2, given[0]) : given; }

template <class... Arguments>
void def_conv(nb::module_& module, const char* name, auto op, const char* doc, auto... names) {
  const auto with_keywords = [op](const Arguments&... arguments, const Shape& stride,
                                  const Shape& padding, const Shape& dilation, Index groups) {
    return op(arguments...,
              {on_both_axes(stride), on_both_axes(padding), on_both_axes(dilation), groups});
  };
  module.def(name, with_keywords, names..., nb::kw_only(), "stride"_a = 1, "padding"_a = 0,
             "dilation"_a = 1, "groups"_a = 1, doc);
}

template <class... Arguments>
void def_pool(nb::module_& module, const char* name, auto op, const char* doc, auto... names) {
  const auto with_keywords = [op](const Arguments&... arguments, const Shape& window,
                                  const std::optional<Shape>& stride, const Shape& padding,
                                  bool ceil_mode) {
    return op(arguments..., {on_both_axes(window), on_both_axes(stride.value_or(Shape())),
                             on_both_axes(padding), ceil_mode});
  };
  module.def(name, with_keywords, names..., nb::kw_only(), "window"_a = 2, "stride"_a = nb::none(),
             "padding"_a = 0, "ceil_mode"_a = false, doc);
}

}  // namespace

void bind_convolution(nb::module_& module) {
  def_conv<Tensor, Tensor>(
      module, "conv2d", conv2d,
      "The cross-correlation of [N, C, H, W] images with [O, C / groups, KH, KW] filters.", "x"_a,
      "w"_a);
  def_conv<Tensor, Tensor, Shape>(module, "conv2d_input_grad", conv2d_input_grad,
                                  "The gradient of conv2d's images.", "dy"_a, "w"_a, "x_shape"_a);
  def_conv<Tensor, Tensor, Shape>(module, "conv2d_weight_grad", conv2d_weight_grad,
                                  "The gradient of conv2d's filters.", "dy"_a, "x"_a, "w_shape"_a);
  def_pool<Tensor>(module, "max_pool2d", max_pool2d,
                   "Each window's maximum and its position. With no stride, windows abut.", "x"_a);
  def_pool<Tensor, Tensor, Shape>(module, "max_pool2d_grad", max_pool2d_grad,
                                  "The gradient of max_pool2d's images.", "dy"_a, "selectors"_a,
                                  "x_shape"_a);
  def_pool<Tensor>(module, "avg_pool2d", avg_pool2d,
                   "Each window's mean, in which padding counts as zeros.", "x"_a);
  def_pool<Tensor, Shape>(module, "avg_pool2d_grad", avg_pool2d_grad,
                          "The gradient of avg_pool2d's images.", "dy"_a, "x_shape"_a);
}

}  // namespace tilewright::python
