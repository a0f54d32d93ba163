// Running totals. Their steps may be grouped at will, so many work-items share a line.
#include <algorithm>

#include "codegen/emit/combine.hpp"
#include "codegen/lines/scan.hpp"

namespace tilewright::detail {
namespace {

constexpr Index word_bits = 32;

// Adding -0 keeps the sign of a zero.
int neutral(Body& body, Op combiner, DType type) {
  return body.literal(type,
                      combiner == Op::add ? Scalar{.real = -0.0} : identity_of(combiner, type));
}

// A group takes a tile of `rows` lines at a time. Along a line lie `blocks` blocks, each of `runs`
// runs, in which `span` work-items of one warp take `width` steps each.
struct TotalsTile {
  Index rows = 1, blocks = 1, runs = 1, span = 1, width = 1;

  [[nodiscard]] Index team() const { return blocks * span; }
  [[nodiscard]] Index steps() const { return blocks * runs * span * width; }
};

// For groups of about `size` work-items, which load so many bytes each.
TotalsTile tile_for(const ScanLines& lines, const DeviceTraits& device, Index size,
                    Index bytes_each) {
  const Index bytes = size_of(lines.state_types[0]),
              each = std::min(bytes_each / bytes, ceil_power(lines.length));
  size = group_size_on(device, size);
  if (lines.stores_across || !device.has_ptx()) {
    // A tile is wide, since a sector that two groups share costs a read from memory.
    const Index rows =
        std::min({ceil_power(lines.inner), lines.stores_across ? Index{256} : 8, size});
    const Index blocks =
        std::min({ceil_power(ceil_div(lines.length, each)), size / rows, Index{32}});
    return {std::max(rows, group_size_on(device, 256) / blocks), blocks, 1, 1, each};
  }
  const Index width = lines.length % (widest_access / bytes) == 0 ? widest_access / bytes : 1;
  const Index span = std::min(ptx_warp, ceil_power(ceil_div(lines.length, width)));
  const Index runs = std::min(ceil_div(each, width), ceil_div(lines.length, span * width));
  const Index blocks =
      std::min(size / span, ceil_power(ceil_div(lines.length, runs * span * width)));
  return {size / (blocks * span), blocks, runs, span, width};
}

TotalsTile usual_tile(const ScanLines& lines, const DeviceTraits& device) {
  return tile_for(lines, device, lines.stores_across ? 1024 : 256, 64);
}

// Nothing where groups that take whole lines do as well. Looking back needs groups to start in
// order, which NVIDIA's do and OpenCL does not promise.
std::optional<TotalsTile> look_back_tile(const ScanLines& lines, const DeviceTraits& device) {
  if (!device.has_ptx()) return std::nullopt;
  const TotalsTile tile = tile_for(lines, device,
                                   !lines.stores_across   ? 128
                                   : lines.count() < 4096 ? 1024
                                                          : 512,
                                   128);
  // Windows follow each other, so each must take longer to load than a post takes to arrive.
  const Index window_bytes =
      lines.count() * tile.team() * tile.steps() * size_of(lines.state_types[0]);
  const bool gains = lines.stores_across ? tile.team() > 1 && window_bytes >= 1 << 20
                                         : lines.count() < 32 * device.compute_units &&
                                               lines.length > 8 * tile.steps();
  return gains && lines.length > tile.steps() ? std::optional(tile) : std::nullopt;
}

class TotalsKernel {
 public:
  // With a `board`, each group takes one tile, and otherwise all tiles of its lines.
  TotalsKernel(const ScanLines& lines, const Context& context, TotalsTile tile, int board = -1)
      : lines_(lines),
        type_(lines.state_types[0]),
        tile_(tile),
        tiles_(ceil_div(lines.length, tile.steps())),
        board_(board),
        bands_(ceil_div(lines.count(), tile.rows)),
        kernel_(context, lines, board < 0 ? bands_ : bands_ * tiles_, tile.rows * tile.team()),
        row_(lines.stores_across ? kernel_.member % tile.rows : kernel_.member / tile.team()),
        member_(lines.stores_across ? kernel_.member / tile.rows : kernel_.member % tile.team()),
        line_(line_of(kernel_.number)) {}

