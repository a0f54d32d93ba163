// The CPU form. One work-item owns a tile of sums in local memory. For each k-tile it copies the
// rows' factor once, and then takes the columns a panel at a time: the panel stays in the first
// cache while every block of rows is multiplied with it in vector registers. Meanwhile it
// prefetches what the next copies will read, so that none waits for memory. Panels that were packed
// beforehand are read where they lie.
#include <algorithm>
#include <bit>
#include <string>
#include <utility>

#include "codegen/contraction/register_block.hpp"

namespace tilewright::detail {
namespace {

constexpr Index most_rows = 128, most_columns = 384, longest_k_tile = 256, panel_bytes = 24 * 1024;
constexpr Index most_k_tiles = 8192;          // whose sums are added in one chain
constexpr Index fewest_prefetched = 1 << 15;  // elements of an array
constexpr Index cached_factor_bytes = 1 << 20;

Index pitch_of(const Blocking& blocking) { return blocking.k + 16; }

Index bytes_of(const Blocking& blocking, DType type) {
  return (blocking.tile[0] * (blocking.tile[1] + pitch_of(blocking)) +
          pitch_of(blocking) * blocking.item[1]) *
         size_of(type);
}

class CpuContraction {
 public:
  CpuContraction(const Contraction& contraction, const Blocking& blocking, const Context& context)
      : contraction_(contraction),
        blocking_(blocking),
        builder_(context),
        type_(contraction.type()),
        vector_{type_, blocking.lanes},
        columns_(contraction.factors[1].free, blocking.lanes),
        sizes_{contraction.size(0), columns_.size()},
        tile_{blocking.tile[0], blocking.tile[1] / blocking.lanes},
        item_{blocking.item[0], blocking.item[1] / blocking.lanes},
        along_k_{runs_along_k(contraction, 0, context.arrays),
                 runs_along_k(contraction, 1, context.arrays)},
        arrays_(context.arrays) {}

  Launch write(int partials) {
    const Index k_extent = contraction_.k.size();
    const Index k_tiles = ceil_div(k_extent, blocking_.k);
    const Index share = ceil_div(k_tiles, blocking_.splits);
    const Shape groups = {contraction_.batch.size(), blocking_.splits,
                          ceil_div(sizes_[1], tile_[1]), ceil_div(sizes_[0], tile_[0])};
    const Indices digits = unflatten(builder_.group(product(groups)), groups);
    batch_ = digits[0];
    origin_ = {digits[3] * tile_[0], digits[2] * tile_[1]};
    if (blocking_.lanes > 1) lane_ = builder_.use_lanes(blocking_.lanes);
    rows_ = declare("rows", {type_}, tile_[0] * pitch_of(blocking_));
    sums_ = declare("sums", vector_, tile_[0] * tile_[1]);

    const IndexExpr turn = open_bounded_loop(builder_, "turn", share, digits[1] * share, k_tiles);
    k_tile_ = (digits[1] * share + turn) * blocking_.k;
    if (copies_blocks_in_lanes()) {
      copy_blocks();
    } else {
      copy_rows();
    }
    const IndexExpr panel = open_items(1);
    if (!is_packed()) fill_panel(panel);
    const IndexExpr block = open_items(0);
    prefetch_panel(panel, block);
    if (share > 1) prefetch_rows(panel, block);
    multiply(block, panel, turn);
    builder_.close(3);
    store_sums(partials, digits[1]);
    return builder_.finish(product(groups), 1);
  }

 private:
  int declare(std::string name, ir::Type type, Index size) {
    return builder_.array({std::move(name), ir::Space::local, type, size, 2 * cache_line});
  }

  [[nodiscard]] bool is_packed() const { return blocking_.panels >= 0; }

  [[nodiscard]] IndexExpr packed_at(const IndexExpr& panel, const IndexExpr& k) const {
    const IndexExpr number = batch_ * ceil_div(sizes_[1], item_[1]) + origin_[1] / item_[1] + panel;
    return (number * contraction_.k.size() + k_tile_ + k) * blocking_.item[1];
  }

