// The transpose of a Restride, as a gather: each element of the input sums the places where the
// view shows it. So the gradient of a stencil is a stencil, and that of a contraction a
// contraction.
#include <algorithm>
#include <numeric>
#include <utility>

#include "autodiff/pull_back.hpp"
#include "ops/window.hpp"

namespace tilewright::detail {
namespace {

constexpr Index most_phases = 16;

// A view's cotangent, and where each of its elements belongs.
class Transposition {
 public:
  Transposition(const Node& view, const Tensor& cotangent, Box wanted)
      : space_(view.shape), extents_(view.inputs[0]->shape), wanted_(std::move(wanted)) {
    // A product's factors are moved apart, and meet again only in the sum.
    const Node& given = *node_of("grad", cotangent);
    const bool is_product = given.as<Elementwise>() && given.as<Elementwise>()->op == Op::multiply;
    factors_ = is_product ? Tensors{tensor_of(given.inputs[0]), tensor_of(given.inputs[1])}
                          : Tensors{cotangent};
    const Restride& map = *view.as<Restride>();
    for (std::size_t axis = 0; axis < extents_.size(); ++axis) {
      Subscript& subscript = subscripts_.emplace_back(Subscript{.offset = map.offset[axis]});
      for (int source = 0; source < std::ssize(space_); ++source) {
        if (map.matrix[axis][source] != 0)
          subscript.terms.push_back({source, map.matrix[axis][source]});
      }
    }
  }

  Tensor transposed() {
    if (!can_gather()) return scattered();
    for (Subscript& subscript : subscripts_) {
      for (auto& [axis, stride] : subscript.terms) {
        if (stride > 0) continue;
        for (Tensor& factor : factors_) factor = factor.reverse(axis);
        subscript.offset += stride * (space_[axis] - 1);
        stride = -stride;
      }
    }
    return gathered();
  }

 private:
  [[nodiscard]] Tensor product_of_factors() const {
    return factors_.size() == 1 ? factors_[0] : factors_[0] * factors_[1];
  }

  [[nodiscard]] static std::vector<Subscript::Term> by_stride(const Subscript& subscript) {
    std::vector<Subscript::Term> terms = subscript.terms;
    std::ranges::stable_sort(terms, {}, [](const auto& term) { return std::abs(term.stride); });
    return terms;
  }

  // As sliding windows do.
  [[nodiscard]] bool overlaps(const Subscript& subscript) const {
    Index reach = 0;
    return std::ranges::any_of(by_stride(subscript), [&](const auto& term) {
      return std::abs(term.stride) <=
             std::exchange(reach, reach + std::abs(term.stride) * (space_[term.axis] - 1));
    });
  }

  // Of two terms: the window's position, and the tap within it.
  [[nodiscard]] std::pair<Subscript::Term, Subscript::Term> position_and_tap(
      const Subscript& window) const {
    const auto [shorter, longer] =
        std::ranges::minmax(window.terms, {}, [&](const auto& term) { return space_[term.axis]; });
    return {longer, shorter};
  }

  [[nodiscard]] bool can_gather() const {
    std::vector<int> uses(space_.size());
    return std::ranges::all_of(subscripts_, [&](const Subscript& subscript) {
      const bool is_diagonal = std::ranges::any_of(
          subscript.terms, [&](const auto& term) { return uses[term.axis]++ > 0; });
      return !is_diagonal && (!overlaps(subscript) ||
                              (subscript.terms.size() == 2 &&
                               std::abs(position_and_tap(subscript).first.stride) <= most_phases));
    });
  }

  [[nodiscard]] Tensor scattered() const {
    const Tensor values = product_of_factors();
    const Tensor places = view(iota({product(extents_)}, 0).reshape(extents_), space_, subscripts_);
    return scatter_add(full(values.dtype(), {product(extents_)}, 0), places, values)
        .reshape(extents_);
  }