  Launch build() {
    int carry = lines_.initial(kernel_, lines_.at(line_, 0))[0];
    const bool loops = board_ < 0 && tiles_ > 1;
    if (loops) carry = kernel_.accumulator(carry, false);
    const IndexExpr tile = loops ? kernel_.open_loop("tile", tiles_) : tile_of(kernel_.number);

    const std::vector<LinePoint> points = points_of(line_, tile);
    Values totals;
    for (const LinePoint& point : points) totals.push_back(lines_.load(kernel_, point)[0]);
    kernel_.emit(totals);
    if (board_ >= 0 && !lines_.stores_across) prefetch_for_a_later_group();
    // Terms past the end of a line spoil only totals that are not stored.
    const auto [before, total] = across_blocks(within_block(totals));
    const int start = combined(board_ < 0 ? carry : look_back(tile, carry, total), before);
    std::vector<Store> stores;
    for (std::size_t at = 0; at < points.size(); ++at)
      std::ranges::move(lines_.store(kernel_, points[at], {combined(start, totals[at])}),
                        std::back_inserter(stores));
    kernel_.write(stores);
    if (loops) {
      kernel_.update(carry, combined(carry, total));
      if (tile_.blocks > 1) kernel_.sync();
    }
    return kernel_.finish();
  }

 private:
  // Groups follow each other as their tiles lie in memory.
  [[nodiscard]] IndexExpr line_of(const IndexExpr& group) const {
    return (board_ < 0 || lines_.stores_across ? group % bands_ : group / tiles_) * tile_.rows +
           row_;
  }
  [[nodiscard]] IndexExpr tile_of(const IndexExpr& group) const {
    return lines_.stores_across ? group / bands_ : group % tiles_;
  }

  [[nodiscard]] std::vector<LinePoint> points_of(const IndexExpr& line,
                                                 const IndexExpr& tile) const {
    const IndexExpr block = tile * tile_.blocks + member_ / tile_.span;
    std::vector<LinePoint> points;
    for (Index run = 0; run < tile_.runs; ++run) {
      const IndexExpr first =
          ((block * tile_.runs + run) * tile_.span + member_ % tile_.span) * tile_.width;
      for (Index step = 0; step < tile_.width; ++step)
        points.push_back(lines_.at(line, first + step));
    }
    return points;
  }

  // Memory then stays busy while groups wait for each other.
  void prefetch_for_a_later_group() {
    constexpr Index lead_bytes = 6 << 20;  // well within the cache
    const IndexExpr later =
        kernel_.number + lead_bytes / (tile_.rows * tile_.steps() * size_of(type_));
    const std::vector<LinePoint> points = points_of(line_of(later), tile_of(later));
    for (std::size_t at = 0; at < points.size(); at += tile_.width) {
      const Values terms = lines_.load(kernel_, points[at]);
      for (const int needed : needed_values(kernel_.body.values(), terms)) {
        const Value value = kernel_.body[needed];
        if (value.op == Op::load && !has_data(value.access))
          kernel_.prefetch(value.access, ir::Intrinsic::ptx_prefetch);
      }
    }
  }

  // -1 stands for no term.
  int combined(int a, int b) {
    return a < 0 ? b : b < 0 ? a : kernel_.body.op(lines_.combiner, type_, a, b);
  }
  int only_where(const Guard& guard, int term) {
    return kernel_.body.select(guard, term, neutral(kernel_.body, lines_.combiner, type_));
  }

  // Turns the terms into running totals from the start of the block, and gives the block's total.
  int within_block(Values& terms) {
    int so_far = -1;
    for (auto run = terms.begin(); run != terms.end(); run += tile_.width) {
      for (Index step = 1; step < tile_.width; ++step)
        run[step] = combined(run[step - 1], run[step]);
      int total = run[tile_.width - 1], before = -1;
      for (Index distance = 1; distance < tile_.span; distance *= 2) {
        const int other = shuffled(kernel_, total, distance);
        before =
            combined(only_where(below(IndexExpr(1) - member_ / distance % 2, 1), other), before);
        total = combined(total, other);
      }
      before = combined(so_far, before);
      for (Index step = 0; step < tile_.width; ++step) run[step] = combined(before, run[step]);
      so_far = combined(so_far, total);
    }
    return so_far;
  }