  void prefetch_packed(const IndexExpr& panel, const IndexExpr& block) {
    const Index panels = tile_[1] / item_[1], line = cache_line / size_of(type_);
    const Index share =
        ceil_div(ceil_div(blocking_.k * blocking_.item[1], line), tile_[0] / item_[0]);
    const IndexExpr next = packed_at((panel + 1) % panels, (panel + 1) / panels * blocking_.k);
    const IndexExpr number =
        block * share + builder_.open_loop("line", share, {.driver_unrolls = 1});
    builder_.prefetch({blocking_.panels, {next + number * line}, {}});
    builder_.close();
  }

  IndexExpr open_k() {
    return open_bounded_loop(builder_, "k", blocking_.k, k_tile_, contraction_.k.size());
  }

  // Over the tile's blocks of rows, or its panels.
  IndexExpr open_items(int side) {
    return open_bounded_loop(builder_, side == 0 ? "block" : "panel", tile_[side] / item_[side],
                             origin_[side] / item_[side], ceil_div(sizes_[side], item_[side]));
  }

  [[nodiscard]] IndexExpr row_element(const IndexExpr& block, const IndexExpr& row,
                                      const IndexExpr& k) const {
    return along_k_[0] ? (block * item_[0] + row) * pitch_of(blocking_) + k
                       : (block * pitch_of(blocking_) + k) * item_[0] + row;
  }

  int factor(int side, const Indices& point, const Guard& guard = {}) {
    std::map<int, Guard> within{{contraction_.factors[side].free.loops.back(), guard}};
    return Cloner(contraction_.nest.body.values(), builder_.body, point, {},
                  std::move(within))(contraction_.factors[side].value);
  }

  [[nodiscard]] IndexExpr in_k(const IndexExpr& k) {
    return index_below(builder_, contraction_.k.size(), k_tile_ + k);
  }

  // The loops follow the factor's layout.
  void copy_rows() {
    IndexExpr k = along_k_[0] ? IndexExpr() : open_k();
    const IndexExpr block = open_items(0);
    const IndexExpr row = builder_.open_loop("row", item_[0]);
    const IndexExpr free =
        index_below(builder_, sizes_[0], origin_[0] + block * item_[0] + row, true);
    if (along_k_[0]) k = open_k();
    const int value = factor(0, contraction_.point(0, batch_, free, in_k(k)));
    builder_.store(rows_, row_element(block, row, k), builder_.expr(value));
    builder_.close(3);
  }

  [[nodiscard]] bool copies_blocks_in_lanes() const {
    const std::vector<int>& rows = contraction_.factors[0].free.loops;
    return !along_k_[0] && blocking_.lanes > 1 && item_[0] <= blocking_.lanes && rows.size() == 1 &&
           can_be_lanes(contraction_.nest, rows[0]);
  }

  // One vector holds a block's rows at one k. The next k overwrites its other lanes.
  void copy_blocks() {
    const IndexExpr k = open_k();
    Indices point = contraction_.point(0, batch_, 0, in_k(k));
    const IndexExpr block = open_items(0), row = origin_[0] + block * item_[0] + lane_;
    Guard exists;
    exists.require_within(point[contraction_.factors[0].free.loops[0]] = row, 0, sizes_[0]);
    const ir::Expr rows = builder_.vector(factor(0, point, exists));
    builder_.add(
        {ir::Store{.is_aligned = false}, {ir::address(rows_, row_element(block, 0, k)), rows}});
    builder_.close(2);
  }

  void fill_panel(const IndexExpr& panel) {
    panel_ = declare("panel_vectors", vector_, pitch_of(blocking_) * item_[1]);
    if (transposes_panels()) return transpose_panel(panel);
    Indices vectors;
    for (Index at = 0; at < item_[1]; ++at) {
      vectors.push_back(index_below(builder_, sizes_[1], origin_[1] + panel * item_[1] + at, true));
    }
    const IndexExpr k = open_k();
    Indices point = contraction_.point(1, batch_, 0, in_k(k));
    for (Index at = 0; at < item_[1]; ++at) {
      const Guard exists = columns_.place(vectors[at], lane_, point);
      builder_.store(panel_, k * item_[1] + at, builder_.vector(factor(1, point, exists)));
    }
    builder_.close();
  }

