#include "sim/exec/stream_code.hpp"

#include <algorithm>
#include <cstdlib>
#include <numeric>
#include <tuple>
#include <utility>

#include "graph/base/error.hpp"
#include "graph/stage/local_stage.hpp"
#include "mapping/layout/owned_boxes.hpp"

namespace tilewright::detail {

class StreamCode::PieceRunner {
 public:
  PieceRunner(const StreamCode& code, const StreamPiece& piece, Index tile,
              const Memories& memories, StreamTape& tape, Batch& scratch)
      : code_(code),
        stream_(code.stream_),
        piece_(piece),
        tile_(tile),
        memories_(memories),
        tape_(tape),
        scratch_(scratch),
        chunks_(code.chunk_, piece.points.extents()),
        windows_(stream_.ports().size()) {}

  Index run(std::byte* bytes, const Shape& bytes_of_ports) && {
    for (int at = 0; at < std::ssize(windows_); ++at) {
      open(at, bytes);
      bytes += bytes_of_ports[at];
    }
    const int parallel = stream_.stages().front().parallel;
    const Index depth = product({chunks_.counts.begin() + parallel, chunks_.counts.end()});
    Index step = 0;
    for_each_cell(chunks_.counts, [&](const Corner& cell) {
      Box points = piece_.points;
      for (std::size_t loop = 0; loop < cell.size(); ++loop) {
        points.begin[loop] += cell[loop] * chunks_.extents[loop];
        points.end[loop] = std::min(points.end[loop], points.begin[loop] + chunks_.extents[loop]);
      }
      for (std::size_t at = 0; at < windows_.size(); ++at) {
        if (step % windows_[at].steps == 0) fetch(stream_.ports()[at], points, windows_[at]);
      }
      compute(0, points, step % depth > 0);
      if (++step % depth > 0) return;
      if (stream_.stages().size() > 1) compute(1, points, false);
      for (std::size_t at = 0; at < windows_.size(); ++at)
        write_back(stream_.ports()[at], windows_[at]);
    });
    return moved_;
  }

 private:
  struct Window {
    HeldArray held;
    bool is_at_hand = false;
    std::byte* halves[2] = {};
    Index steps = 1;  // for which its contents stay
  };

  void open(int at, std::byte* bytes) {
    const StreamPort& port = stream_.ports()[at];
    Window& window = windows_[at];
    window.steps = product(chunks_.counts) / times_moved(port, chunks_.counts);
    window.held.array.dtype = stream_.buffer_of(port).dtype;
    const std::optional<Box> own = stream_.at_hand(at, piece_, tile_);
    window.is_at_hand = own.has_value();
    if (port.kind == StreamPort::Kind::owned && own.value().rank() == 0) return;
    if (own || port.kind == StreamPort::Kind::scattered) {
      window.held = memories_.holding(port.buffer, own.value_or(Box()), tile_);
      return;
    }
    const WindowSize size = window_size(stream_, port, chunks_, code_.hardware_);
    window.halves[0] = bytes;
    window.halves[1] = bytes + (size.count - 1) * size.bytes;
  }

  void fetch(const StreamPort& port, const Box& points, Window& window) {
    if (window.is_at_hand) return;
    const std::optional<Box> box = stream_.box_of(port, points);
    if (port.kind == StreamPort::Kind::scattered) {
      const Index elements = box ? stream_.elements_of(port, points.extents()) : 0;
      moved_ +=
          elements * size_of(window.held.array.dtype) * (port.is_read && port.is_written ? 2 : 1);
      return;
    }
    if (!box) return;
    invariant(box->volume() <= stream_.elements_of(port, chunks_.extents));
    std::swap(window.halves[0], window.halves[1]);
    window.held = {{window.halves[0], window.held.array.dtype, box->extents()}, *box};
    if (port.is_read) transfer(port, window.held, true);
  }

  void write_back(const StreamPort& port, const Window& window) {
    if (!port.is_written || port.kind != StreamPort::Kind::window || window.is_at_hand) return;
    transfer(port, window.held, false);
  }

  void transfer(const StreamPort& port, const HeldArray& window, bool fills_it) {
    const bool is_off_chip = stream_.buffer_of(port).is_off_chip();
    const auto move_part = [&](Index owner, const Box& part) {
      const HeldArray home = memories_.holding(port.buffer, part, owner);
      const HeldArray &from = fills_it ? home : window, &to = fills_it ? window : home;
      BoxCopy copy(part, from.array, from.box, to.array, to.box);
      const Index bytes = copy.run();
      if (is_off_chip || owner != tile_) moved_ += bytes;
      record(std::move(copy));
    };
    if (window.box.empty()) return;
    if (is_off_chip) return move_part(tile_, window.box);
    stream_.plan().distributions[port.buffer].for_each_owner(window.box, move_part);
  }

