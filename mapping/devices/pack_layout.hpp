// Packing and unpacking as ordinary stages, so that the kernel generator needs nothing new.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "mapping/devices/communication_plan.hpp"

namespace tilewright::detail {

// Where the host finds the packed elements of each dtype.
using PackedView = std::map<DType, std::byte*>;

// Boxes of a shard's arrays, side by side, in one flat array for each dtype. The host's image of a
// GPU's outbox or inbox is those arrays' used parts, one after the other.
class PackLayout {
 public:
  struct Region {
    Box box;
    Index first = 0;  // its first element in the array of its dtype
  };
  struct Section {
    DType dtype;
    Index offset, bytes;  // in the image
  };

  // Where a whole message lies, just as it travels.
  struct Span {
    int shard;
    DType dtype;
    Index first;
  };

  PackLayout() = default;
  // Neighbouring boxes share a region, and so a stage. But each of the `whole` messages, which must
  // be of one dtype, keeps its own order.
  PackLayout(std::map<int, std::vector<Box>> boxes_of_array, const std::map<int, Message>& whole,
             const Shard&);

  [[nodiscard]] const std::vector<Section>& sections() const { return sections_; }
  [[nodiscard]] Index bytes() const { return bytes_; }
  [[nodiscard]] Index regions() const;
  [[nodiscard]] const Region& region_holding(int array, const Box&) const;  // of no whole message
  [[nodiscard]] std::optional<Span> whole_message(int rank) const;

  // `arrays` says which array of the shard holds each dtype.
  [[nodiscard]] std::vector<Stage> packing(const Shard&, const std::map<DType, int>& arrays) const;
  [[nodiscard]] std::vector<Stage> unpacking(const Shard&,
                                             const std::map<DType, int>& arrays) const;

 private:
  std::map<int, std::vector<Region>> regions_;  // [array]; those of whole messages come last
  std::map<int, Span> whole_;                   // [rank]
  std::vector<Section> sections_;
  Index bytes_ = 0;
};

// Carries out a transfer whose owner is the shard's own place. `whole` is the buffer's shape.
Stage copying(const Transfer&, const Shard&, const Shape& whole);

}  // namespace tilewright::detail
