#include "mapping/network/transfers.hpp"

#include <algorithm>
#include <list>
#include <map>
#include <ranges>

#include "graph/stage/dependence.hpp"
#include "graph/stage/local_stage.hpp"
#include "mapping/network/chips.hpp"
#include "mapping/partition/lookups.hpp"

namespace tilewright::detail {
namespace {

class TransferAdder {
 public:
  TransferAdder(Lowered& lowered, const Layouts& layouts, const Hardware& hardware)
      : buffers_(lowered.buffers), hardware_(hardware) {
    for (const Distribution& layout : layouts) homes_.push_back(tiles_under(layout));
    homes_.resize(buffers_.size());
    // A variable that is filled first and then used on some tiles is filled on those.
    std::map<int, TileRange> first_use;
    for (const Stage& stage : lowered.blocks | std::views::join) {
      for_each_access(stage, [&](const Access& access) {
        if (stage.tiles && buffers_[access.buffer].storage && !homes_[access.buffer])
          first_use.try_emplace(access.buffer, *stage.tiles);
      });
    }
    for (Stage& stage : lowered.blocks | std::views::join) {
      if (!stage.tiles && first_use.contains(stage.store.buffer))
        stage.tiles = first_use.at(stage.store.buffer);
      for_each_access(stage, [&](const Access& access) { first_use.erase(access.buffer); });
    }
  }

  std::vector<Stage> with_transfers(std::vector<Stage> block) {
    for (Stage& stage : block) add(std::move(stage));
    std::ranges::move(outgoing_, std::back_inserter(stages_));
    for (const Incoming& incoming : incoming_) copy_in(incoming);
    std::vector<Stage> all(std::move_iterator(stages_.begin()), std::move_iterator(stages_.end()));
    stages_.clear();
    outgoing_.clear();
    incoming_.clear();
    current_.clear();
    last_write_.clear();
    return all;
  }

 private:
  using Position = std::list<Stage>::iterator;
  struct Incoming {
    int source;
    TileRange tiles;
    Box box;
    Position first_reader;
    std::optional<Position> writer;
    Index run;  // of stages on the same tiles, in which it is first read
    bool is_early = false;
    std::vector<Access*> loads = {};
  };

  [[nodiscard]] bool is_away(int buffer, const TileRange& tiles) const {
    return homes_[buffer] && !buffers_[buffer].is_off_chip() && !tiles.contains(*homes_[buffer]);
  }

  // A scatter runs where its destination lies, and a lookup where its table does.
  [[nodiscard]] bool must_leave(const Stage& stage, const TileRange& tiles) const {
    const Access* table = looked_up_table(stage, buffers_);
    const bool updates =
        (stage.has_serial_loops() && !stage.combiner) || stage.accumulates || has_data(stage.store);
    return (updates && is_away(stage.store.buffer, tiles)) ||
           (table != nullptr && is_away(table->buffer, tiles));
  }

  int add_buffer(const Buffer& like, const Shape& shape, const TileRange& tiles) {
    Buffer buffer{(like.storage ? "%" : "") + like.name + ".on" + std::to_string(tiles.first),
                  like.dtype, shape};
    buffer.annotation.name = like.annotation.name;
    buffers_.push_back(std::move(buffer));
    homes_.emplace_back(tiles);
    return static_cast<int>(buffers_.size()) - 1;
  }

  void append(Stage stage) {
    if (!stages_.empty() && stages_.back().tiles != stage.tiles) ++run_;
    const Position at = stages_.insert(stages_.end(), std::move(stage));
    for (Value& value : at->body) {
      if (value.op == Op::load && at->tiles && is_away(value.access.buffer, *at->tiles))
        want(value.access, at, *at->tiles);
    }
    last_write_[at->store.buffer] = at;
    current_.erase(at->store.buffer);
  }

  void add(Stage stage) {
    if (stage.tiles && must_leave(stage, *stage.tiles)) stage.tiles.reset();
    const TileRange tiles = stage.tiles.value_or(TileRange{0, hardware_.tiles()});
    for_each_access(stage, [&](const Access& access) {
      if (!homes_[access.buffer]) homes_[access.buffer] = tiles;
      for (auto copy = outgoing_.begin(); copy != outgoing_.end();) {
        if (copy->store.buffer != access.buffer) {
          ++copy;
          continue;
        }
        append(std::move(*copy));
        copy = outgoing_.erase(copy);
      }
    });
    if (const int result = stage.store.buffer; is_away(result, tiles)) {
      const Shape shape(stage.extents.begin(), stage.extents.begin() + stage.parallel);
      const int near = add_buffer(buffers_[result], shape, tiles);
      outgoing_.push_back(store_by_way_of(near, buffers_[result].dtype, stage));
    }
    append(std::move(stage));
  }

  void want(Access& load, Position reader, const TileRange& tiles) {
    const Shape& shape = buffers_[load.buffer].shape;
    const Box box =
        touched_box(load, shape, Box::whole(reader->extents)).value_or(Box::whole(shape));
    Incoming*& incoming = current_[load.buffer][tiles];
    if (incoming == nullptr) {
      const auto writer = last_write_.find(load.buffer);
      incoming = &incoming_.emplace_back(Incoming{
          load.buffer, tiles, box, reader,
          writer == last_write_.end() ? std::nullopt : std::optional(writer->second), run_});
    }
    const TileRange from = whole_chips(homes_[load.buffer].value(), hardware_);
    incoming->is_early = from.end() <= tiles.first || tiles.end() <= from.first ||
                         (incoming->run != run_ && !whole_chips(tiles, hardware_).contains(from));
    incoming->box = hull(incoming->box, box);
    incoming->loads.push_back(&load);
  }

  void copy_in(const Incoming& incoming) {
    const Shape shape = incoming.box.extents();
    const int near = add_buffer(buffers_[incoming.source], shape, incoming.tiles);
    buffers_[near].annotation.tiles = incoming.tiles;
    Access from{incoming.source, loop_indices(shape)};
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      from.index[axis] = from.index[axis] + incoming.box.begin[axis];
      for (Access* load : incoming.loads)
        load->index[axis] = load->index[axis] - incoming.box.begin[axis];
    }
    for (Access* load : incoming.loads) load->buffer = near;
    Stage copy = copy_stage(shape, buffers_[near].dtype, from, {near, loop_indices(shape)});
    copy.names = incoming.first_reader->names;
    Position before = incoming.first_reader;
    if (incoming.is_early) before = incoming.writer ? std::next(*incoming.writer) : stages_.begin();
    stages_.insert(before, std::move(copy));
  }

  std::vector<Buffer>& buffers_;
  const Hardware& hardware_;
  std::vector<std::optional<TileRange>> homes_;  // [buffer]
  std::list<Stage> stages_, outgoing_;
  std::list<Incoming> incoming_;
  std::map<int, std::map<TileRange, Incoming*>> current_;  // [buffer], since it was last written
  std::map<int, Position> last_write_;                     // [buffer]
  Index run_ = 0;
};

}  // namespace

void add_transfers(Lowered& lowered, const Layouts& layouts, const Hardware& hardware) {
  TransferAdder adder(lowered, layouts, hardware);
  for (std::vector<Stage>& block : lowered.blocks) block = adder.with_transfers(std::move(block));
}

}  // namespace tilewright::detail