  void compute(std::size_t position, Box points, bool continues) {
    Stage stage = stream_.stages()[position];
    const std::vector<int>& ports = stream_.ports_of(position);
    const std::vector<Buffer>& buffers = stream_.plan().buffers;
    points.begin.resize(stage.extents.size());
    points.end.resize(stage.extents.size());
    stage.accumulates = stage.accumulates || continues;
    if (position == 0 && stream_.head().is_split) {
      std::copy(piece_.kept.begin.begin(), piece_.kept.begin.end() - stage.parallel,
                stage.store.index.begin());
    } else if (position == 0 && !stream_.head().projection) {
      keep_to(stage, piece_.kept);
    }
    const auto bind = [&](Access& access, int port) {
      access.buffer = port;
      for (std::size_t axis = 0; axis < access.index.size(); ++axis)
        access.index[axis] = access.index[axis] - windows_[port].held.box.begin[axis];
    };
    for (std::size_t at = 0; at < stage.body.size(); ++at) {
      Value& value = stage.body[at];
      if (value.op != Op::load) continue;
      const bool is_lookup = std::exchange(value.is_owners_only, false);
      if (windows_[ports[at]].held.array.bytes != nullptr &&
          touched_box(value.access, buffers[value.access.buffer].shape, points)) {
        if (is_lookup) keep_to(value.access, stream_.at_hand(ports[at], piece_, tile_).value());
        bind(value.access, ports[at]);
      } else {
        value = {.type = value.type};
      }
    }
    bind(stage.store, ports.back());
    std::vector<LocalArray> arrays;
    arrays.reserve(windows_.size());
    for (const Window& window : windows_) arrays.push_back(window.held.array);
    StageCode code(restricted(std::move(stage), points), arrays);
    code.run(code_.hardware_.core.workers, scratch_);
    record(std::move(code));
  }

  void record(std::variant<BoxCopy, StageCode> operation) {
    if (tape_.operations.size() == tape_.room) tape_ = {.room = 0};
    if (tape_.room > 0) tape_.operations.push_back(std::move(operation));
  }

  const StreamCode& code_;
  const ChunkStream& stream_;
  const StreamPiece& piece_;
  Index tile_;
  const Memories& memories_;
  StreamTape& tape_;
  Batch& scratch_;
  Chunks chunks_;
  std::vector<Window> windows_;  // [port]
  Index moved_ = 0;
};

StreamCode::StreamCode(const Phase& phase, const Plan& plan, const Hardware& hardware)
    : hardware_(hardware), stream_(phase, plan), chunk_(chunk_of(stream_, hardware)) {}

Shape StreamCode::bytes_of_ports(Index tile) const {
  Shape bytes(stream_.ports().size());
  for (const StreamPiece& piece : stream_.pieces_of(tile)) {
    const Chunks chunks(chunk_, piece.points.extents());
    for (int at = 0; at < std::ssize(bytes); ++at) {
      if (stream_.at_hand(at, piece, tile)) continue;
      bytes[at] =
          std::max(bytes[at], window_size(stream_, stream_.ports()[at], chunks, hardware_).total());
    }
  }
  return bytes;
}

Index StreamCode::window_bytes(Index tile) const {
  const Shape bytes = bytes_of_ports(tile);
  return std::accumulate(bytes.begin(), bytes.end(), Index{0});
}

Index StreamCode::run(Index tile, std::byte* windows, const Memories& memories, StreamTape& tape,
                      Batch& scratch) const {
  if (tape.is_complete) {
    for (const auto& operation : tape.operations) {
      if (const auto* stage = std::get_if<StageCode>(&operation)) {
        stage->run(hardware_.core.workers, scratch);
      } else {
        std::ignore = std::get<BoxCopy>(operation).run();
      }
    }
    return tape.moved;
  }
  tape.operations.clear();
  const Shape bytes = bytes_of_ports(tile);
  Index moved = 0;
  for (const StreamPiece& piece : stream_.pieces_of(tile))
    moved += PieceRunner(*this, piece, tile, memories, tape, scratch).run(windows, bytes);
  tape.moved = moved;
  tape.is_complete = tape.room > 0;
  return moved;
}

DramArrays::DramArrays(const Plan& plan, const DramArrays* resident)
    : arrays_(plan.buffers.size()) {
  for (std::size_t at = 0; at < arrays_.size(); ++at) {
    const Buffer& buffer = plan.buffers[at];
    if (!buffer.is_off_chip()) continue;
    if (resident != nullptr && buffer.storage && buffer.storage->as<Variable>() != nullptr) {
      arrays_[at] = resident->arrays_[at];
      continue;
    }
    // calloc's pages take no memory until they are touched, and a fused temporary's never are.
    const Index bytes = product(buffer.shape) * size_of(buffer.dtype);
    arrays_[at].reset(static_cast<std::byte*>(std::calloc(bytes, 1)),
                      [](std::byte* old) { std::free(old); });
    if (!arrays_[at]) {
      fail(
          "Engine: simulating '{}' in DRAM takes {} bytes, more than this computer has; estimate "
          "needs no data",
          buffer.name, bytes);
    }
    if (const auto* constant = buffer.storage ? buffer.storage->as<Constant>() : nullptr)
      std::copy_n(constant->bytes.data(), bytes, of(static_cast<int>(at)));
  }
}

}  // namespace tilewright::detail
