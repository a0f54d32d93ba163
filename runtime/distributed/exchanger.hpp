// Carries a rank's messages from its devices' outboxes, and to their inboxes.
#pragma once

#include <array>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include <tilewright/engine.hpp>
#include "mapping/devices/shard_program.hpp"
#include "runtime/comm/communicator.hpp"

namespace tilewright::detail {

// A message that lies whole in an outbox or an inbox travels from there, or to there. The others
// pass through areas that all phases share. They leave from two in turn, so that a phase need not
// wait for the last one's to arrive.
class Exchanger {
 public:
  // One for each of the rank's places. That of a device that has failed may be empty.
  using Views = std::span<const PackedView* const>;

  Exchanger(Communicator&, const std::vector<CommunicationPlan>&, const std::vector<ShardProgram>&,
            Traffic& counters);

  [[nodiscard]] bool has_traffic(std::size_t phase) const;

  // These come in this order, and the views are open from the start of the second.
  void expect(std::size_t phase);
  void carry(std::size_t phase, Views outboxes, Views inboxes);

  bool is_sending();  // some transports move a message only while its sender polls

 private:
  // Its pages are never touched, unless a message passes through them.
  using Area = std::unique_ptr<std::byte[]>;

  struct Copy {
    MessagePart part;  // its offset is into an area
    PackLayout::Region region;
    DType dtype;

    [[nodiscard]] std::byte* region_in(Views) const;
  };
  struct Envelope {
    int rank;
    Index offset, bytes;  // in an area
    std::optional<PackLayout::Span> whole;
    // Persistent, and made anew only when the memory has moved.
    std::array<std::pair<std::byte*, std::unique_ptr<Request>>, 2> requests = {};  // [turn]
  };
  struct Exchange {
    std::vector<Copy> sent;                     // into a sending area
    std::vector<Copy> given;                    // straight into the receiving area, for the gather
    std::vector<Copy> received;                 // out of the receiving area
    std::vector<std::pair<Copy, Copy>> passed;  // from one of this rank's places to another
    std::vector<Envelope> sends, receives;
    std::unique_ptr<Request> gather;
    int turns = 1;
    Traffic traffic;
  };

  void connect(Exchange&, const CommunicationPlan&, std::size_t phase,
               const std::vector<ShardProgram>&);
  Request* start(Envelope&, bool sends, int turn, Views);
  void send(Exchange&, Views outboxes);

  Communicator& ranks_;
  Traffic& counters_;
  Area receiving_area_;
  std::array<Area, 2> sending_areas_;
  std::array<std::vector<Request*>, 2> in_flight_;  // [turn]: from the sending areas
  std::vector<Request*> awaited_;                   // before the phase goes on
  int turn_ = 0;
  std::vector<Exchange> exchanges_;  // [phase]
};

}  // namespace tilewright::detail
