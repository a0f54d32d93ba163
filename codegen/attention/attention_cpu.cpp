// The CPU form. Vectors lie along the queries, so the softmax never looks across lanes, and keys
// and values are read one number at a time, in the order in which they are stored. A work-item
// takes each tile of keys through all its panels of queries.
#include <algorithm>
#include <string>
#include <utility>

#include "codegen/attention/online_softmax.hpp"
#include "codegen/contraction/register_block.hpp"
#include "codegen/emit/combine.hpp"

namespace tilewright::detail {
namespace {

// How a tile is cut into register blocks.
struct CpuAttentionBlocks {
  CpuAttentionBlocks(const Attention& attention, const DeviceTraits& device)
      : queries(attention.queries, lanes_along(attention, attention.queries, device)) {
    const Pair shape = register_block_shape(device, {attention.columns.size(), queries.size()});
    columns = shape[0];
    vectors = shape[1];
    keys = register_block_shape(device, {attention.keys.size(), vectors})[0];
    key_pitch = rounded_up(attention.depth.size(), queries.lanes);
    value_pitch = rounded_up(rounded_up(attention.columns.size(), columns), queries.lanes);
  }

  static Index rounded_up(Index value, Index unit) { return ceil_div(value, unit) * unit; }

  static Index lanes_along(const Attention& attention, const Axis& axis,
                           const DeviceTraits& device) {
    if (!attention.suits_lanes(axis)) return 1;
    return std::min(device.vector_bytes / size_of(attention.type()),
                    ceil_power(axis.extents.back()));
  }

  [[nodiscard]] Index panel() const { return vectors * queries.lanes; }

  VectorAxis queries;
  Index vectors;        // of a panel of queries
  Index keys, columns;  // of a register block
  Index key_pitch, value_pitch;
};

class CpuAttention {
 public:
  CpuAttention(const Attention& attention, const AttentionTile& tile, const Context& context)
      : attention_(attention),
        tile_(tile),
        blocks_(attention, context.device),
        builder_(context),
        softmax_(attention, builder_.body),
        vector_{attention.type(), blocks_.queries.lanes},
        width_(blocks_.vectors),
        panels_(tile.queries / blocks_.panel()),
        depth_(attention.depth.size()) {}

  Launch write() {
    const Index tiles = ceil_div(blocks_.queries.size(), panels_ * width_);
    const Shape groups = {attention_.batch.size(), tile_.splits, tiles};
    const Indices digits = unflatten(builder_.group(product(groups)), groups);
    batch_ = digits[0];
    split_ = digits[1];
    first_panel_ = digits[2] * panels_;
    if (vector_.lanes > 1) lane_ = builder_.use_lanes(vector_.lanes);
    declare_arrays();

    begin_queries();
    open_key_tiles();
    copy_tile(keys_, blocks_.key_pitch, attention_.key, attention_.depth);
    copy_tile(values_, blocks_.value_pitch, attention_.value, attention_.columns);
    const IndexExpr panel = open_panels();
    multiply_keys(panel);
    weigh_keys(panel);
    mix_values(panel);
    builder_.close(2);
    store_results();
    return builder_.finish(product(groups), 1);
  }

 private:
  using At = RegisterBlock::At;

  void declare_arrays() {
    const auto declare = [&](std::string name, ir::Type type, Index size) {
      return builder_.array({std::move(name), ir::Space::local, type, size, 2 * cache_line});
    };
    queries_ = declare("queries", vector_, panels_ * depth_ * width_);
    keys_ = declare("keys", {vector_.element}, tile_.keys * blocks_.key_pitch);
    values_ = declare("values", {vector_.element}, tile_.keys * blocks_.value_pitch);
    weights_ = declare("weights", vector_, tile_.keys * width_);
    gates_ = declare("gates", vector_, has_gates() ? 2 * tile_.keys : 1);
    factors_ = declare("factors", vector_, width_);
    peaks_ = declare("peaks", vector_, panels_ * width_);
    totals_ = declare("totals", vector_, panels_ * width_);
    mixes_ = declare("mixes", vector_, panels_ * blocks_.value_pitch * width_);
  }

  [[nodiscard]] bool has_gates() const {
    return attention_.total_gate >= 0 || attention_.mix_gate >= 0;
  }

  int read(int array, const IndexExpr& at) {
    return builder_.constant(builder_.element(array, at));
  }
  void put(int array, const IndexExpr& at, int value) {
    builder_.store(array, at, builder_.vector(value));
  }

  IndexExpr open_panels() {
    return open_bounded_loop(builder_, "panel", panels_, first_panel_,
                             ceil_div(blocks_.queries.size(), width_));
  }

  IndexExpr open_keys() {
    return open_bounded_loop(builder_, "key", tile_.keys, first_key_, attention_.keys.size());
  }

