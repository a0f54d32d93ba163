#include "codegen/attention/team_attention.hpp"

#include <algorithm>
#include <iterator>
#include <numbers>
#include <utility>

#include "codegen/attention/quick_scores.hpp"
#include "codegen/emit/combine.hpp"
#include "codegen/map_reduce/nest_builder.hpp"

namespace tilewright::detail {
namespace {

// Under a mask, tiles take unequal times, and the long ones of the last head must not start last.
// So heads go side by side, as many as have room in the cache for their keys and values.
Index heads_in_a_band(const Attention& attention, const DeviceTraits& device) {
  if (attention.is_masked < 0) return 1;
  const Index bytes = attention.keys.size() * (attention.depth.size() + attention.columns.size()) *
                      size_of(attention.type());
  Index band = std::clamp<Index>(device.gpu.cache_bytes / bytes, 1, attention.batch.size());
  while (attention.batch.size() % band != 0) --band;
  return band;
}

}  // namespace

TeamAttention::TeamAttention(const Attention& attention, const AttentionTile& tile,
                             const AttentionTeam& team, const Context& context)
    : attention_(attention),
      tile_(tile),
      team_(team),
      builder_(context),
      softmax_(attention, builder_.body),
      type_(attention.type()),
      share_(ceil_div(ceil_div(attention.keys.size(), tile.keys), tile.splits)),
      context_(context) {}

Launch TeamAttention::write() {
  const Index tiles = ceil_div(attention_.queries.size(), tile_.queries);
  const Index band = heads_in_a_band(attention_, builder_.device());
  const Shape groups = {attention_.batch.size() / band, tile_.splits, tiles, band};
  const Indices digits = unflatten(builder_.group(product(groups)), groups);
  thread_ = builder_.thread(team_.group_size);
  batch_ = builder_.define("batch", digits[0] * band + digits[3]);
  split_ = builder_.define("split", digits[1]);
  // Under a causal mask the last queries take longest, so they start first.
  query_tile_ = builder_.define("tile", IndexExpr(tiles - 1) - digits[2]);
  dots_ = builder_.array({"dots", ir::Space::registers, {type_}, team_.rows * team_.keys});
  mixes_ = builder_.array({.name = "mixes",
                           .space = ir::Space::registers,
                           .type = {type_},
                           .size = team_.rows * team_.columns,
                           .starts_as_zero = true});
  for (Index row = 0; row < team_.rows; ++row) {
    peaks_.push_back(builder_.accumulator(softmax_.lowest(), false));
    totals_.push_back(builder_.accumulator(softmax_.number(0), false));
    rows_.push_back(clamped(query_tile_ * tile_.queries + query_of(row), attention_.queries));
  }
  walk_keys();
  store_results();
  if (tile_.arrivals >= 0) join_if_last();
  return builder_.finish(product(groups), team_.group_size);
}

IndexExpr TeamAttention::clamped(const IndexExpr& position, const Axis& axis) {
  if (position.bounds().max < axis.size()) return position;
  return builder_.define_clamped("i", axis.size(), position);
}

Guard TeamAttention::within(const IndexExpr& position, Index size) {
  Guard guard;
  guard.require_within(position, 0, size);
  return guard;
}

std::vector<int> TeamAttention::combined(Op combiner, const std::vector<int>& values,
                                         Index members) {
  Partials partials;
  for (const int value : values) partials.push_back({combiner, value});
  combine_team(builder_, partials, {thread_, thread_ % members, members, 1, team_.group_size},
               builder_.device());
  std::vector<int> results;
  for (const Partial& partial : partials)
    results.push_back(builder_.constant(builder_.expr(partial.value)));
  return results;
}

int TeamAttention::is_masked_whole(const IndexExpr& tile) {
  std::vector<int> masked;
  for (Index key = 0; key < team_.keys; ++key) {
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

IndexExpr TeamAttention::open_key_tiles() {
  ir::Expr turns = ir::integer(share_);
  if (attention_.is_masked >= 0 && share_ > 1) {
    const int live = count_live_tiles(builder_, share_, [&](const IndexExpr& tile) {
      return is_masked_whole(split_ * share_ + tile);
    });
    turns = builder_.expr(combined(Op::maximum, {live}, team_.group_size)[0]);
  }
  const IndexExpr turn =
      builder_.open_loop("turn", ir::integer(0), turns, {.extent = share_, .driver_unrolls = 1});
  first_key_ = (split_ * share_ + turn) * tile_.keys;
  return turn;
}

// A key past the end is masked. With `open_masks` there is none, and those selects are decided.
TeamAttention::Scores TeamAttention::score_keys(const std::map<int, int>* open_masks) {
  Scores scored(team_.rows);
  for (Index key = 0; key < team_.keys; ++key) {
    const IndexExpr position = first_key_ + key_of(key);
    const IndexExpr source = open_masks ? position : clamped(position, attention_.keys);
    for (Index row = 0; row < team_.rows; ++row) {
      const int dot = builder_.named(builder_.element(dots_, slot(row, key, team_.keys)));
      OnlineSoftmax::Scored one = softmax_.scored(
          dot, attention_.point({.batch = batch_, .query = rows_[row], .key = source}), {},
          open_masks ? *open_masks : std::map<int, int>());
      if (!open_masks) {
        one.score = builder_.body.select(within(position, attention_.keys.size()), one.score,
                                         softmax_.lowest());
      }
      scored[row].push_back(one);
    }
  }
  return scored;
}

// Most tiles lie neither at the end of the keys nor at the edge of a mask, and need no tests.
TeamAttention::Scores TeamAttention::score_tile() {
  const PositionMasks masks = position_masks(attention_);
  const IndexExpr last_key = first_key_ + (tile_.keys - 1);
  Guard is_clear = within(last_key, attention_.keys.size());
  for (const IndexExpr& query : rows_) {
    for (const IndexExpr& key : {first_key_, last_key}) {
      const Indices point = attention_.point({.batch = batch_, .query = query, .key = key});
      is_clear.require(
          masks.all_are_open.rewrite([&](const Atom& loop) { return point[loop.id]; }));
    }
  }
  if (!tile_.tensor_type || is_clear.always() || is_clear.never() ||
      attention_.keys.loops.size() > 1 || attention_.total_gate >= 0 || attention_.mix_gate >= 0)
    return score_keys(nullptr);

  const ir::Expr is_plain = builder_.let("clear", ir::holds(is_clear));
  for (const bool has_tests : {false, true}) {
    builder_.open(has_tests ? ir::arithmetic(Op::bit_not, is_plain) : is_plain);
    const Scores scored = score_keys(has_tests ? nullptr : &masks.choices);
    for (Index row = 0; row < team_.rows; ++row) {
      for (Index key = 0; key < team_.keys; ++key)
        builder_.store(dots_, slot(row, key, team_.keys), builder_.expr(scored[row][key].score));
    }
    builder_.close();
  }
  Scores scored(team_.rows);
  for (Index row = 0; row < team_.rows; ++row) {
    for (Index key = 0; key < team_.keys; ++key)
      scored[row].push_back(
          {builder_.named(builder_.element(dots_, slot(row, key, team_.keys))), -1, -1});
  }
  return scored;
}

// Beside tensor cores, each instruction for a score counts.
int TeamAttention::raised(int peak, int score) {
  if (!tile_.tensor_type) return softmax_.raised(peak, score);
  return builder_.constant(
      ir::call(ir::Intrinsic::larger, {type_}, {builder_.expr(peak), builder_.expr(score)}));
}

int TeamAttention::weight(int score, int base) {
  if (!tile_.tensor_type) return softmax_.weight(score, base);
  const int exponent = softmax_.exponent(score, base, std::numbers::log2e);
  return builder_.constant(ir::call(ir::Intrinsic::quick_exp2, {type_}, {builder_.expr(exponent)}));
}

// A team shares its peaks. Each member keeps its own part of the totals until the end.
void TeamAttention::weigh_keys(const std::function<void(Index, Index, int)>& take) {
  const Scores scored = score_tile();
  std::vector<int> peaks = peaks_;
  for (Index row = 0; row < team_.rows; ++row) {
    for (const auto& key : scored[row]) peaks[row] = raised(peaks[row], key.score);
  }
  peaks = combined(Op::maximum, peaks, team_.members);
  for (Index row = 0; row < team_.rows; ++row) {
    const int base = softmax_.base(peaks[row]), factor = weight(peaks_[row], base);
    int total = softmax_.op(Op::multiply, totals_[row], factor);
    for (Index key = 0; key < team_.keys; ++key) {
      const auto [score, total_gate, mix_gate] = scored[row][key];
      const int one = weight(score, base);
      total = softmax_.op(Op::add, total, softmax_.gated(one, total_gate));
      take(row, key, softmax_.gated(one, mix_gate));
    }
    for (Index column = 0; column < team_.columns; ++column) {
      const Index at = slot(row, column, team_.columns);
      builder_.store(
          mixes_, at,
          ir::apply(Op::multiply, {type_}, {builder_.element(mixes_, at), builder_.expr(factor)}));
    }
    builder_.update(totals_[row], total);
    builder_.update(peaks_[row], peaks[row]);
  }
}

void TeamAttention::store_results() {
  const std::vector<int> totals = combined(Op::add, totals_, team_.members);
  const Index size = attention_.columns.size();
  for (Index row = 0; row < team_.rows; ++row) {
    int peak = builder_.constant(builder_.expr(peaks_[row]));
    if (attention_.unit != 1)
      peak = softmax_.op(Op::multiply, peak, softmax_.number(attention_.unit));
    std::vector<Store> stores;
    for (Index column = 0; column < team_.columns; ++column) {
      Guard exists = within(query_tile_ * tile_.queries + query_of(row), attention_.queries.size());
      // Stores under one guard can be joined.
      const Index tested = size % team_.strip == 0 ? column - column % team_.strip : column;
      exists.require_within(column_of(tested), 0, size);
      const int mix = builder_.named(builder_.element(mixes_, slot(row, column, team_.columns)));
      const Indices point =
          attention_.point({.batch = batch_, .query = rows_[row], .column = column_of(column)});
      std::ranges::move(softmax_.stores({peak, totals[row], mix}, point, exists, tile_, split_),
                        std::back_inserter(stores));
    }
    builder_.write(stores);
  }
}

// There is one tile of queries. The sums are joined in the same order whichever group is last.
void TeamAttention::join_if_last() {
  const auto zeros =
      std::make_shared<std::vector<std::byte>>(attention_.batch.size() * size_of(u32));
  builder_.table(tile_.arrivals, zeros);
  for (const int array : tile_.partials)
    builder_.kernel.arrays[builder_.pointer(array)].may_alias = true;
  const ir::Expr count = ir::address(builder_.pointer(tile_.arrivals, true), batch_);
  const int is_last = builder_.array({"is_last", ir::Space::local, {i32}, 1});
  builder_.barrier({.fences_global = true});
  builder_.store(is_last, 0,
                 ir::call(ir::Intrinsic::arrives_last, {i32}, {count, ir::integer(tile_.splits)}),
                 within(thread_, 1));
  builder_.barrier({.fences_global = true});

  builder_.open(ir::arithmetic(Op::less, ir::integer(0), builder_.element(is_last, 0)));
  const Index columns = attention_.columns.size(), results = attention_.queries.size() * columns;
  const IndexExpr wanted =
      builder_.open_loop("turn", ceil_div(results, team_.group_size)) * team_.group_size + thread_;
  builder_.open(ir::condition(within(wanted, results)));
  const IndexExpr result = builder_.define("result", results, ir::index(wanted));
  build_row(
      joining_nest(attention_, tile_), context_,
      attention_.point({.batch = batch_, .query = result / columns, .column = result % columns}),
      builder_);
}

}  // namespace tilewright::detail