  [[nodiscard]] Tensor gathered() const {
    const auto window =
        std::ranges::find_if(subscripts_, [&](const Subscript& one) { return overlaps(one); });
    if (window != subscripts_.end())
      return in_phases(static_cast<int>(window - subscripts_.begin()));

    // The axes that the input lacks are summed, and the rest put in its order.
    Axes order, summed;
    Shape shape;
    for (const Subscript& subscript : subscripts_) {
      std::vector<Subscript::Term> terms = by_stride(subscript);
      std::ranges::reverse(terms);
      for (const auto& term : terms) {
        order.push_back(term.axis);
        shape.push_back(space_[term.axis]);
      }
      shape.push_back(1);
    }
    for (int axis = 0; axis < std::ssize(space_); ++axis) {
      if (std::ranges::count(order, axis) > 0) continue;
      summed.push_back(static_cast<int>(order.size()));
      order.push_back(axis);
    }
    Transposition ordered = *this;
    for (Tensor& factor : ordered.factors_) factor = factor.permute(order);
    Tensor sums = sum(ordered.product_of_factors(), summed).reshape(shape);

    // From the shortest stride on, an axis is filled up to the next stride and merged with it.
    for (int axis = 0; const Subscript& subscript : subscripts_) {
      int inner = axis + static_cast<int>(subscript.terms.size());
      for (const auto& term : by_stride(subscript)) {
        sums = merged(stretch("grad", sums, inner, 0, term.stride), inner);
        --inner;
      }
      sums = stretch("grad", sums, axis, -subscript.offset, extents_[axis]);
      ++axis;
    }
    return sums;
  }

  // With the axis before it.
  static Tensor merged(const Tensor& x, int axis) {
    Shape shape = x.shape();
    shape[axis - 1] *= shape[axis];
    shape.erase(shape.begin() + axis);
    return x.reshape(shape);
  }

  // Elements a stride apart, one phase, lie under the same taps of their windows.
  [[nodiscard]] Tensor in_phases(int axis) const {
    const auto [position, tap] = position_and_tap(subscripts_[axis]);
    const Index first = wanted_.begin[axis],
                periods = ceil_div(wanted_.end[axis] - first, position.stride);
    const Index common = std::gcd(position.stride, tap.stride), tap_step = position.stride / common,
                back = tap.stride / common;
    Shape shape = extents_;
    shape[axis] = periods;
    Tensors phases(position.stride, full(factors_[0].dtype(), shape, 0));
    for (Index first_tap = 0; first_tap < std::min(tap_step, space_[tap.axis]); ++first_tap) {
      const Index lead = subscripts_[axis].offset + first_tap * tap.stride - first;
      const Index taps = ceil_div(space_[tap.axis] - first_tap, tap_step),
                  reach = (taps - 1) * back;
      Transposition phase = *this;
      phase.extents_ = shape;
      phase.subscripts_[axis] = periods > 1 ? along(position.axis) : Subscript();
      phase.space_[position.axis] = periods;
      phase.space_[tap.axis] = taps;
      Subscripts at = same_axes(static_cast<int>(space_.size()));
      at[position.axis] = {{{position.axis}, {tap.axis, -back}}, reach};
      at[tap.axis] = along(tap.axis, tap_step, first_tap);
      phase.extend(position.axis, -floor_div(lead, position.stride) - reach, periods + reach);
      for (Tensor& factor : phase.factors_) factor = view(factor, phase.space_, at);
      phases[floor_mod(lead, position.stride)] = phase.gathered();
    }
    return stretch("grad", merged(stack(phases, axis + 1), axis + 1), axis, -first, extents_[axis]);
  }

  // Gives the product zeros outside its extent on the axis. One factor is enough for that, and it
  // is padded before it is broadcast.
  void extend(int axis, Index begin, Index length) {
    bool has_zeros = false;
    for (Tensor& factor : factors_) {
      const Node& node = *node_of("grad", factor);
      Shape wide = node.shape;
      wide[axis] = length;
      const auto repeats = [&](int on) {
        const auto* map = node.as<Restride>();
        return node.as<Literal>() ||
               (map &&
                std::ranges::all_of(map->matrix, [&](const Shape& row) { return row[on] == 0; }));
      };
      const bool is_padded = !repeats(axis) || (!has_zeros && &factor == &factors_.back());
      Tensor core = factor;
      for (int on = 0; on < factor.ndim(); ++on) {
        if (repeats(on) && (on != axis || !is_padded)) core = core.slice(on, {0, 1});
      }
      factor = (is_padded ? stretch("grad", core, axis, begin, length) : core).broadcast_to(wide);
      has_zeros = has_zeros || is_padded;
    }
  }

  Tensors factors_;
  Shape space_, extents_;  // of the view, and of its input
  Box wanted_;
  Subscripts subscripts_;
};

}  // namespace

Tensor through_restride(const Node& view, const Tensor& cotangent, const Box& wanted) {
  return Transposition(view, cotangent, wanted).transposed();
}

}  // namespace tilewright::detail
