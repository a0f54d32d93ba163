// The partitioner: where each buffer lives and each stage runs, and what that makes a place do.
#pragma once

#include <limits>

#include "graph/lower/lower.hpp"
#include "mapping/layout/distribution.hpp"

namespace tilewright::detail {

// The most elements of which every device keeps a copy.
constexpr Index small_value = 4096;

class ReductionPlacer;

// What a plan is made for. One place needs none of the rules.
struct Places {
  Index count = 1;
  // Devices keep a copy each of small values, which saves a round of messages. Tiles have no room.
  bool are_devices = false;
  std::function<Distribution(const NodePtr& storage)> of_storage;
  std::function<Distribution(const Shape&, DType)>
      by_default;  // for a temporary that follows no operand
  // [buffer]. Without of_storage, the storages too; those with a placeholder are placed on first
  // use.
  std::vector<Distribution> given = {};
  ReductionPlacer* reductions = nullptr;           // in place of the partitioner's rules
  Index room = std::numeric_limits<Index>::max();  // bytes that a place can fetch for one stage
};

// A stage, and who runs each point of its loops: the owner of the element of `compute_owners` that
// the point projects to.
struct PlacedStage {
  Stage stage;
  Distribution compute_owners;
  // Without one, every owner of the stored buffer runs all points and keeps what it owns.
  std::optional<Projection> projection;
  // A split reduction's compute owners deal out the loops themselves; any other's own the stored
  // buffer. It stores partial results [slots..., parallel loops...], and each place puts the slot
  // that it owns in place of the store's leading zeros. Later phases combine them.
  bool is_split = false;
  bool starts_phase = false;  // so that its copies need not fit beside those of earlier stages
  Index stream_bytes = 0;     // when positive it runs as a stream, with this much for its windows
};

// One exchange, and then stages that need nothing more from other places.
using Phase = std::vector<PlacedStage>;

// Its size follows the program's, whatever the number of places.
struct Plan {
  Index places = 1;
  std::vector<Buffer> buffers;
  std::vector<Distribution> distributions;  // [buffer]
  std::vector<std::vector<Phase>> blocks;
  Programs programs;
  Subprograms subprograms;
  bool on_devices = false;
  // These buffers hold partial results of split reductions, or slices of updates in place.
  int first_partial = 0, end_of_partials = std::numeric_limits<int>::max();

  [[nodiscard]] bool is_partial(int buffer) const {
    return buffer >= first_partial && buffer < end_of_partials;
  }
};

// Places the stages that can be split, with any of their buffers that are still placeholders.
class ReductionPlacer {
 public:
  virtual ~ReductionPlacer() = default;
  virtual void start_block(const std::vector<Stage>&, const Plan&) = 0;
  virtual void place(std::size_t position, Stage, Plan&, std::vector<PlacedStage>&) = 0;
};

Plan partition(Lowered, const Places&);
std::string text(const Plan&);

}  // namespace tilewright::detail
