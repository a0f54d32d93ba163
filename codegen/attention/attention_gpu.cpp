// The portable GPU form. A group keeps a tile of queries in local memory, and tiles of keys and
// values pass by it. A team of work-items shares a few queries: each member has some of their
// scores, and then some columns of their mixes, in registers. The weights go from the one layout to
// the other through local memory.
//
// Only multiply_keys and mix_values know how tiles are multiplied, and only query_of, key_of and
// column_of which work-item holds what.
#include <algorithm>
#include <string>
#include <utility>

#include "codegen/attention/online_softmax.hpp"
#include "codegen/emit/combine.hpp"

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

  Index run;            // elements of one access to local memory
  Index rows, teams;    // the queries of a team
  Index members, keys;  // the keys of a member
  Index strip, strips;  // its columns
  Index depth, depth_pitch, weight_pitch, value_pitch;
};

class GpuAttention {
 public:
  GpuAttention(const Attention& attention, const AttentionTile& tile, const Context& context)
      : attention_(attention),
        tile_(tile),
        layout_(attention, tile),
        builder_(context),
        softmax_(attention, builder_.body),
        type_(attention.type()),
        columns_(layout_.strip * layout_.strips) {}

  Launch write() {
    const Index tiles = ceil_div(attention_.queries.size(), tile_.queries);
    const Shape groups = {attention_.batch.size(), tile_.splits, tiles};
    const Indices digits = unflatten(builder_.group(product(groups)), groups);
    thread_ = builder_.thread(layout_.group_size());
    batch_ = builder_.define("batch", digits[0]);
    split_ = builder_.define("split", digits[1]);
    // Under a causal mask the last queries take longest, so they start first.
    first_query_ = builder_.define("tile", IndexExpr(tiles - 1) - digits[2]) * tile_.queries;
    declare_arrays();

    copy_tile(queries_, attention_.query, false, attention_.depth);
    open_key_tiles();
    copy_tile(keys_, attention_.key, true, attention_.depth);
    copy_tile(values_, attention_.value, true, attention_.columns);
    builder_.barrier();
    multiply_keys();
    weigh_keys();
    builder_.barrier();
    mix_values();
    builder_.barrier();
    builder_.close();
    store_results();
    return builder_.finish(product(groups), layout_.group_size());
  }

 private:
  void declare_arrays() {
    const auto local = [&](std::string name, Index size) {
      return builder_.array({std::move(name), ir::Space::local, {type_}, size, widest_access});
    };
    queries_ = local("queries", tile_.queries * layout_.depth_pitch);
    keys_ = local("keys", tile_.keys * layout_.depth_pitch);
    values_ = local("values", tile_.keys * layout_.value_pitch);
    weights_ = local("weights", tile_.queries * layout_.weight_pitch);
    dots_ = builder_.array({"dots", ir::Space::registers, {type_}, layout_.rows * layout_.keys});
    mixes_ = builder_.array({.name = "mixes",
                             .space = ir::Space::registers,
                             .type = {type_},
                             .size = layout_.rows * columns_,
                             .starts_as_zero = true});
    for (Index row = 0; row < layout_.rows; ++row) {
      peaks_.push_back(builder_.accumulator(softmax_.lowest(), false));
      totals_.push_back(builder_.accumulator(softmax_.number(0), false));
      rows_.push_back(clamped(first_query_ + query_of(row), attention_.queries));
    }
  }

  // Within the tile.
  [[nodiscard]] IndexExpr member() const { return thread_ % layout_.members; }
  [[nodiscard]] IndexExpr query_of(Index row) const {
    return thread_ / layout_.members + row * layout_.teams;
  }
  [[nodiscard]] IndexExpr key_of(Index key) const { return member() + key * layout_.members; }
  [[nodiscard]] IndexExpr column_of(Index column) const {
    return (member() + column / layout_.strip * layout_.members) * layout_.strip +
           column % layout_.strip;
  }

