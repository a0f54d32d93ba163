// Which stored elements a view holds.
#pragma once

#include "graph/node.hpp"

namespace tilewright::detail {

// Whether the node is made of storages by Restride, Reshape and Concat alone.
bool is_view(const NodePtr&);
bool is_view_of_variables(const NodePtr&);

// Row-major position `position + k` of a view is element `offset + k * stride` of the storage,
// for k below `length`.
struct Strip {
  NodePtr storage;
  Index position, offset, stride, length;
};
std::vector<Strip> strips_of(const NodePtr& view);  // in order of position

// The view's elements as a box of one storage, when they are that box in its row-major order.
struct StoredBox {
  NodePtr storage;
  Box box;
};
std::optional<StoredBox> as_stored_box(const NodePtr& view);

// A storage with an element that the views, together, hold twice; null when there is none. For
// slices and permutations the cost does not grow with the number of elements.
NodePtr find_overlap(std::span<const NodePtr> views);

}  // namespace tilewright::detail