  // Past the last vector of queries, that one comes again.
  IndexExpr query_vector(const IndexExpr& panel, const IndexExpr& vector) {
    return index_below(builder_, blocks_.queries.size(), (first_panel_ + panel) * width_ + vector,
                       true);
  }

  std::pair<Indices, Guard> locate(const IndexExpr& queries, Attention::Position position) {
    position.batch = batch_;
    Indices point = attention_.point(position);
    Guard exists = blocks_.queries.place(queries, lane_, point);
    return {std::move(point), std::move(exists)};
  }

  [[nodiscard]] IndexExpr mix_at(At panel, At column, At vector) const {
    return (panel * blocks_.value_pitch + column) * width_ + vector;
  }

  void begin_queries() {
    const IndexExpr panel = open_panels(), vector = builder_.open_loop("vector", width_);
    const IndexExpr queries = query_vector(panel, vector);
    put(peaks_, panel * width_ + vector, softmax_.lowest());
    put(totals_, panel * width_ + vector, softmax_.number(0));
    const IndexExpr column = builder_.open_loop("column", blocks_.value_pitch);
    put(mixes_, mix_at(panel, column, vector), softmax_.number(0));
    builder_.close();
    const IndexExpr depth = builder_.open_loop("depth", depth_);
    const auto [point, exists] = locate(queries, {.depth = depth});
    put(queries_, (panel * depth_ + depth) * width_ + vector,
        softmax_.at(attention_.query, point, exists));
    builder_.close(3);
  }

  int is_masked_whole(const IndexExpr& tile) {
    Body& body = builder_.body;
    const int yes = body.integer(boolean, 1), all = builder_.accumulator(yes, true);
    const IndexExpr panel = open_panels();
    const IndexExpr queries = query_vector(panel, builder_.open_loop("vector", width_));
    first_key_ = tile * tile_.keys;
    const auto [point, exists] = locate(queries, {.key = key_at(open_keys())});
    const int masked = body.select(exists, softmax_.at(attention_.is_masked, point, exists), yes);
    builder_.update(all, body.op(Op::bit_and, boolean, all, masked));
    builder_.close(3);
    const int count = body.select(all, body.integer(i32, 0), body.integer(i32, 1));
    return body.op(Op::equal, boolean, combine_lanes(builder_, {Op::bit_or, count}),
                   body.integer(i32, 0));
  }

  void open_key_tiles() {
    const Index tiles = ceil_div(attention_.keys.size(), tile_.keys);
    const Index share = ceil_div(tiles, tile_.splits);
    IndexExpr turn;
    if (attention_.is_masked < 0 || share == 1) {
      turn = open_bounded_loop(builder_, "turn", share, split_ * share, tiles);
    } else {
      const int live = count_live_tiles(
          builder_, share, [&](At tile) { return is_masked_whole(split_ * share + tile); });
      turn = builder_.open_loop("turn", ir::integer(0), builder_.expr(live), {.extent = share});
    }
    first_key_ = index_below(builder_, tiles, split_ * share + turn) * tile_.keys;
  }

  IndexExpr key_at(const IndexExpr& key, bool clamps = false) {
    return index_below(builder_, attention_.keys.size(), first_key_ + key, clamps);
  }

  // Past the last key, that one comes again.
  void copy_tile(int array, Index pitch, int factor, const Axis& along) {
    const bool in_lanes = along.loops.size() == 1 && attention_.suits_lanes(along);
    const Index step = in_lanes ? vector_.lanes : 1;
    const IndexExpr key = builder_.open_loop("key", tile_.keys);
    Indices point = attention_.point({.batch = batch_, .key = key_at(key, true)});
    const IndexExpr first = builder_.open_loop("run", pitch / step) * step;
    Guard exists;
    if (in_lanes) {
      exists.require_within(point[along.loops[0]] = first + lane_, 0, along.size());
    } else {
      along.place(index_below(builder_, along.size(), first, true), point);
    }
    const int value = softmax_.at(factor, point, exists);
    builder_.store(array, key * pitch + first, ir::broadcast(builder_.expr(value), step));
    builder_.close(2);
  }

  void multiply_keys(const IndexExpr& panel) {
    RegisterBlock dots(builder_, "dots", vector_, {blocks_.keys, width_});
    const IndexExpr first = builder_.open_loop("block", tile_.keys / blocks_.keys) * blocks_.keys;
    dots.multiply(
        {depth_},
        [&](At key, At k) {
          return builder_.element(keys_, (first + key) * blocks_.key_pitch + k);
        },
        [&](At at, At k) {
          return builder_.element(queries_, (panel * depth_ + k) * width_ + at);
        });
    dots.for_each([&](At key, At vector, const ir::Expr& dot) {
      builder_.store(weights_, (first + key) * width_ + vector, dot);
    });
    builder_.close();
  }