  IndexExpr clamped(const IndexExpr& position, const Axis& axis) {
    if (position.bounds().max < axis.size()) return position;
    return builder_.define_clamped("i", axis.size(), position);
  }

  static Guard within(const IndexExpr& position, Index size) {
    Guard guard;
    guard.require_within(position, 0, size);
    return guard;
  }

  std::vector<int> combined(Op combiner, const std::vector<int>& values, Index members) {
    Partials partials;
    for (const int value : values) partials.push_back({combiner, value});
    combine_team(builder_, partials, {thread_, thread_ % members, members, 1, layout_.group_size()},
                 builder_.device());
    std::vector<int> results;
    for (const Partial& partial : partials)
      results.push_back(builder_.constant(builder_.expr(partial.value)));
    return results;
  }

  int is_masked_whole(const IndexExpr& tile) {
    std::vector<int> masked;
    for (Index key = 0; key < layout_.keys; ++key) {
      const IndexExpr position = tile * tile_.keys + key_of(key);
      const IndexExpr source = clamped(position, attention_.keys);
      for (const IndexExpr& query : rows_) {
        const Indices point = attention_.point({.batch = batch_, .query = query, .key = source});
        masked.push_back(builder_.body.select(within(position, attention_.keys.size()),
                                              softmax_.at(attention_.is_masked, point),
                                              builder_.body.integer(boolean, 1)));
      }
    }
    return combine_all(builder_.body, Op::bit_and, std::move(masked));
  }

  void open_key_tiles() {
    const Index share = ceil_div(ceil_div(attention_.keys.size(), tile_.keys), tile_.splits);
    ir::Expr turns = ir::integer(share);
    if (attention_.is_masked >= 0 && share > 1) {
      const int live = count_live_tiles(builder_, share, [&](const IndexExpr& tile) {
        return is_masked_whole(split_ * share + tile);
      });
      turns = builder_.expr(combined(Op::maximum, {live}, layout_.group_size())[0]);
    }
    const IndexExpr turn =
        builder_.open_loop("turn", ir::integer(0), turns, {.extent = share, .driver_unrolls = 1});
    first_key_ = (split_ * share + turn) * tile_.keys;
  }