  // The totals of the blocks before this one, and of all.
  std::pair<int, int> across_blocks(int own) {
    if (tile_.blocks == 1) return {-1, own};
    const int shared = kernel_.local("totals", {type_}, tile_.blocks * tile_.rows);
    const IndexExpr block = member_ / tile_.span;
    kernel_.store(shared, block * tile_.rows + row_, kernel_.expr(own),
                  below(member_ % tile_.span, 1));
    kernel_.sync();
    int before = neutral(kernel_.body, lines_.combiner, type_), total = -1;
    for (Index other = 0; other < tile_.blocks; ++other) {
      total = combined(total, kernel_.constant(kernel_.element(shared, row_ + other * tile_.rows)));
      before = kernel_.body.select(below(block - (other + 1), tile_.blocks), total, before);
    }
    return {before, total};
  }

  // The total of all earlier tiles. Tiles come in windows of one for each work-item on a line. Each
  // posts its own total on the board, except a window's last, which posts the running one. So a
  // tile needs only its window and the post before that, and no timing changes the order of the
  // terms.
  int look_back(const IndexExpr& tile, int initial, int total) {
    const Index window = tile_.team();
    const IndexExpr place = tile % window, earlier = tile - place - 1 + member_;
    post(tile, total, below(place, window - 1));
    const int term = kernel_.accumulator(only_where(below(earlier + 1, 1), initial), false);
    kernel_.open(ir::holds(below(earlier, tiles_, below(place - member_, window))));
    kernel_.update(term, await(earlier));
    kernel_.close();
    Partials partial{{lines_.combiner, term}};
    combine_team(
        kernel_, partial,
        {kernel_.member, member_, window, lines_.stores_across ? tile_.rows : 1, kernel_.size},
        kernel_.device());
    post(tile, combined(partial[0].value, total), below(place - (window - 1), 1));
    return partial[0].value;
  }

  [[nodiscard]] Index words() const { return size_of(type_) * 8 / word_bits; }
  [[nodiscard]] DType bits_type() const { return words() > 1 ? i64 : u32; }
  ir::Expr word(const IndexExpr& tile, Index part) {
    const IndexExpr entry =
        lines_.stores_across ? tile * (bands_ * tile_.rows) + line_ : line_ * tiles_ + tile;
    return ir::address(kernel_.pointer(board_, true), entry * words() + part);
  }

  void post(const IndexExpr& tile, int value, const Guard& guard) {
    const ir::Expr bits = ir::apply(Op::bitcast, {bits_type()}, {kernel_.expr(value)});
    for (Index part = 0; part < words(); ++part) {
      const ir::Expr shifted =
          ir::apply(Op::shift_right, bits->type, {bits, ir::integer(part * word_bits)});
      kernel_.perform(ir::Intrinsic::post, {word(tile, part), ir::cast(u32, shifted)},
                      ir::holds(below(member_, 1, guard)));
    }
  }

  int await(const IndexExpr& tile) {
    const auto part = [&](Index at) {
      return ir::cast(bits_type(), ir::call(ir::Intrinsic::await_post, {u32}, {word(tile, at)}));
    };
    ir::Expr bits = part(0);
    if (words() > 1) {
      const ir::Expr high =
          ir::apply(Op::shift_left, {i64}, {part(1), ir::number(i64, {word_bits})});
      bits = ir::apply(Op::bit_or, {i64}, {bits, high});
    }
    return kernel_.constant(ir::apply(Op::bitcast, {type_}, {bits}));
  }