  // Turns the dot products into scores, and those into weights.
  void weigh_keys(const IndexExpr& panel) {
    const IndexExpr vector = builder_.open_loop("vector", width_), row = panel * width_ + vector;
    const IndexExpr queries = query_vector(panel, vector);
    const int before = read(peaks_, row), peak = builder_.accumulator(before, true);
    IndexExpr key = open_keys();
    const auto [point, exists] = locate(queries, {.key = key_at(key)});
    const auto [score, total_gate, mix_gate] =
        softmax_.scored(read(weights_, key * width_ + vector), point, exists);
    put(weights_, key * width_ + vector, score);
    if (total_gate >= 0) put(gates_, key * 2, total_gate);
    if (mix_gate >= 0) put(gates_, key * 2 + 1, mix_gate);
    builder_.update(peak, softmax_.raised(peak, score));
    builder_.close();

    const int base = softmax_.base(peak), factor = softmax_.weight(before, base);
    put(factors_, vector, factor);
    put(peaks_, row, peak);
    const int total = builder_.accumulator(softmax_.number(0), true);
    key = open_keys();
    const int weight = softmax_.weight(read(weights_, key * width_ + vector), base);
    const auto gated = [&](int gate, Index which) {
      return softmax_.gated(weight, gate < 0 ? gate : read(gates_, key * 2 + which));
    };
    put(weights_, key * width_ + vector, gated(mix_gate, 1));
    builder_.update(total, softmax_.op(Op::add, total, gated(total_gate, 0)));
    builder_.close();
    const int kept = softmax_.op(Op::multiply, read(totals_, row), factor);
    put(totals_, row, softmax_.op(Op::add, kept, total));
    builder_.close();
  }

  void mix_values(const IndexExpr& panel) {
    RegisterBlock sums(builder_, "sums", vector_, {blocks_.columns, width_});
    const Index count = ceil_div(attention_.columns.size(), blocks_.columns);
    const IndexExpr first = builder_.open_loop("block", count) * blocks_.columns;
    sums.multiply(
        {tile_.keys, first_key_, attention_.keys.size()},
        [&](At at, At key) {
          return builder_.element(values_, key * blocks_.value_pitch + first + at);
        },
        [&](At vector, At key) { return builder_.element(weights_, key * width_ + vector); });
    sums.for_each([&](At column, At vector, const ir::Expr& sum) {
      const IndexExpr at = mix_at(panel, first + column, vector);
      builder_.store(
          mixes_, at,
          ir::call(ir::Intrinsic::multiply_add, vector_,
                   {builder_.element(mixes_, at), builder_.element(factors_, vector), sum}));
    });
    builder_.close();
  }

  void store_results() {
    const IndexExpr row = open_bounded_loop(builder_, "vector", panels_ * width_,
                                            first_panel_ * width_, blocks_.queries.size());
    const IndexExpr queries =
        index_below(builder_, blocks_.queries.size(), first_panel_ * width_ + row);
    const int peak = read(peaks_, row), total = read(totals_, row);
    const IndexExpr column = builder_.open_loop("column", attention_.columns.size());
    const auto [point, exists] = locate(queries, {.column = column});
    const int mix = read(mixes_, mix_at(row / width_, column, row % width_));
    builder_.write(softmax_.stores({peak, total, mix}, point, exists, tile_, split_));
  }

  const Attention& attention_;
  const AttentionTile& tile_;
  CpuAttentionBlocks blocks_;
  KernelBuilder builder_;
  OnlineSoftmax softmax_;
  ir::Type vector_;
  Index width_, panels_, depth_;  // the vectors of a panel, and the panels of a tile
  IndexExpr batch_, split_, first_panel_, first_key_, lane_;
  // In local memory: for the tile of queries, for that of keys, and for one panel with the latter.
  int queries_ = -1, peaks_ = -1, totals_ = -1, mixes_ = -1;
  int keys_ = -1, values_ = -1;
  int weights_ = -1, gates_ = -1, factors_ = -1;
};

}  // namespace

std::optional<AttentionTile> fit_cpu_tile(const Attention& attention, const DeviceTraits& device,
                                          AttentionTile tile) {
  const CpuAttentionBlocks blocks(attention, device);
  const Index panel = blocks.panel(), pitches = blocks.key_pitch + blocks.value_pitch;
  constexpr Index room_for_alignment = 32 * cache_line;
  for (Index queries = tile.queries, keys = tile.keys;; (queries > keys ? queries : keys) /= 2) {
    tile.queries = even_piece(blocks.queries.size() * blocks.queries.lanes, queries, panel);
    tile.keys = even_piece(attention.keys.size(), keys, blocks.keys);
    const Index elements = tile.queries * (pitches + 3) + tile.keys * (pitches + 3 * panel);
    if (elements * size_of(attention.type()) + room_for_alignment <= device.local_bytes)
      return tile;
    if (queries <= 1 && keys <= 1) return std::nullopt;
  }
}

Launch build_cpu_attention(const Attention& attention, const AttentionTile& tile,
                           const Context& context) {
  return CpuAttention(attention, tile, context).write();
}

}  // namespace tilewright::detail
