// The memory of one simulated tile.
#pragma once

#include "mapping/partition/lifetimes.hpp"
#include "mapping/partition/shard.hpp"
#include "mapping/target/hardware.hpp"
#include "sim/exec/routine.hpp"

namespace tilewright::detail {

// Bytes that belong to no local buffer, such as the windows of a stream.
struct Reservation {
  Lifetime lifetime;
  Index bytes = 0;
};

// Gives each local buffer of a shard its bytes. Local buffers that are never live together may
// share them.
class TileMemory {
 public:
  // With `resident`, the variables stay in that memory and this one holds the rest.
  TileMemory(const Plan&, const Lifetimes&, const Shard&, std::span<const Reservation>, const Core&,
             const TileMemory* resident);

  [[nodiscard]] const std::vector<LocalArray>& arrays() const { return arrays_; }  // [local buffer]
  [[nodiscard]] Index stored_bytes() const { return stored_bytes_; }  // variables and constants
  // The most that is live beside those, for each block in which anything is.
  [[nodiscard]] const std::map<int, Index>& passing_bytes() const { return passing_bytes_; }
  // Of the reservation whose lifetime begins then; null if it has no bytes.
  [[nodiscard]] std::byte* reserved_at(Index moment) const {
    const auto found = reserved_.find(moment);
    return found == reserved_.end() ? nullptr : found->second;
  }

 private:
  std::map<Index, std::byte*> reserved_;
  std::vector<std::byte> bytes_;
  std::vector<LocalArray> arrays_;
  Index stored_bytes_ = 0;
  std::map<int, Index> passing_bytes_;
};

// A box moved between two local buffers, with its loops worked out once.
class BoxCopy {
 public:
  BoxCopy(const Box& part, const LocalArray& from, const Box& from_box, const LocalArray& to,
          const Box& to_box);

  [[nodiscard]] Index run() const { return run(0, from_, to_); }  // returns the bytes that it moved

 private:
  struct Loop {
    Index count, from_step, to_step;
  };
  Index run(std::size_t loop, const std::byte* from, std::byte* to) const;

  const std::byte* from_;
  std::byte* to_;
  Index run_bytes_;
  boost::container::small_vector<Loop, 1> loops_;  // at least one
};

}  // namespace tilewright::detail
