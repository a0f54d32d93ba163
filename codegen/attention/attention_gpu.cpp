// The portable GPU form. A group keeps a tile of queries in local memory, and tiles of keys and
// values pass by it. The weights go from the layout of the scores to that of the mixes through
// local memory.
#include <algorithm>
#include <string>
#include <utility>

#include "codegen/attention/team_attention.hpp"

namespace tilewright::detail {
namespace {

constexpr Index most_mixes_of_an_item = 64;

// How a tile is dealt to work-items. Its sizes are powers of two.
struct GpuAttentionLayout {
  GpuAttentionLayout(const Attention& attention, const AttentionTile& tile)
      : run(widest_access / size_of(attention.type())),
        rows(std::clamp<Index>(tile.queries / 8, 1, 8)),
        teams(tile.queries / rows),
        members(std::min(tile.keys, std::clamp<Index>(128 / teams, 16, 64))),
        keys(tile.keys / members),
        strip(std::min(run, ceil_power(ceil_div(attention.columns.size(), members)))),
        strips(ceil_div(attention.columns.size(), members * strip)),
        depth(ceil_div(attention.depth.size(), run) * run),
        // Lines of an odd number of runs start in different banks.
        depth_pitch((depth / run | 1) * run),
        weight_pitch((tile.keys / run | 1) * run),
        value_pitch(members * strip * strips) {}

  [[nodiscard]] Index group_size() const { return teams * members; }
  [[nodiscard]] AttentionTeam team() const {
    return {rows, members, keys, strip * strips, strip, group_size()};
  }

  Index run;            // elements of one access to local memory
  Index rows, teams;    // the queries of a team
  Index members, keys;  // the keys of a member
  Index strip, strips;  // its columns
  Index depth, depth_pitch, weight_pitch, value_pitch;
};

class GpuAttention : public TeamAttention {
 public:
  GpuAttention(const Attention& attention, const AttentionTile& tile, const Context& context)
      : TeamAttention(attention, tile, GpuAttentionLayout(attention, tile).team(), context),
        layout_(attention, tile),
        queries_(declare("queries", tile.queries * layout_.depth_pitch)),
        keys_(declare("keys", tile.keys * layout_.depth_pitch)),
        values_(declare("values", tile.keys * layout_.value_pitch)),
        weights_(declare("weights", tile.queries * layout_.weight_pitch)) {}

 private:
  int declare(std::string name, Index size) {
    return builder_.array({std::move(name), ir::Space::local, {type_}, size, widest_access});
  }

  [[nodiscard]] IndexExpr member() const { return thread_ % layout_.members; }
  [[nodiscard]] IndexExpr query_of(Index row) const override {
    return thread_ / layout_.members + row * layout_.teams;
  }
  [[nodiscard]] IndexExpr key_of(Index key) const override {
    return member() + key * layout_.members;
  }
  [[nodiscard]] IndexExpr column_of(Index column) const override {
    return (member() + column / layout_.strip * layout_.members) * layout_.strip +
           column % layout_.strip;
  }
  [[nodiscard]] Index slot(Index row, Index at, Index count) const override {
    return row * count + at;
  }

  void walk_keys() override {
    copy_tile(queries_, attention_.query, false, attention_.depth);
    open_key_tiles();
    copy_tile(keys_, attention_.key, true, attention_.depth);
    copy_tile(values_, attention_.value, true, attention_.columns);
    builder_.barrier();
    multiply_keys();
    weigh_keys([&](Index row, Index key, int weight) {
      builder_.store(weights_, query_of(row) * layout_.weight_pitch + key_of(key),
                     builder_.expr(weight));
    });
    builder_.barrier();
    mix_values();
    builder_.barrier();
    builder_.close();
  }

  // Neighbouring work-items take neighbouring runs. What lies past an end is zero.
  void copy_tile(int array, int factor, bool of_keys, const Axis& along) {
    const Index width = array == values_ ? layout_.value_pitch : layout_.depth;
    const Index pitch = array == values_ ? layout_.value_pitch : layout_.depth_pitch;
    const Index run = std::min(layout_.run, width), runs = width / run;
    const Index count = (of_keys ? tile_.keys : tile_.queries) * runs;
    const Index steps = ceil_div(count, layout_.group_size());
    // With few sums in registers, all of a tile's loads can be in flight together.
    const Index together = std::min<Index>(steps, layout_.rows == 1 ? 16 : 8);
    const IndexExpr step = builder_.open_loop("step", steps, {.driver_unrolls = together});
    const IndexExpr number = step * layout_.group_size() + thread_;
    const IndexExpr line = number / runs, first = number % runs * run;
    const IndexExpr source = (of_keys ? first_key_ : query_tile_ * tile_.queries) + line;
    const Axis& lines = of_keys ? attention_.keys : attention_.queries;
    std::vector<int> values;
    for (Index at = 0; at < run; ++at) {
      Guard exists = within(source, lines.size());
      exists.require_within(along.size() % run == 0 ? first : first + at, 0, along.size());
      Indices point = attention_.point({.batch = batch_});
      lines.place(source, point);
      along.place(first + at, point);
      values.push_back(
          builder_.body.select(exists, softmax_.at(factor, point, exists), softmax_.number(0)));
    }
    builder_.emit(values);
    std::vector<ir::Expr> elements;
    elements.reserve(values.size());
    for (const int value : values) elements.push_back(builder_.expr(value));
    builder_.store(array, line * pitch + first, ir::pack(std::move(elements)),
                   within(number, count));
    builder_.close();
  }