  // Neighbouring work-items take neighbouring runs. What lies past an end is zero.
  void copy_tile(int array, int factor, bool of_keys, const Axis& along) {
    const Index width = array == values_ ? layout_.value_pitch : layout_.depth;
    const Index pitch = array == values_ ? layout_.value_pitch : layout_.depth_pitch;
    const Index run = std::min(layout_.run, width), runs = width / run;
    const Index count = (of_keys ? tile_.keys : tile_.queries) * runs;
    const Index steps = ceil_div(count, layout_.group_size());
    const IndexExpr step =
        builder_.open_loop("step", steps, {.driver_unrolls = std::min<Index>(steps, 8)});
    const IndexExpr number = step * layout_.group_size() + thread_;
    const IndexExpr line = number / runs, first = number % runs * run;
    const IndexExpr source = (of_keys ? first_key_ : first_query_) + line;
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

  // [row][key]. A key past the end is masked.
  std::vector<std::vector<OnlineSoftmax::Scored>> score_keys() {
    std::vector<std::vector<OnlineSoftmax::Scored>> scored(layout_.rows);
    for (Index key = 0; key < layout_.keys; ++key) {
      const IndexExpr position = first_key_ + key_of(key);
      const IndexExpr source = clamped(position, attention_.keys);
      for (Index row = 0; row < layout_.rows; ++row) {
        const int dot = builder_.named(builder_.element(dots_, row * layout_.keys + key));
        OnlineSoftmax::Scored one = softmax_.scored(
            dot, attention_.point({.batch = batch_, .query = rows_[row], .key = source}), {});
        one.score = builder_.body.select(within(position, attention_.keys.size()), one.score,
                                         softmax_.lowest());
        scored[row].push_back(one);
      }
    }
    return scored;
  }

  // A team shares its peaks. Each member keeps its own part of the totals until the end.
  void weigh_keys() {
    const auto scored = score_keys();
    std::vector<int> peaks = peaks_;
    for (Index row = 0; row < layout_.rows; ++row) {
      for (const auto& key : scored[row]) peaks[row] = softmax_.raised(peaks[row], key.score);
    }
    peaks = combined(Op::maximum, peaks, layout_.members);
    for (Index row = 0; row < layout_.rows; ++row) {
      const int base = softmax_.base(peaks[row]), factor = softmax_.weight(peaks_[row], base);
      int total = softmax_.op(Op::multiply, totals_[row], factor);
      for (Index key = 0; key < layout_.keys; ++key) {
        const auto [score, total_gate, mix_gate] = scored[row][key];
        const int weight = softmax_.weight(score, base);
        total = softmax_.op(Op::add, total, softmax_.gated(weight, total_gate));
        builder_.store(weights_, query_of(row) * layout_.weight_pitch + key_of(key),
                       builder_.expr(softmax_.gated(weight, mix_gate)));
      }
      for (Index at = row * columns_; at < (row + 1) * columns_; ++at) {
        builder_.store(mixes_, at,
                       ir::apply(Op::multiply, {type_},
                                 {builder_.element(mixes_, at), builder_.expr(factor)}));
      }
      builder_.update(totals_[row], total);
      builder_.update(peaks_[row], peaks[row]);
    }
  }

  void mix_values() {
    const Index run = layout_.run, strip = layout_.strip;
    const IndexExpr key = builder_.open_loop("key", tile_.keys / run, {.driver_unrolls = 2}) * run;
    std::vector<ir::Expr> weights;
    for (Index row = 0; row < layout_.rows; ++row)
      weights.push_back(load_run(weights_, query_of(row) * layout_.weight_pitch + key, run));
    for (Index at = 0; at < run; ++at) {
      for (Index first = 0; first < columns_; first += strip) {
        const ir::Expr values =
            load_run(values_, (key + at) * layout_.value_pitch + column_of(first), strip);
        for (Index sum = 0; sum < layout_.rows * strip; ++sum) {
          multiply_add(mixes_, sum / strip * columns_ + first + sum % strip,
                       ir::extract(weights[sum / strip], at), ir::extract(values, sum % strip));
        }
      }
    }
    builder_.close();
  }

  void store_results() {
    const std::vector<int> totals = combined(Op::add, totals_, layout_.members);
    const Index size = attention_.columns.size();
    for (Index row = 0; row < layout_.rows; ++row) {
      const int peak = builder_.constant(builder_.expr(peaks_[row]));
      std::vector<Store> stores;
      for (Index column = 0; column < columns_; ++column) {
        Guard exists = within(first_query_ + query_of(row), attention_.queries.size());
        // Stores under one guard can be joined.
        const Index tested = size % layout_.strip == 0 ? column - column % layout_.strip : column;
        exists.require_within(column_of(tested), 0, size);
        const int mix = builder_.named(builder_.element(mixes_, row * columns_ + column));
        const Indices point =
            attention_.point({.batch = batch_, .query = rows_[row], .column = column_of(column)});
        std::ranges::move(softmax_.stores({peak, totals[row], mix}, point, exists, tile_, split_),
                          std::back_inserter(stores));
      }
      builder_.write(stores);
    }
  }

  const Attention& attention_;
  const AttentionTile& tile_;
  GpuAttentionLayout layout_;
  IndexExpr thread_, batch_, split_, first_query_, first_key_;
  KernelBuilder builder_;
  OnlineSoftmax softmax_;
  DType type_;
  Index columns_;                                              // of a work-item
  Indices rows_;                                               // the team's queries, clamped
  std::vector<int> peaks_, totals_;                            // [row]
  int queries_ = -1, keys_ = -1, values_ = -1, weights_ = -1;  // in local memory
  int dots_ = -1, mixes_ = -1;                                 // in registers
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
