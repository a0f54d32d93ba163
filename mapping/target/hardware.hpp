// The figures that describe a tile machine. docs/simulator.md says how each is used.
#pragma once

#include <array>
#include <limits>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <tilewright/target.hpp>

namespace tilewright::detail {

class JsonField;

// Operations per cycle and tile, for each dtype.
struct Rates {
  std::array<double, static_cast<std::size_t>(c128) + 1> of_dtype = {};

  double& operator[](DType dtype) { return of_dtype[static_cast<std::size_t>(dtype)]; }
  double operator[](DType dtype) const { return of_dtype[static_cast<std::size_t>(dtype)]; }
};

// In one step it multiplies [m, k] by [k, n]. Smaller products are padded to that.
struct MatrixUnit {
  Index m = 1, k = 1, n = 1;
  double fidelity = 1;        // the share of a multiplier's phases that it runs
  double step_cycles = 0;     // on top of a step's arithmetic
  double weights_cycles = 0;  // to load each [k, n] block, if it holds one while rows pass by
  double feed_bytes_per_cycle = std::numeric_limits<double>::infinity();  // of a step's operands
};

// Rates are those of a whole tile with every worker busy.
struct Core {
  static constexpr Index unlimited = std::numeric_limits<Index>::max();

  Index bytes = unlimited;
  Index alignment = 8;  // of every array in memory
  Index workers = 1;
  Index vector_bytes = 8;
  Rates vector_ops;
  Rates matrix_ops;  // 0 where there is no matrix unit for the dtype
  MatrixUnit matrix;
  double function_ops = 10;  // what a division, a root or a transcendental counts as
  double efficiency = 1;     // the fraction of its vector and port rates that a loop sustains
  double load_bytes_per_cycle = 16, store_bytes_per_cycle = 8, copy_bytes_per_cycle = 8;
  double stage_cycles = 0;    // to start a stage
  double run_cycles = 0;      // to start each contiguous run of a loop or a copy
  double address_cycles = 0;  // to find where each row of an operand starts, even within a run
};

struct Coordinates {
  Index x = 0, y = 0;
  bool operator==(const Coordinates&) const = default;
};

// A network's routes go along one axis and then along the other.
struct Network {
  bool x_first = true;
  int direction = 0;  // +1 or -1 around a torus; 0 takes the shorter way
  std::optional<double> send_bytes_per_cycle = {};  // where it is not the fabric's port rate
};

// Wormhole switching: a packet holds every link that it has reached while it waits for the next.
struct Packets {
  Index bytes = 8192, header_bytes = 0;
  double peer_cycles = 0;                  // to address another tile than the last
  std::optional<double> read_cycles = {};  // to ask a tile for data, where that is not as to write
  // Of a link, for one receiver's answer to one packet. With it, a transfer ends when that is back.
  std::optional<double> acknowledgement_cycles = {};
  double read_bytes_per_cycle = std::numeric_limits<double>::infinity();  // that a tile serves
  Index reads_in_flight = std::numeric_limits<Index>::max();              // packets, of a tile
  double backoff_cycles = 0;  // the longest pause before a refused multicast tries again
};

// What joins the tiles of one device.
struct Fabric {
  enum class Topology { any_to_any, mesh, torus };
  Topology topology = Topology::any_to_any;
  double port_bytes_per_cycle = 4;  // into a tile on each network, and as many out of it
  double latency_cycles = 0;        // of an exchange
  double message_cycles = 0;        // the least time that a message takes at a port
  double sync_cycles = 0;
  double launch_cycles = 0;  // from one tile's start of a stream to the next tile's
  bool multicast = true;
  double route_cycles = 0;  // that a core spends on joining each multicast
  bool overlaps = false;    // transfers run beside compute, and gather and scatter by themselves

  // Meshes and tori. Tiles are numbered row-major over `columns` and `rows`, which are the
  // coordinates that hold tiles; the others only route.
  Index width = 0, height = 0;
  Shape columns, rows;
  std::vector<Network> networks = {{}};
  double link_bytes_per_cycle = 4;
  double hop_cycles = 0;
  std::optional<Packets> packets;
  // With it, partial results are combined as they pass from tile to tile, and each takes this long.
  std::optional<double> combining_cycles;

  [[nodiscard]] bool has_routes() const { return topology != Topology::any_to_any; }
  [[nodiscard]] bool is_acknowledged() const { return packets && packets->acknowledgement_cycles; }
  [[nodiscard]] Coordinates position(Index tile_of_device) const {
    const Index per_row = std::ssize(columns);
    return {columns[tile_of_device % per_row], rows[tile_of_device / per_row]};
  }
};

// What joins the devices.
struct ChipLinks {
  double bytes_per_cycle = 32;  // into a device, and as many out of it
  double latency_cycles = 0;
  double sync_cycles = 0;     // added to the fabric's
  double message_cycles = 0;  // the least that a contiguous run takes into or out of a device

  // The wiring: the pairs that are listed, or a mesh this wide. With neither, a switch joins all.
  std::vector<std::array<Index, 2>> links = {};
  Index columns = 0;
  double link_bytes_per_cycle = 32;  // each way
  double hop_cycles = 0;             // for each chip that passes a message on

  [[nodiscard]] bool is_wired() const { return columns > 0 || !links.empty(); }
};

// One device's off-chip memory. Pages go round its channels.
struct Dram {
  Index channels = 0;                // none: the target has no such memory
  std::vector<Coordinates> routers;  // [channel], on a mesh or torus
  Index channel_bytes = 0, page_bytes = 2048;
  double read_bytes_per_cycle = 1, write_bytes_per_cycle = 1;  // of a channel
  double read_latency_cycles = 0, write_latency_cycles = 0;    // on top of the fabric's
  int read_network = 0, write_network = 0;
  double read_cycles = 0;  // the least that a read takes at a channel, however small
  Index read_lanes = 1;  // virtual channels of each link, of which a read's data takes any free one
};

struct Hardware {
  std::string name, description;
  Index devices = 1, tiles_per_device = 1;
  Index former_tiles_per_device = 0;  // before its grid was corrected; dumps may still name them
  double clock_ghz = 1;
  Core core;
  Fabric fabric;
  ChipLinks chip_links;
  Dram dram;
  std::map<std::string, double> errors;  // [mechanism]: its mean error against silicon, if known
  std::vector<std::string> assumed;  // figures that no source confirms, such as "tile.run_cycles"
  std::string checked;               // how it compares with silicon; empty when nobody has looked
  std::string json;                  // all of the above, as a target file

  [[nodiscard]] Index tiles() const { return devices * tiles_per_device; }
  [[nodiscard]] bool has_dram() const { return dram.channels > 0; }
};

// The parts of a run's time that can be checked apart, as `errors` names them.
constexpr std::array<std::string_view, 7> mechanisms = {
    "matrix_unit", "vector_unit", "copies", "exchange", "dram", "between_chips", "sync"};

// An Error unless the target has DRAM. `what` is the tensor that was to go there.
void require_dram(std::string_view op, std::string_view what, const Hardware&);

const Hardware& hardware_of(const Target&);
Coordinates read_router(const JsonField&, const Fabric&);  // [x, y]
Target target_from_json(const JsonField&);                 // the object that Target::json() writes

}  // namespace tilewright::detail