  [[nodiscard]] bool transposes_panels() const {
    const std::vector<int>& k = contraction_.k.loops;
    return along_k_[1] && blocking_.lanes > 1 && k.size() == 1 &&
           can_be_lanes(contraction_.nest, k[0]);
  }

  // Loads squares of the factor along k, and turns them in registers.
  void transpose_panel(const IndexExpr& panel) {
    const Index lanes = blocking_.lanes, k_extent = contraction_.k.size();
    const IndexExpr at = builder_.open_loop("vector", item_[1]);
    const IndexExpr vector =
        index_below(builder_, sizes_[1], origin_[1] + panel * item_[1] + at, true);
    const IndexExpr k = builder_.open_loop("square", ceil_div(blocking_.k, lanes)) * lanes;
    Indices point = contraction_.point(1, batch_, 0, 0);
    const IndexExpr along = point[contraction_.k.loops[0]] = k_tile_ + k + lane_;
    std::vector<ir::Expr> lines;
    for (Index line = 0; line < lanes; ++line) {
      Guard exists = columns_.place(vector, line, point);
      exists.require_within(along, 0, k_extent);
      lines.push_back(builder_.vector(Cloner(contraction_.nest.body.values(), builder_.body, point,
                                             exists)(contraction_.factors[1].value)));
    }
    for (Index gap = 1; gap < lanes; gap *= 2) trade_lanes(lines, gap);
    for (Index line = 0; line < lanes; ++line)
      builder_.store(panel_, (k + line) * item_[1] + at, lines[line]);
    builder_.close(2);
  }

  // Swaps one bit of each element's line with the same bit of its lane.
  void trade_lanes(std::vector<ir::Expr>& lines, Index bit) {
    const std::vector<ir::Expr> before = lines;
    for (Index line = 0; line < std::ssize(lines); ++line) {
      std::vector<ir::Expr> elements;
      for (Index lane = 0; lane < std::ssize(lines); ++lane) {
        const Index moved = (line ^ lane) & bit;
        elements.push_back(ir::extract(before[line ^ moved], lane ^ moved));
      }
      lines[line] = builder_.let("v", ir::pack(std::move(elements)));
    }
  }

  // Asks for one of so many parts of the cache lines that a box of a factor lies in.
  struct Ahead {
    IndexExpr free, k;
    Index extent;  // along the free axis
  };
  void prefetch(int side, const Ahead& box, const IndexExpr& part, Index parts) {
    const Body& body = contraction_.nest.body;
    std::optional<Access> largest;
    const auto size = [&](const Access& load) { return product(arrays_[load.buffer].shape); };
    for (const int at : needed_values(body.values(), {contraction_.factors[side].value})) {
      const Access& load = body[at].access;
      if (body[at].op == Op::load && !has_data(load) && (!largest || size(load) > size(*largest)))
        largest = load;
    }
    // What is small stays in the cache, and so do the overlapping windows of an image.
    if (!largest || size(*largest) < fewest_prefetched || !is_packable(contraction_, side, arrays_))
      return;
    const Index line = cache_line / size_of(arrays_[largest->buffer].dtype);
    const Pair step = along_k_[side] ? Pair{1, line} : Pair{line, 1};
    const Shape counts = {ceil_div(box.extent, step[0]), ceil_div(blocking_.k, step[1])};
    const Index share = ceil_div(product(counts), parts);
    const IndexExpr number =
        part * share + builder_.open_loop("line", share, {.driver_unrolls = 1});
    const IndexExpr free = along_k_[side] ? number / counts[1] : number % counts[0];
    const IndexExpr k = along_k_[side] ? number % counts[1] : number / counts[0];
    // A run's last element, since its first may share a line with the run before it.
    const Indices point =
        contraction_.point(side, batch_, box.free + free * step[0] + (box.extent - 1) % step[0],
                           box.k + k * step[1] + (blocking_.k - 1) % step[1]);
    largest->guard = {};
    builder_.prefetch(rewrite(*largest, [&](const Atom& loop) { return point[loop.id]; }));
    builder_.close();
  }

