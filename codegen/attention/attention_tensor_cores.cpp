// The form for NVIDIA's tensor cores. A warp has 16 or 32 queries, and a team is the four lanes
// that share a line of its fragments. The scores come out of the first product in the very layout
// in which the second takes its rows, so the weights never leave their registers. The next keys and
// values arrive meanwhile, in a second stage.
#include <algorithm>
#include <array>
#include <string>
#include <utility>
#include <vector>

#include "codegen/attention/quick_scores.hpp"
#include "codegen/attention/team_attention.hpp"
#include "codegen/contraction/fragments.hpp"

namespace tilewright::detail {
namespace {

// In local memory, where a line is a power of two and wgmma's are at least 128 bytes.
Index padded_width(const Axis& axis, const AttentionTile& tile) {
  return std::max(ceil_power(axis.size()), tile.uses_warpgroups ? 4 * square_side : square_side);
}

AttentionTeam tensor_core_team(const Attention& attention, const AttentionTile& tile) {
  const Index warps = tile.uses_warpgroups ? tile.queries / square_side
                                           : std::min<Index>(tile.queries / square_side, 4);
  const Index columns = tile.uses_warpgroups
                            ? padded_width(attention.columns, tile)
                            : ceil_div(attention.columns.size(), square_side) * square_side;
  return {.rows = tile.queries / warps / fragment,
          .members = 4,
          .keys = tile.keys / 4,
          .columns = columns / 4,
          .strip = 2,
          .group_size = warps * ptx_warp};
}

// The queries, keys or values, as the rows of a product of their own.
struct AttentionFactor {
  AttentionFactor(const Attention& attention, const AttentionTile& tile, int value,
                  const Axis& free, const Axis& k, Pair sizes, Index stages)
      : contraction{attention.nest,
                    attention.dot,
                    attention.batch,
                    k,
                    {{{value, free, free.size()}}}},
        blocking{.tile = {sizes[0], 0},
                 .k = sizes[1],
                 .stages = stages,
                 .copies_async = true,
                 .tensor_type = tile.tensor_type,
                 .uses_warpgroups = tile.uses_warpgroups} {}

  Contraction contraction;
  Blocking blocking;
};

class TensorCoreAttention : public TeamAttention {
 public:
  TensorCoreAttention(const Attention& attention, const AttentionTile& tile, const Context& context)
      : TeamAttention(attention, tile, tensor_core_team(attention, tile), context),
        factors_{{{attention,
                   tile,
                   attention.query,
                   attention.queries,
                   attention.depth,
                   {tile.queries, padded_width(attention.depth, tile)},
                   1},
                  {attention,
                   tile,
                   attention.key,
                   attention.depth,
                   attention.keys,
                   {padded_width(attention.depth, tile), tile.keys},
                   2},
                  {attention,
                   tile,
                   attention.value,
                   attention.columns,
                   attention.keys,
                   {padded_width(attention.columns, tile), tile.keys},
                   2}}},
        queries_(loader("queries", factors_[0], context)),
        keys_(loader("keys", factors_[1], context)),
        values_(loader("values", factors_[2], context)) {}

 private:
  KTileLoader loader(std::string name, const AttentionFactor& factor, const Context& context) {
    return {builder_, std::move(name),  factor.contraction, factor.blocking,
            0,        team_.group_size, context.arrays};
  }

  [[nodiscard]] IndexExpr lane() const { return thread_ % ptx_warp; }
  [[nodiscard]] IndexExpr first_of_warp() const {
    return thread_ / ptx_warp * team_.rows * fragment;
  }
  [[nodiscard]] IndexExpr query_of(Index row) const override {
    return first_of_warp() + row * fragment + lane() / 4;
  }
  [[nodiscard]] IndexExpr key_of(Index key) const override {
    return lane() % 4 * 2 + key / 2 * fragment + key % 2;
  }
  [[nodiscard]] IndexExpr column_of(Index column) const override { return key_of(column); }
  [[nodiscard]] Index slot(Index row, Index at, Index count) const override {
    return row / 2 * 2 * count + at / 2 * 4 + row % 2 * 2 + at % 2;
  }

  // The one barrier tells that this tile is there, and that all are done with the one before it.
  void walk_keys() override {
    if (tile_.uses_warpgroups) warpgroup_ = warpgroup_of(builder_, thread_);
    queries_.move_to({thread_, batch_, {query_tile_, 0}});
    for (KTileLoader* each : {&keys_, &values_}) each->move_to({thread_, batch_});
    if (tile_.uses_warpgroups && team_.group_size == 2 * ptx_warpgroup && keys_.is_async() &&
        values_.is_async())
      return walk_keys_in_turns();
    builder_.open();
    queries_.fetch(0, {}, 0);
    queries_.commit(0);
    fetch(0, {&keys_, &values_});
    commit(0);
    builder_.close();

    const IndexExpr turn = open_key_tiles();
    await_tiles();
    builder_.barrier();
    multiply_keys({keys_, turn % 2, false}, [&] {
      if (share_ > 1) fetch(turn + 1, {&keys_, &values_});
    });
    mix_values(narrowed_weights(), {values_, turn % 2});
    if (share_ > 1) commit(turn + 1);
    builder_.close();
    builder_.perform(ir::Intrinsic::await_copies);
  }

