// The members that an annotation adds to its row of a graph file.
#pragma once

#include "graph/base/json.hpp"
#include "graph/node/annotation.hpp"

namespace tilewright::detail {

void write_annotation(const Annotation&, nlohmann::ordered_json& row);
Annotation read_annotation(const JsonField& row, const Shape&);

}  // namespace tilewright::detail
