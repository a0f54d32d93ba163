#include "graph/node/structure.hpp"

#include <array>
#include <bit>

namespace tilewright::detail {
namespace {

struct DescribePrimitive {
  Shape& key;
  void all(const auto& numbers) const { key.insert(key.end(), numbers.begin(), numbers.end()); }

  void operator()(const Literal& literal) const {
    all(std::array{literal.value.integer, std::bit_cast<Index>(literal.value.real),
                   std::bit_cast<Index>(literal.value.imag)});
  }
  void operator()(const Restride& view) const {
    key.push_back(std::ssize(view.offset));
    all(view.offset);
    for (const Shape& row : view.matrix) all(row);
  }
  void operator()(const Elementwise& elementwise) const {
    key.push_back(static_cast<Index>(elementwise.op));
  }
  void operator()(const Reduce& reduce) const {
    all(std::array{static_cast<Index>(reduce.combiner), std::ssize(reduce.axes)});
    all(reduce.axes);
  }
  void operator()(const Scatter& scatter) const {
    all(std::array{scatter.axis, scatter.adds ? 1 : 0});
  }
  void operator()(const Annotation& annotation) const {
    const std::string said = text(annotation);
    key.push_back(std::ssize(said));
    all(said);
  }
  void operator()(const State& state) const { all(std::array{state.level, state.slot}); }
  void operator()(const Current& current) const { key.push_back(current.level); }
  void operator()(const Iterate& loop) const { all(Shape{loop.level, loop.slot, loop.max_passes}); }
  void operator()(const Scan& scan) const {
    all(std::array{scan.level, scan.slot, scan.axis, scan.reverse ? 1 : 0});
  }
  void operator()(const Prefix& prefix) const {
    all(std::array{static_cast<int>(prefix.combiner), prefix.axis});
  }
  void operator()(const Sort& sort) const {
    all(std::array{sort.axis, sort.descending ? 1 : 0, sort.gives_positions ? 1 : 0});
  }
  void operator()(const Fourier& fourier) const {
    all(std::array{fourier.axis, fourier.inverse ? 1 : 0});
  }
  void operator()(const auto& other) const {
    if constexpr (requires { other.axis; }) key.push_back(other.axis);
  }
};

}  // namespace

void describe(const Node& node, Shape& key) {
  key.insert(key.end(), {static_cast<Index>(node.primitive.index()), static_cast<Index>(node.dtype),
                         std::ssize(node.shape), std::ssize(node.inputs)});
  key.insert(key.end(), node.shape.begin(), node.shape.end());
  std::visit(DescribePrimitive{key}, node.primitive);
  if (node.is_storage()) key.push_back(static_cast<Index>(node.serial));
}

}  // namespace tilewright::detail
