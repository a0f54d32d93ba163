// The multicasts of a phase. Many tiles often want the same box, which lies in small pieces on many
// others. The first of them gathers it, and the rest copy it from there in one piece.
#pragma once

#include <map>
#include <tuple>

#include "mapping/partition/shard.hpp"

namespace tilewright::detail {

class Relays {
 public:
  struct Source {
    Index tile;
    int local_buffer;
    int receivers = 0;
  };

  void add(Index tile, const Shard&, const LocalPhase&);
  // Null unless several tiles fetch all of this local buffer's box.
  [[nodiscard]] const Source* source_of(Index tile, int local_buffer) const;

 private:
  std::map<std::tuple<int, Corner, Corner>, Source> by_box_;
  std::map<std::pair<Index, int>, const Source*> by_receiver_;
};

}  // namespace tilewright::detail
