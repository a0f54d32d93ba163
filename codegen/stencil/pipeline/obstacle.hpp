// What keeps a run of stages from temporal blocking.
#pragma once

#include <cstdint>
#include <span>

#include "graph/stage/stage.hpp"

namespace tilewright::detail {

enum class Cause : std::uint8_t {
  none,  // worth telling
  // Of one stage.
  reduction,
  loop,
  scatter,
  off_grid,
  far_read,
  moving_points,
  many_points,
  feedback,
  // Of the whole step.
  no_grid,
  too_long,
  outer_neighbours,
  cached,
  costly,
  no_room
};

struct Obstacle {
  int stage;  // its position in the run, or -1 for the run as a whole
  Cause cause = Cause::none;
  bool may_lead = false;  // the stage only waits for earlier ones, and can begin another pass
};

// For the profile: the formula at fault, and what would keep the blocking.
std::string text(const Obstacle&, std::span<const Stage>, const std::vector<Buffer>&);

}  // namespace tilewright::detail