  // After a k-tile's last panel comes the next one's first.
  void prefetch_panel(const IndexExpr& panel, const IndexExpr& block) {
    if (is_packed()) return prefetch_packed(panel, block);
    const Index panels = tile_[1] / item_[1], blocks = tile_[0] / item_[0];
    const IndexExpr vector = origin_[1] + (panel + 1) % panels * item_[1];
    const Index in_line = columns_.vectors.extents.back();
    const IndexExpr column =
        vector / in_line * columns_.inner_extent + vector % in_line * blocking_.lanes;
    prefetch(1, {column, k_tile_ + (panel + 1) / panels * blocking_.k, blocking_.item[1]}, block,
             blocks);
  }

  void prefetch_rows(const IndexExpr& panel, const IndexExpr& block) {
    const Index panels = tile_[1] / item_[1], blocks = tile_[0] / item_[0];
    prefetch(0, {origin_[0], k_tile_ + blocking_.k, tile_[0]}, panel * blocks + block,
             panels * blocks);
  }

  [[nodiscard]] IndexExpr sum_at(const IndexExpr& row, const IndexExpr& vector) const {
    return (vector / item_[1] * tile_[0] + row) * item_[1] + vector % item_[1];
  }

  void multiply(const IndexExpr& block, const IndexExpr& panel, const IndexExpr& turn) {
    using At = RegisterBlock::At;
    RegisterBlock held(builder_, "held", vector_, item_);
    held.multiply(
        {blocking_.k, k_tile_, contraction_.k.size()},
        [&](At row, At k) { return builder_.element(rows_, row_element(block, row, k)); },
        [&](At at, At k) {
          if (!is_packed()) return builder_.element(panel_, k * item_[1] + at);
          return ir::load(vector_, ir::address(builder_.pointer(blocking_.panels),
                                               packed_at(panel, k) + at * blocking_.lanes));
        });
    const auto total = [&](At row, At at) {
      return sum_at(block * item_[0] + row, panel * item_[1] + at);
    };
    builder_.open(ir::arithmetic(Op::less, ir::integer(0), ir::index(turn)));
    held.set([&](At row, At at, const ir::Expr& sum) {
      return ir::apply(Op::add, vector_, {builder_.element(sums_, total(row, at)), sum});
    });
    builder_.close();
    held.for_each(
        [&](At row, At at, const ir::Expr& sum) { builder_.store(sums_, total(row, at), sum); });
  }

  void store_sums(int partials, const IndexExpr& split) {
    const IndexExpr row = open_bounded_loop(builder_, "row", tile_[0], origin_[0], sizes_[0]);
    const IndexExpr vector = open_bounded_loop(builder_, "vector", tile_[1], origin_[1], sizes_[1]);
    Indices point =
        contraction_.point(0, batch_, index_below(builder_, sizes_[0], origin_[0] + row), 0);
    const Guard exists =
        columns_.place(index_below(builder_, sizes_[1], origin_[1] + vector), lane_, point);
    const int sum = builder_.constant(builder_.element(sums_, sum_at(row, vector)));
    builder_.write(
        stores_of(contraction_, builder_.body, sum, point, {Guard(), exists}, partials, split));
  }

