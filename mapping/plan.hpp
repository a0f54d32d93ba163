// The partitioner: where each buffer lives and each stage runs, and what that makes a place do.
#pragma once

#include "graph/lower.hpp"
#include "mapping/distribution.hpp"

namespace tilewright::detail {

// What a plan is made for.
struct Places {
  Index count = 1;
  // Devices keep a copy each of small values, which saves a round of messages. Tiles have no room.
  bool are_devices = false;
  std::function<Distribution(const NodePtr& storage)> of_storage;
  std::function<Distribution(const Shape&, DType)> by_default;  // for a temporary with no lead
};

// A stage, and who runs each point of its loops: the owner of the element of `lead` that the point
// projects to.
struct PlacedStage {
  Stage stage;
  Distribution lead;
  // Without one, every owner of the stored buffer runs all points and keeps what it owns.
  std::optional<Projection> projection;
  // A split reduction stores one partial result per slot, and the next phase combines them.
  bool is_split = false;
};

// One exchange, and then stages that need nothing more from other places.
using Phase = std::vector<PlacedStage>;

// Its size follows the program's, whatever the number of places.
struct Plan {
  Index places = 1;
  std::vector<Buffer> buffers;
  std::vector<Distribution> distributions;  // [buffer]
  std::vector<std::vector<Phase>> blocks;
  std::map<std::string, std::vector<Step>, std::less<>> programs;
};

Plan partition(Lowered, const Places&);
std::string text(const Plan&);

}  // namespace tilewright::detail