  ir::Expr load_run(int array, const IndexExpr& at, Index length) {
    return builder_.let("v", ir::load({type_, length}, ir::address(array, at)));
  }

  void multiply_add(int sums, Index at, const ir::Expr& a, const ir::Expr& b) {
    builder_.store(
        sums, at,
        ir::call(ir::Intrinsic::multiply_add, {type_}, {a, b, builder_.element(sums, at)}));
  }

  void multiply_keys() {
    const Index run = layout_.run, pitch = layout_.depth_pitch;
    for (Index at = 0; at < layout_.rows * layout_.keys; ++at)
      builder_.store(dots_, at, ir::zero({type_}));
    const IndexExpr depth =
        builder_.open_loop("depth", layout_.depth / run, {.driver_unrolls = 2}) * run;
    std::vector<ir::Expr> keys;
    for (Index key = 0; key < layout_.keys; ++key)
      keys.push_back(load_run(keys_, key_of(key) * pitch + depth, run));
    for (Index row = 0; row < layout_.rows; ++row) {
      const ir::Expr query = load_run(queries_, query_of(row) * pitch + depth, run);
      for (Index at = 0; at < run; ++at) {
        for (Index key = 0; key < layout_.keys; ++key) {
          multiply_add(dots_, row * layout_.keys + key, ir::extract(query, at),
                       ir::extract(keys[key], at));
        }
      }
    }
    builder_.close();
  }

  void mix_values() {
    const Index run = layout_.run, strip = layout_.strip;
    const IndexExpr key = builder_.open_loop("key", tile_.keys / run, {.driver_unrolls = 2}) * run;
    std::vector<ir::Expr> weights;
    for (Index row = 0; row < layout_.rows; ++row)
      weights.push_back(load_run(weights_, query_of(row) * layout_.weight_pitch + key, run));
    for (Index at = 0; at < run; ++at) {
      for (Index first = 0; first < team_.columns; first += strip) {
        const ir::Expr values =
            load_run(values_, (key + at) * layout_.value_pitch + column_of(first), strip);
        for (Index sum = 0; sum < layout_.rows * strip; ++sum) {
          multiply_add(mixes_, sum / strip * team_.columns + first + sum % strip,
                       ir::extract(weights[sum / strip], at), ir::extract(values, sum % strip));
        }
      }
    }
    builder_.close();
  }

  GpuAttentionLayout layout_;
  int queries_, keys_, values_, weights_;  // in local memory
};

}  // namespace

std::optional<AttentionTile> fit_gpu_tile(const Attention& attention, const DeviceTraits& device,
                                          AttentionTile tile) {
  constexpr Index fewest_keys = 8, most = 128;
  const Index element = size_of(attention.type());
  tile.queries = std::min({floor_power(tile.queries), ceil_power(attention.queries.size()), most});
  tile.keys = std::clamp(std::min(floor_power(tile.keys), ceil_power(attention.keys.size())),
                         fewest_keys, most);
  while (true) {
    const GpuAttentionLayout layout(attention, tile);
    const Index to_combine = layout.group_size() * 4 * (element + 1);
    const Index elements = tile.queries * (layout.depth_pitch + layout.weight_pitch) +
                           tile.keys * (layout.depth_pitch + layout.value_pitch);
    const bool fits_registers =
        layout.rows * layout.strip * layout.strips * element <= most_mixes_of_an_item * 4;
    if (fits_registers && layout.group_size() <= device.max_group &&
        elements * element + to_combine <= device.usable_local_bytes())
      return tile;
    if (fits_registers && tile.keys > fewest_keys && tile.keys >= tile.queries) {
      tile.keys /= 2;
    } else if ((tile.queries /= 2) == 0) {
      return std::nullopt;
    }
  }
}

Launch build_gpu_attention(const Attention& attention, const AttentionTile& tile,
                           const Context& context) {
  return GpuAttention(attention, tile, context).write();
}

}  // namespace tilewright::detail