  const ScanLines& lines_;
  DType type_;
  TotalsTile tile_;
  Index tiles_;  // of a line
  int board_;
  Index bands_;  // of lines, one to a tile
  GroupKernel kernel_;
  IndexExpr row_, member_, line_;
};

// One pass over memory.
void with_look_back(const ScanLines& lines, const TotalsTile& tile, Context& context,
                    Launches& launches) {
  const Index words = ceil_div(lines.count(), tile.rows) * tile.rows *
                      ceil_div(lines.length, tile.steps()) * size_of(lines.state_types[0]) * 8 /
                      word_bits;
  const int board = context.add_scratch(i64, words);
  const Index size = group_size_on(context.device, 256);
  GroupKernel clearing(context, {}, ceil_div(words, size), size);
  const IndexExpr word = clearing.number * size + clearing.member;
  clearing.store(clearing.pointer(board, true), word, ir::zero({i64}), below(word, words));
  launches.push_back(clearing.finish());
  launches.push_back(TotalsKernel(lines, context, tile, board).build());
}

Launch line_by_line(const ScanLines& lines, const Context& context) {
  if (context.device.kind != DeviceKind::gpu) return schedule_scan(lines, context);
  return TotalsKernel(lines, context, usual_tile(lines, context.device)).build();
}

// Two passes over memory: the totals of segments, their running totals, and then each segment.
void in_segments(const ScanLines& lines, Index wanted, Context& context, Launches& launches) {
  const DType type = lines.state_types[0];
  const Index length = even_piece(lines.length, lines.length / wanted, 32),
              segments = ceil_div(lines.length, length);
  const Lines sums = lines_in_arrays(
      lines.count(), segments, {context.add_scratch(type, lines.count() * segments)}, context);
  const auto whole = [&](LinePoint point) {
    point.step = point.outer % segments * length + point.step;
    point.outer = point.outer / segments;
    point.exists = below(point.step, lines.length, point.exists);
    return point;
  };
  const auto sum_at = [&](const LinePoint& point, Index offset) {
    LinePoint sum = sums.at(point.outer / segments * lines.inner + point.inner,
                            point.outer % segments + offset);
    sum.exists.require(point.exists);
    sum.inner_exists = point.inner_exists;
    return sum;
  };

  ScanLines cut = running_totals(lines, lines.combiner, type);
  cut.outer *= segments;
  cut.length = length;
  cut.allows_lanes = lines.allows_lanes;
  cut.load = [&](KernelBuilder& kernel, const LinePoint& point) {
    return lines.load(kernel, whole(point));
  };
  cut.store = [&](KernelBuilder& kernel, const LinePoint& point, const Values& total) {
    LinePoint sum = sum_at(point, 0);
    sum.exists.require(point.step - (length - 1));
    return sums.store(kernel, sum, total);
  };
  launches.push_back(line_by_line(cut, context));
  schedule_totals(running_totals(sums, lines.combiner, type), context, launches);

  cut.initial = [&](KernelBuilder& kernel, const LinePoint& point) {
    const LinePoint before = sum_at(point, -1);
    const int first = lines.initial(kernel, whole(point))[0];
    const int later = kernel.body.op(lines.combiner, type, first, sums.load(kernel, before)[0]);
    return Values{kernel.body.select(before.exists, later, first)};
  };
  cut.store = [&](KernelBuilder& kernel, const LinePoint& point, const Values& total) {
    return lines.store(kernel, whole(point), total);
  };
  launches.push_back(line_by_line(cut, context));
}

}  // namespace

ScanLines running_totals(Lines lines, Op combiner, DType type) {
  ScanLines totals{std::move(lines), {type}, {type}};
  totals.combiner = combiner;
  totals.initial = [=](KernelBuilder& kernel, const LinePoint&) {
    return Values{neutral(kernel.body, combiner, type)};
  };
  totals.step = [=](KernelBuilder& kernel, const LinePoint&, const Values& total,
                    const Values& term) {
    return Values{kernel.body.op(combiner, type, total[0], term[0])};
  };
  return totals;
}

void schedule_totals(const ScanLines& lines, Context& context, Launches& launches) {
  const DeviceTraits& device = context.device;
  Index segments = std::min(device.compute_units / lines.count() * 4, lines.length / 16384);
  if (device.kind == DeviceKind::gpu) {
    if (const std::optional<TotalsTile> tile = look_back_tile(lines, device))
      return with_look_back(lines, *tile, context, launches);
    const TotalsTile tile = usual_tile(lines, device);
    const Index groups = ceil_div(lines.count(), tile.rows);
    const Index busy = groups * 2 < device.compute_units ? 8 * device.compute_units / groups : 1;
    segments = std::min(busy, lines.length / (4 * tile.steps()));
  }
  if (segments >= 4) return in_segments(lines, segments, context, launches);
  launches.push_back(line_by_line(lines, context));
}

}  // namespace tilewright::detail