  // Two warpgroups meet at different places of their loop, so that one multiplies while the other
  // weighs. Between two meetings both use the values of one tile and the keys of the next.
  //
  //   first    scores  weights | mixes    scores  weights | mixes    ...
  //   second   scores          | weights  mixes   scores  | weights  ...
  void walk_keys_in_turns() {
    builder_.open();
    queries_.fetch(0, {}, 0);
    queries_.commit(0);
    fetch(0, {&keys_});
    await_tiles();
    builder_.barrier();
    fetch(1, {&keys_});
    fetch(0, {&values_});
    builder_.close();

    const IndexExpr turn = open_key_tiles();
    const auto as_warpgroup = [&](Index number, const std::function<void()>& work) {
      builder_.open(ir::arithmetic(Op::equal, ir::index(warpgroup_), ir::integer(number)));
      work();
      builder_.close();
    };
    const auto meet = [&] {
      await_tiles();
      builder_.perform(ir::Intrinsic::sync_group);
      fetch(turn + 2, {&keys_});
      fetch(turn + 1, {&values_});
    };
    multiply_keys({keys_, turn % 2, false}, [] {});
    as_warpgroup(1, meet);
    const auto weights = narrowed_weights();
    as_warpgroup(0, meet);
    mix_values(weights, {values_, turn % 2});
    builder_.close();
    builder_.perform(ir::Intrinsic::await_copies);
  }

  void await_tiles() {
    builder_.perform(ir::Intrinsic::await_copies);
    if (tile_.uses_warpgroups) builder_.perform(ir::Intrinsic::fence_async_proxy);
  }

  // Past the end of the keys, the last tile comes again.
  void fetch(const IndexExpr& number, std::initializer_list<KTileLoader*> loaders) {
    const Index tiles = ceil_div(attention_.keys.size(), tile_.keys);
    const IndexExpr tile = builder_.define_clamped("key_tile", tiles, split_ * share_ + number);
    for (KTileLoader* each : loaders) each->fetch(tile, within(number, share_), number % 2);
  }

  void commit(const IndexExpr& number) {
    for (KTileLoader* each : {&keys_, &values_}) each->commit(number % 2);
  }

  void hold(int array) {
    builder_.perform(ir::Intrinsic::hold_registers,
                     {ir::address(array, 0), ir::integer(builder_.kernel.arrays[array].size)});
  }

  void await_products(int sums) {
    builder_.perform(ir::Intrinsic::await_products, {ir::integer(0)});
    hold(sums);
  }

  // Adds a square to the eight sums from `first` on.
  void multiply_square(int sums, Index first, const ir::Expr& rows, const ir::Expr& columns) {
    for (const Index half : {0, 1}) {
      std::vector<ir::Expr> before;
      for (Index at = 0; at < 4; ++at)
        before.push_back(builder_.element(sums, first + half * 4 + at));
      const ir::Expr after = builder_.let(
          "v", multiply_fragments(keys_.type(), rows, columns, half, ir::pack(std::move(before))));
      for (Index at = 0; at < 4; ++at)
        builder_.store(sums, first + half * 4 + at, ir::extract(after, at));
    }
  }

  // For one instruction's depth: each of the warp's squares of rows, by all of the columns.
  void multiply_squares(int sums, Index count, const std::vector<ir::Expr>& rows,
                        const LocalMatrix& columns, Index depth) {
    for (Index at = 0; at < count; at += 4) {
      const ir::Expr right = builder_.let("v", columns.fragments(1, at * 4, depth, lane()));
      for (Index row = 0; row < team_.rows; row += 2)
        multiply_square(sums, slot(row, at, count), rows[row / 2], right);
    }
  }

