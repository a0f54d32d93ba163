// The cycles of an exchange, given how loaded the fabric is. The cost model finds the loads by
// routing every message, and the searches estimate them.
#pragma once

#include <algorithm>
#include <cmath>

#include "mapping/target/hardware.hpp"

namespace tilewright::detail {

// For how long messages with this many bytes in all occupy a port.
inline double port_cycles(const Fabric& fabric, double bytes, double messages = 1) {
  return std::max(messages * fabric.message_cycles, bytes / fabric.port_bytes_per_cycle);
}

inline double link_cycles(const Fabric& fabric, double bytes) {
  return bytes / fabric.link_bytes_per_cycle;
}

struct ExchangeCycles {
  double sync = 0, transfer = 0;

  [[nodiscard]] double total() const { return sync + transfer; }
};

// `busiest` is the cycles of the busiest port or link, and `hops` the longest route.
inline ExchangeCycles cycles_on_chip(const Fabric& fabric, double busiest, Index hops = 0) {
  return {fabric.sync_cycles,
          fabric.latency_cycles + fabric.hop_cycles * static_cast<double>(hops) + busiest};
}

// Without the latency. The tiles form chains of √slots, whose ends form another, and the bytes flow
// through both while each tile combines its own with them.
inline double cycles_along_route(const Fabric& fabric, double bytes, double slots) {
  return std::max(port_cycles(fabric, bytes), link_cycles(fabric, bytes)) +
         2 * (std::sqrt(slots) - 1) * fabric.combining_cycles.value_or(0);
}

// What comes on top when messages leave their chip, with at most `bytes` into or out of any one.
inline ExchangeCycles cycles_between_chips(const ChipLinks& links, double bytes) {
  return {links.sync_cycles, links.latency_cycles + bytes / links.bytes_per_cycle};
}

}  // namespace tilewright::detail