  const Contraction& contraction_;
  const Blocking& blocking_;
  KernelBuilder builder_;
  DType type_;
  ir::Type vector_;
  VectorAxis columns_;
  Pair sizes_, tile_, item_;  // in rows and vectors
  std::array<bool, 2> along_k_;
  const std::vector<Buffer>& arrays_;
  int rows_ = -1, panel_ = -1, sums_ = -1;  // in local memory
  IndexExpr batch_, k_tile_, lane_;
  std::array<IndexExpr, 2> origin_;
};

}  // namespace

std::optional<Blocking> choose_cpu_blocking(const Contraction& contraction,
                                            const DeviceTraits& device, Tunables& tunables) {
  const DType type = contraction.type();
  const Axis& free = contraction.factors[1].free;
  Blocking blocking;
  if (can_be_lanes(contraction.nest, free.loops.back())) {
    blocking.lanes = std::min<Index>(device.vector_bytes / size_of(type),
                                     std::bit_ceil<std::uint64_t>(free.extents.back()));
  }
  const Index vectors = VectorAxis(free, blocking.lanes).size();
  const Pair sizes = {contraction.size(0), vectors * blocking.lanes};
  const Index k_extent = contraction.k.size();
  blocking.item = register_block_shape(device, {sizes[0], vectors});
  blocking.item[1] *= blocking.lanes;

  const auto groups = [&] {
    return contraction.batch.size() * ceil_div(sizes[0], blocking.tile[0]) *
           ceil_div(sizes[1], blocking.tile[1]);
  };
  const auto fit = [&](const Pair& tile, Index k_tile) {
    for (const int side : {0, 1}) {
      blocking.tile[side] = even_piece(sizes[side], tile[side], blocking.item[side]);
    }
    blocking.k = std::min(even_piece(k_extent, k_tile, k_tile % 8 == 0 ? 8 : 1), k_extent);
    return bytes_of(blocking, type) <= device.local_bytes;
  };
  // Each tile of rows copies the columns' factor. Cores with AVX-512 have the cache for taller
  // ones.
  const bool is_tall =
      device.vector_bytes >= 64 && sizes[1] * k_extent * size_of(type) > cached_factor_bytes;
  Pair tile = {is_tall ? 2 * most_rows : most_rows, most_columns};
  Index k_tile = std::min(longest_k_tile, panel_bytes / (blocking.item[1] * size_of(type)));
  // Each halving of one side copies the other side's factor once more.
  const auto leaves_units_idle = [&] {
    return groups() < 4 * device.compute_units && groups() % device.compute_units != 0;
  };
  while (!fit(tile, k_tile) || (leaves_units_idle() && tile[1] > 64)) {
    const int side = tile[0] > tile[1] ? 0 : 1;
    if (tile[side] == 1) return std::nullopt;
    tile[side] = tile[side] * 3 / 4;
    if (tile[side] < 64) k_tile = std::max<Index>(k_tile * 3 / 4, 1);
  }

  const Pair wanted = {tunables.choose("tile_rows", tile[0], {tile[0] / 2 + 1, tile[0] * 2}),
                       tunables.choose("tile_columns", tile[1], {tile[1] / 2 + 1, tile[1] * 2})};
  if (!fit(wanted, tunables.choose("tile_depth", k_tile, {k_tile / 2 + 1, k_tile * 2}))) {
    constexpr std::string_view fault = "the tile exceeds local memory";
    fit({tunables.refuse("tile_rows", fault, tile[0]),
         tunables.refuse("tile_columns", fault, tile[1])},
        tunables.refuse("tile_depth", fault, k_tile));
  }
  const Index k_tiles = ceil_div(k_extent, blocking.k);
  const Index to_fill = std::min(2 * device.compute_units / groups(), k_tiles / 4);
  blocking.splits = choose_splits(contraction, blocking,
                                  std::max(to_fill, ceil_div(k_tiles, most_k_tiles)), tunables);
  return blocking;
}

Nest pack_panels(const Contraction& contraction, Blocking& blocking, Context& context) {
  const VectorAxis columns(contraction.factors[1].free, blocking.lanes);
  const Index vectors = blocking.item[1] / blocking.lanes;
  const Shape extents = {contraction.batch.size(), ceil_div(columns.size(), vectors),
                         contraction.k.size(), vectors, blocking.lanes};
  blocking.panels = context.add_scratch(contraction.type(), product(extents));
  Nest nest{extents, std::vector<bool>(extents.size()), false, {}, {}, false};
  const Indices loops = loop_indices(extents);
  const IndexExpr vector = loops[1] * vectors + loops[3];
  Indices point = contraction.point(1, loops[0], 0, loops[2]);
  Guard exists = columns.place(vector, loops[4], point);
  exists.require_within(vector, 0, columns.size());
  const int value = Cloner(contraction.nest.body.values(), nest.body, point,
                           exists)(contraction.factors[1].value);
  nest.stores = {{{blocking.panels, {flatten(loops, extents)}, {}}, value}};
  return nest;
}

Launch build_cpu_contraction(const Contraction& contraction, const Blocking& blocking, int partials,
                             const Context& context) {
  return CpuContraction(contraction, blocking, context).write(partials);
}

}  // namespace tilewright::detail
