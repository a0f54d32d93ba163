// Several steps of a repeated block after one exchange. A place runs the whole step on its boxes
// and their halos. Wrong values creep in from a halo's far edge, and the halo is just so deep that
// they do not reach an owned element.
//
//            halo    owned    halo
//   step 0   . . | . . . . . | . .
//   step 1   x . | . . . . . | . x
//   step 2   x x | . . . . . | x x
//
// A halo may pass an end of its buffer. It then holds the other end, as a periodic stencil wants.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string_view>
#include <tuple>
#include <vector>

#include "mapping/partition/shard.hpp"

namespace tilewright::detail {

// Why the block cannot run on deep halos, or nothing.
std::optional<std::string_view> obstacle_to_deep_halos(const Plan&, int block);

// One place's part of such a block. The exchanges have no stages, and the step has no transfers.
struct DeepLoop {
  LocalPhase first_exchange;
  LocalPhase later_exchange;  // only of the halos that the step writes
  LocalPhase step;
};

using Depths = std::map<int, Index>;  // [block]: the steps to one exchange

struct DeepShard {
  Shard shard;                         // with room for the deep halos
  std::map<int, DeepLoop> loops = {};  // [block]
};
DeepShard deep_shard_of(const Plan&, Index place, const Depths&);

class DeepHalos {
 public:
  DeepHalos(const Plan&, int block, Index steps, Index place);

  // Elements of the buffers that the step writes.
  [[nodiscard]] Index owned_elements() const;
  [[nodiscard]] Index computed_elements() const;
  // False when the place would hold several times what it owns, or writes or looks up several boxes
  // of a buffer.
  [[nodiscard]] bool are_compact() const;

  void widen_variables(Shard&) const;
  // Adds an array to the shard for each buffer of the step that is not one of its variables.
  DeepLoop lay_out_in(Shard&);

 private:
  // What the place has of one buffer. `needed` must be right at the stage that the backward
  // walk has reached.
  struct Region {
    std::optional<Box> owned, held, needed;
    int array = -1;
  };
  // The points of a stage that store into one periodic image of its buffer.
  struct Wrap {
    Shape shift;  // from the buffer's indices to the halo's
    Box stored;   // in the buffer's indices
    Box points;
  };

  void step_back();
  void need_inputs(std::size_t stage);
  void need(int buffer, const Box&);
  void match_like_buffers();
  [[nodiscard]] std::vector<Wrap> wraps(const PlacedStage&, const Box& stored) const;
  const Shape& shift_of_load(std::size_t stage, const Wrap&, std::size_t value, const Box& loaded);
  [[nodiscard]] std::optional<int> variable_array(int buffer, const Shard&) const;
  [[nodiscard]] Stage local_stage(std::size_t stage, const Wrap&, const Shard&);
  [[nodiscard]] std::vector<Transfer> transfers(int buffer, const Shard&) const;
  [[nodiscard]] const Shape& shape_of(int buffer) const { return plan_.buffers[buffer].shape; }

  const Plan& plan_;
  std::vector<const PlacedStage*> stages_;
  std::set<int> written_;
  std::map<int, Region> regions_;  // [buffer]
  bool has_several_boxes_ = false;
  std::map<std::tuple<std::size_t, Shape, std::size_t>, Shape>
      load_shifts_;  // [stage, wrap, value]
};

}  // namespace tilewright::detail