  void multiply_keys(const LocalMatrix& keys, const std::function<void()>& meanwhile) {
    const LocalMatrix queries{queries_, 0};
    if (tile_.uses_warpgroups) {
      builder_.perform(ir::Intrinsic::begin_products);
      for (Index depth = 0; depth < attention_.depth.size(); depth += square_side) {
        start_product(builder_,
                      {.sums = ir::address(dots_, 0),
                       .columns = tile_.keys,
                       .adds = depth > 0,
                       .rows = queries.descriptor(warpgroup_ * 4 * square_side, depth),
                       .rows_are_transposed = queries.is_transposed()},
                      keys, depth);
      }
      builder_.perform(ir::Intrinsic::commit_products);
      meanwhile();
      return await_products(dots_);
    }
    meanwhile();
    for (Index at = 0; at < team_.rows * team_.keys; ++at)
      builder_.store(dots_, at, ir::zero({type_}));
    for (Index depth = 0; depth < attention_.depth.size(); depth += square_side) {
      std::vector<ir::Expr> rows;
      for (Index row = 0; row < team_.rows; row += 2)
        rows.push_back(builder_.let(
            "v", queries.fragments(0, first_of_warp() + row * fragment, depth, lane())));
      multiply_squares(dots_, team_.keys, rows, keys, depth);
    }
  }

  // [square of keys][square of rows]
  std::vector<std::vector<ir::Expr>> narrowed_weights() {
    std::vector<int> weights(team_.rows * team_.keys);
    weigh_keys(
        [&](Index row, Index key, int weight) { weights[slot(row, key, team_.keys)] = weight; });
    std::vector<std::vector<ir::Expr>> squares(tile_.keys / square_side);
    for (Index key = 0; key < team_.keys; key += 4) {
      for (Index row = 0; row < team_.rows; row += 2) {
        std::vector<ir::Expr> pairs;
        for (Index at = slot(row, key, team_.keys); pairs.size() < 4; at += 2) {
          pairs.push_back(ir::call(ir::Intrinsic::narrow_pair, {u32},
                                   {ir::zero({keys_.type()}), builder_.expr(weights[at]),
                                    builder_.expr(weights[at + 1])}));
        }
        squares[key / 4].push_back(builder_.let("weights", ir::pack(std::move(pairs))));
      }
    }
    return squares;
  }

  void mix_values(const std::vector<std::vector<ir::Expr>>& weights, const LocalMatrix& values) {
    if (!tile_.uses_warpgroups) {
      for (Index at = 0; at < std::ssize(weights); ++at)
        multiply_squares(mixes_, team_.columns, weights[at], values, at * square_side);
      return;
    }
    hold(mixes_);
    builder_.perform(ir::Intrinsic::begin_products);
    for (Index at = 0; at < std::ssize(weights); ++at) {
      start_product(
          builder_,
          {.sums = ir::address(mixes_, 0), .columns = team_.columns * 4, .rows = weights[at][0]},
          values, at * square_side);
    }
    builder_.perform(ir::Intrinsic::commit_products);
    await_products(mixes_);
  }

  std::array<AttentionFactor, 3> factors_;
  KTileLoader queries_, keys_, values_;
  IndexExpr warpgroup_;
};

}  // namespace

std::optional<DType> tensor_type_of(const Attention& attention, const std::vector<Buffer>& arrays) {
  constexpr Index widest_head = 128;
  const std::vector<Value>& values = attention.nest.body.values();
  const std::optional<DType> type = narrow_type(values, {attention.query, attention.key}, arrays);
  // Were the peak's key left out of the total, the others' weights could be too small to narrow.
  const bool suits = type == narrow_type(values, {attention.weight, attention.value}, arrays) &&
                     attention.total_gate < 0 && attention.queries.size() > 1 &&
                     attention.columns.size() > 1 && attention.depth.size() % square_side == 0 &&
                     std::max(attention.depth.size(), attention.columns.size()) <= widest_head;
  return suits ? type : std::nullopt;
}

std::optional<AttentionTile> fit_tensor_core_tile(const Attention& attention,
                                                  const DeviceTraits& device, AttentionTile tile) {
  constexpr Index most = 128, most_sums = 192, to_combine = 2048;
  const Index least = tile.uses_warpgroups ? 4 * square_side : square_side;
  const auto fitted = [&](Index wanted, const Axis& axis) {
    return std::clamp(std::min(floor_power(wanted), ceil_power(axis.size())), least, most);
  };
  tile.queries = fitted(tile.queries, attention.queries);
  tile.keys = fitted(tile.keys, attention.keys);
  const Index depth = padded_width(attention.depth, tile);
  for (; tile.keys >= least; tile.keys /= 2) {
    const AttentionTeam team = tensor_core_team(attention, tile);
    const Index elements =
        tile.queries * depth + 2 * tile.keys * (depth + padded_width(attention.columns, tile));
    if (team.rows * (team.keys + team.columns) <= most_sums &&
        2 * elements + to_combine <= device.usable_local_bytes())
      return tile;
  }
  return std::nullopt;
}

Launch build_tensor_core_attention(const Attention& attention, const AttentionTile& tile,
                                   const Context& context) {
  return TensorCoreAttention(with_quick_score(attention), tile, context).write();
}

}  // namespace tilewright::detail
