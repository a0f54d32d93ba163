#include "runtime/distributed/exchanger.hpp"

#include <algorithm>

namespace tilewright::detail {
namespace {

// A second sending area for a large exchange would cost much memory, and save little of its time.
int turns_for(std::size_t bytes) { return bytes > (4 << 20) ? 1 : 2; }

bool are_done(std::vector<Request*>& requests) {
  std::erase_if(requests, [](Request* request) { return request->is_done(); });
  return requests.empty();
}

std::byte* element_in(const PackedView& view, DType dtype, Index element) {
  return view.contains(dtype) ? view.at(dtype) + element * size_of(dtype) : nullptr;
}

std::size_t total_bytes(const std::map<int, Message>& messages, int skipped_rank) {
  std::size_t bytes = 0;
  for (const auto& [rank, message] : messages) bytes += rank == skipped_rank ? 0 : message.bytes;
  return bytes;
}

Index gathered_bytes(const CommunicationPlan& communication) {
  return communication.gather_offsets.empty() ? 0 : communication.gather_offsets.back();
}

}  // namespace

std::byte* Exchanger::Copy::region_in(Views views) const {
  return element_in(*views[part.shard], dtype, region.first);
}

Exchanger::Exchanger(Communicator& ranks, const std::vector<CommunicationPlan>& plans,
                     const std::vector<ShardProgram>& shards, Traffic& counters)
    : ranks_(ranks), counters_(counters), exchanges_(plans.size()) {
  std::array<std::size_t, 2> most_sent = {};
  std::size_t most_received = 0;
  for (const CommunicationPlan& communication : plans) {
    const std::size_t sent = total_bytes(communication.to, ranks.rank());
    for (int turn = 0; turn < turns_for(sent); ++turn)
      most_sent[turn] = std::max(most_sent[turn], sent);
    most_received = std::max(most_received, total_bytes(communication.from, ranks.rank()) +
                                                gathered_bytes(communication));
  }
  receiving_area_ = std::make_unique_for_overwrite<std::byte[]>(most_received);
  for (const int turn : {0, 1})
    sending_areas_[turn] = std::make_unique_for_overwrite<std::byte[]>(most_sent[turn]);
  for (std::size_t phase = 0; phase < plans.size(); ++phase) {
    connect(exchanges_[phase], plans[phase], phase, shards);
  }
}

void Exchanger::connect(Exchange& exchange, const CommunicationPlan& communication,
                        std::size_t phase, const std::vector<ShardProgram>& shards) {
  using Side = PackLayout PhaseProgram::*;
  const auto copy_of = [&](MessagePart part, Index start, Side side) {
    const ShardProgram& program = shards[part.shard];
    part.offset += start;
    return Copy{part, (program.phases[phase].*side).region_holding(part.array, part.box),
                program.shard.arrays[part.array].dtype};
  };
  // Gives the bytes of the messages.
  const auto address = [&](const std::map<int, Message>& messages, Index start, Side side,
                           std::vector<Envelope>& envelopes, std::vector<Copy>& copies) {
    Index end = start;
    for (const auto& [rank, message] : messages) {
      if (rank == ranks_.rank()) continue;
      const auto whole = (shards[message.parts[0].shard].phases[phase].*side).whole_message(rank);
      envelopes.push_back({rank, end, message.bytes, whole});
      for (const MessagePart& part : message.parts) {
        if (!whole) copies.push_back(copy_of(part, end, side));
      }
      end += message.bytes;
    }
    return end - start;
  };

  const Index gathered = gathered_bytes(communication);
  for (const MessagePart& part : communication.given)
    exchange.given.push_back(copy_of(part, 0, &PhaseProgram::out));
  for (const MessagePart& part : communication.gathered)
    exchange.received.push_back(copy_of(part, 0, &PhaseProgram::in));
  if (gathered > 0 && ranks_.size() > 1) {
    exchange.gather = ranks_.all_gathering(std::span(receiving_area_.get(), gathered),
                                           communication.gather_offsets);
    exchange.traffic.collectives = 1;
  }
  exchange.traffic.bytes_received = address(communication.from, gathered, &PhaseProgram::in,
                                            exchange.receives, exchange.received);
  exchange.traffic.bytes_sent =
      address(communication.to, 0, &PhaseProgram::out, exchange.sends, exchange.sent);
  exchange.traffic.messages_sent = std::ssize(exchange.sends);
  exchange.turns = turns_for(exchange.traffic.bytes_sent);

  const auto own = communication.to.find(ranks_.rank());
  for (std::size_t at = 0; own != communication.to.end() && at < own->second.parts.size(); ++at) {
    Copy from = copy_of(own->second.parts[at], 0, &PhaseProgram::out);
    const Copy to = copy_of(communication.from.at(own->first).parts[at], 0, &PhaseProgram::in);
    // A periodic halo has other indices than its source.
    from.region.box = moved(relative_to(from.region.box, from.part.box),
                            {to.part.box.begin.begin(), to.part.box.begin.end()});
    exchange.passed.emplace_back(from, to);
  }
}

bool Exchanger::has_traffic(std::size_t phase) const {
  const Exchange& exchange = exchanges_[phase];
  return exchange.gather || !exchange.sends.empty() || !exchange.receives.empty() ||
         !exchange.received.empty() || !exchange.passed.empty();
}

Request* Exchanger::start(Envelope& envelope, bool sends, int turn, Views views) {
  const std::optional<PackLayout::Span>& whole = envelope.whole;
  std::byte* first = whole ? element_in(*views[whole->shard], whole->dtype, whole->first) : nullptr;
  if (first == nullptr)
    first = (sends ? sending_areas_[turn] : receiving_area_).get() + envelope.offset;
  auto& [memory, request] = envelope.requests[turn];
  if (memory != first) {
    const std::span bytes(first, envelope.bytes);
    request = sends ? ranks_.sending(bytes, envelope.rank) : ranks_.receiving(bytes, envelope.rank);
    memory = first;
  }
  request->start();
  return request.get();
}

void Exchanger::expect(std::size_t phase) {
  for (Envelope& envelope : exchanges_[phase].receives) {
    if (!envelope.whole) awaited_.push_back(start(envelope, false, 0, {}));
  }
}

void Exchanger::send(Exchange& exchange, Views outboxes) {
  const auto fill = [&](const std::vector<Copy>& copies, const Area& area) {
    for (const Copy& copy : copies) {
      const auto& [part, region, dtype] = copy;
      if (const std::byte* from = copy.region_in(outboxes))
        copy_box(part.box, from, region.box, area.get() + part.offset, part.laid_out,
                 size_of(dtype));
    }
  };
  if (!exchange.sends.empty()) {
    turn_ = (turn_ + 1) % exchange.turns;
    wait_until([&] { return are_done(in_flight_[turn_]); });
    fill(exchange.sent, sending_areas_[turn_]);
    for (Envelope& envelope : exchange.sends)
      (envelope.whole ? awaited_ : in_flight_[turn_])
          .push_back(start(envelope, true, turn_, outboxes));
  }
  fill(exchange.given, receiving_area_);
  if (exchange.gather) {
    exchange.gather->start();
    awaited_.push_back(exchange.gather.get());
  }
  counters_.messages_sent += exchange.traffic.messages_sent;
  counters_.bytes_sent += exchange.traffic.bytes_sent;
  counters_.collectives += exchange.traffic.collectives;
}

void Exchanger::carry(std::size_t phase, Views outboxes, Views inboxes) {
  Exchange& exchange = exchanges_[phase];
  for (Envelope& envelope : exchange.receives) {
    if (envelope.whole) awaited_.push_back(start(envelope, false, 0, inboxes));
  }
  send(exchange, outboxes);
  for (const auto& [source, target] : exchange.passed) {
    const std::byte* const from = source.region_in(outboxes);
    std::byte* const to = target.region_in(inboxes);
    if (from != nullptr && to != nullptr)
      copy_box(target.part.box, from, source.region.box, to, target.region.box,
               size_of(target.dtype));
  }
  wait_until([&] { return are_done(awaited_); });
  for (const Copy& copy : exchange.received) {
    const auto& [part, region, dtype] = copy;
    if (std::byte* to = copy.region_in(inboxes)) {
      copy_box(part.box, receiving_area_.get() + part.offset, part.laid_out, to, region.box,
               size_of(dtype));
    }
  }
  counters_.bytes_received += exchange.traffic.bytes_received;
}

bool Exchanger::is_sending() { return std::ranges::count(in_flight_, false, are_done) > 0; }

}  // namespace tilewright::detail
