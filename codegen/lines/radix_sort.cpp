// For each digit, one kernel counts it in each tile of a line. The running totals of those counts,
// in order of digit and then of tile, tell a second kernel where each tile's keys go.
#include "codegen/lines/radix_sort.hpp"

#include <algorithm>
#include <bit>

#include "codegen/lines/scan.hpp"

namespace tilewright::detail {
namespace {

using ir::Expr;

constexpr int digit_bits = 8;
constexpr Index radix_size = 1 << digit_bits;

Expr plus(const Expr& a, const Expr& b) { return ir::arithmetic(Op::add, a, b); }

// Whether a group with a work-item for each digit shares a tile. Otherwise one work-item walks it.
bool shares_tiles(const DeviceTraits& device) {
  constexpr Index needed_bytes = 48 << 10;
  return group_size_on(device, radix_size) == radix_size && device.local_bytes >= needed_bytes;
}

class DigitPass {
 public:
  DigitPass(const SortLines& sort, const Lines& from, const Lines& to, int shift, Index tile,
            int ends, const Context& context)
      : sort_(sort),
        from_(from),
        to_(to),
        shift_(shift),
        tile_(tile),
        tiles_(ceil_div(sort.length, tile)),
        ends_(ends),
        kernel_(context, to, sort.count() * tiles_, shares_tiles(context.device) ? radix_size : 1),
        line_(kernel_.number / tiles_),
        first_(kernel_.number % tiles_ * tile) {}

  Launch count() {
    const int counts = kernel_.local("counts", {i32}, radix_size);
    kernel_.share(radix_size, [&](const IndexExpr& digit, const Guard&) {
      kernel_.store(counts, digit, ir::zero({i32}));
    });
    kernel_.sync();
    kernel_.share(
        tile_,
        [&](const IndexExpr& piece, const Guard&) {
          return Values{from_.load(kernel_, source(piece))[0]};
        },
        [&](const IndexExpr& piece, const Guard&, const Values& key) {
          const IndexExpr digit = digit_of(kernel_.expr(key[0]));
          const Guard exists = source(piece).exists;
          if (kernel_.size == 1)
            return kernel_.store(counts, digit,
                                 plus(kernel_.element(counts, digit), ir::integer(1)), exists);
          kernel_.perform(ir::Intrinsic::atomic_add, {ir::address(counts, digit), ir::integer(1)},
                          ir::condition(exists));
        });
    kernel_.sync();
    kernel_.share(radix_size, [&](const IndexExpr& digit, const Guard&) {
      kernel_.store(kernel_.pointer(ends_, true), line_ * (radix_size * tiles_) + entry(digit),
                    kernel_.element(counts, digit));
    });
    return kernel_.finish();
  }

  Launch move() {
    kernel_.size == 1 ? move_in_turn() : move_together();
    return kernel_.finish();
  }

 private:
  [[nodiscard]] DType position_type() const { return ir::index_type(sort_.length); }
  [[nodiscard]] LinePoint source(const IndexExpr& piece) const {
    return from_.at(line_, first_ + piece);
  }
  [[nodiscard]] IndexExpr entry(const IndexExpr& digit) const {
    return digit * tiles_ + kernel_.number % tiles_;
  }

  // Where this tile's first key with the digit goes.
  Expr start_of(const IndexExpr& digit) {
    const IndexExpr before = entry(digit) - 1;
    return ir::load({position_type()},
                    ir::address(kernel_.pointer(ends_), line_ * (radix_size * tiles_) + before),
                    ir::condition(below(before, radix_size * tiles_)));
  }

  // A key that does not exist comes last in its tile.
  IndexExpr digit_of(const Expr& key, const Guard& exists = {}) {
    const Expr rank = sort_.rank_of(kernel_, key);
    Expr digit = ir::cast(i32, ir::apply(Op::shift_right, rank->type, {rank, ir::integer(shift_)}));
    digit = ir::apply(Op::bit_and, {i32}, {digit, ir::integer(radix_size - 1)});
    if (shift_ + digit_bits == 8 * size_of(rank->type.element))  // the sign
      digit = ir::apply(Op::bit_xor, {i32}, {digit, ir::integer(radix_size / 2)});
    return kernel_.define("digit", radix_size,
                          exists.always()
                              ? digit
                              : ir::select(ir::holds(exists), digit, ir::integer(radix_size - 1)));
  }

  void move_in_turn() {
    const int next = kernel_.local("next", {position_type()}, radix_size);
    kernel_.share(radix_size, [&](const IndexExpr& digit, const Guard&) {
      kernel_.store(next, digit, start_of(digit));
    });
    kernel_.share(tile_, [&](const IndexExpr& piece, const Guard&) {
      kernel_.open(ir::condition(source(piece).exists));
      const Values element = from_.load(kernel_, source(piece));
      const IndexExpr digit = digit_of(kernel_.expr(element[0]));
      const IndexExpr place = kernel_.define("place", sort_.length, kernel_.element(next, digit));
      kernel_.store(next, digit, ir::index(place + 1));
      kernel_.write(to_.store(kernel_, to_.at(line_, place), element));
      kernel_.close();
    });
  }

  // The tile is sorted in local memory first, so that neighbours store neighbours.
  void move_together() {
    const Index warps = radix_size / ptx_warp, each = tile_ / radix_size;
    const IndexExpr warp = kernel_.member / ptx_warp, own_digit = kernel_.member;
    const int counts = kernel_.local("counts", {i32}, warps * radix_size);
    kernel_.share(warps * radix_size, [&](const IndexExpr& at, const Guard&) {
      kernel_.store(counts, at, ir::integer(0));
    });
    const auto piece = [&](Index round) {
      return (warp * each + round) * ptx_warp + kernel_.member % ptx_warp;
    };
    std::vector<Values> elements;
    Values keys;
    for (Index round = 0; round < each; ++round)
      keys.push_back(elements.emplace_back(from_.load(kernel_, source(piece(round))))[0]);
    kernel_.emit(keys);
    const Expr start = kernel_.let("start", start_of(own_digit));
    kernel_.sync();

    std::vector<std::pair<IndexExpr, Expr>>
        ranks;  // a count, and the keys that it had before this one
    for (Index round = 0; round < each; ++round) {
      const IndexExpr digit = digit_of(kernel_.expr(keys[round]), source(piece(round)).exists);
      ranks.emplace_back(warp * radix_size + digit,
                         count_in_warp(counts, warp * radix_size + digit, digit));
    }
    kernel_.sync();

    std::vector<Expr> before{ir::integer(0)};
    for (Index other = 0; other < warps; ++other)
      before.push_back(kernel_.let(
          "before", plus(before.back(), kernel_.element(counts, own_digit + other * radix_size))));
    const Expr lower = total_of_earlier_members(before.back());
    for (Index other = 0; other < warps; ++other)
      kernel_.store(counts, own_digit + other * radix_size, plus(lower, before[other]));
    const int offsets = kernel_.local("offsets", {position_type()}, radix_size);
    kernel_.store(offsets, own_digit, ir::arithmetic(Op::subtract, start, lower));
    kernel_.sync();

    std::vector<int> sorted{kernel_.local("keys", {sort_.type}, tile_)};
    if (sort_.needs_positions)
      sorted.push_back(kernel_.local("positions", {position_type()}, tile_));
    for (Index round = 0; round < each; ++round) {
      const auto& [count, rank] = ranks[round];
      const IndexExpr slot =
          kernel_.define("slot", tile_, plus(kernel_.element(counts, count), rank));
      for (std::size_t part = 0; part < sorted.size(); ++part)
        kernel_.store(sorted[part], slot, kernel_.expr(elements[round][part]));
    }
    kernel_.sync();

    kernel_.share(tile_, [&](const IndexExpr& slot, const Guard&) {
      kernel_.open(ir::condition(source(slot).exists));
      Values element;
      for (const int array : sorted)
        element.push_back(kernel_.constant(kernel_.element(array, slot)));
      const Expr offset = kernel_.element(offsets, digit_of(kernel_.expr(element[0])));
      const IndexExpr place = kernel_.define("place", sort_.length, plus(offset, ir::index(slot)));
      kernel_.write(to_.store(kernel_, to_.at(line_, place), element));
      kernel_.close();
    });
  }

  // Adds a warp's keys to their counts. Gives how many with this one's digit came before it.
  Expr count_in_warp(int counts, const IndexExpr& count, const IndexExpr& digit) {
    const Expr peers = kernel_.let("peers", same_in_warp(digit));
    const Expr lane = ir::index(kernel_.member % ptx_warp), one = ir::number(u32, {1});
    const Expr lower =
        ir::apply(Op::subtract, {u32}, {ir::apply(Op::shift_left, {u32}, {one, lane}), one});
    const Expr earlier =
        ir::call(ir::Intrinsic::count_bits, {i32}, {ir::apply(Op::bit_and, {u32}, {peers, lower})});
    const Expr rank = kernel_.let("rank", plus(kernel_.element(counts, count), earlier));
    sync_warp();
    const Expr is_last =
        ir::apply(Op::equal, {boolean}, {ir::apply(Op::shift_right, {u32}, {peers, lane}), one});
    kernel_.add({ir::Store{}, {ir::address(counts, count), plus(rank, ir::integer(1))}, is_last});
    sync_warp();
    return rank;
  }

  void sync_warp() {
    kernel_.device().has_ptx() ? kernel_.perform(ir::Intrinsic::sync_warp) : kernel_.sync();
  }

  // A bit for each work-item of the warp that has this digit.
  Expr same_in_warp(const IndexExpr& digit) {
    if (kernel_.device().has_ptx())
      return ir::call(ir::Intrinsic::match_byte, {u32}, {ir::index(digit)});
    const int shown = kernel_.local("shown", {i32}, radix_size);
    kernel_.store(shown, kernel_.member, ir::index(digit));
    kernel_.sync();
    const Expr peers = kernel_.variable("found", ir::zero({u32}));
    const IndexExpr lane = kernel_.open_loop("other", ptx_warp);
    const Expr is_same = ir::arithmetic(
        Op::equal, kernel_.element(shown, kernel_.member / ptx_warp * ptx_warp + lane),
        ir::index(digit));
    kernel_.assign(peers, ir::apply(Op::bit_or, {u32},
                                    {peers, ir::apply(Op::shift_left, {u32},
                                                      {ir::cast(u32, is_same), ir::index(lane)})}));
    kernel_.close();
    return peers;
  }

  // In two rounds: over the members of a team, and over the teams.
  Expr total_of_earlier_members(const Expr& own) {
    constexpr Index team = 16;
    const int terms = kernel_.local("terms", {i32}, radix_size),
              teams = kernel_.local("teams", {i32}, radix_size / team);
    const auto total_before = [&](int array, const IndexExpr& first, const IndexExpr& count) {
      Expr total = ir::integer(0);
      for (Index at = 0; at + 1 < team; ++at)
        total = plus(total, ir::load({i32}, ir::address(array, first + at),
                                     ir::holds(below(count - (at + 1), team))));
      return kernel_.let("total", total);
    };
    const IndexExpr member = kernel_.member % team, own_team = kernel_.member / team;
    kernel_.store(terms, kernel_.member, own);
    kernel_.sync();
    const Expr in_team = total_before(terms, own_team * team, member);
    kernel_.store(teams, own_team, plus(in_team, own), below(member - (team - 1), 1));
    kernel_.sync();
    return kernel_.let("lower", plus(in_team, total_before(teams, 0, own_team)));
  }

  const SortLines& sort_;
  const Lines &from_, &to_;
  int shift_;
  Index tile_, tiles_;
  int ends_;  // [line][digit][tile]: counts, and then their running totals
  GroupKernel kernel_;
  IndexExpr line_, first_;
};

}  // namespace

void radix_sort(const SortLines& sort, Context& context, Launches& launches) {
  const DeviceTraits& device = context.device;
  const DType position = ir::index_type(sort.length);
  const Index bytes = size_of(sort.rank_type()) + (sort.needs_positions ? size_of(position) : 0);
  const Index tile = shares_tiles(device)
                         ? (bytes > 8 ? 8 : 16) * radix_size
                         : even_piece(sort.length, std::clamp<Index>(sort.count() * sort.length /
                                                                         (4 * device.compute_units),
                                                                     4096, 1 << 20));
  const Index entries = radix_size * ceil_div(sort.length, tile);
  const int ends = context.add_scratch(position, sort.count() * entries);

  // Between the first pass and the last, a position is as narrow as it can be.
  Lines given = sort;
  given.load = [&](KernelBuilder& kernel, const LinePoint& point) {
    return Values{sort.load(kernel, point)[0],
                  kernel.named(ir::cast(position, ir::index(point.step)))};
  };
  given.store = [&](KernelBuilder& kernel, const LinePoint& point, Values element) {
    if (sort.needs_positions) element[1] = kernel.body.op(Op::cast, i64, element[1]);
    return sort.store(kernel, point, element);
  };
  const Index bits =
      sort.bound > 0
          ? static_cast<Index>(std::bit_width(static_cast<std::uint64_t>(sort.bound) - 1))
          : 8 * size_of(sort.rank_type());
  const Index passes = std::max<Index>(ceil_div(bits, digit_bits), 1);
  std::vector<Lines> spare;
  while (std::ssize(spare) < std::min<Index>(passes - 1, 2)) {
    std::vector<int> arrays{context.add_scratch(sort.type, sort.count() * sort.length)};
    if (sort.needs_positions)
      arrays.push_back(context.add_scratch(position, sort.count() * sort.length));
    spare.push_back(lines_in_arrays(sort.count(), sort.length, arrays, context));
  }
  for (int pass = 0; pass < passes; ++pass) {
    const Lines &from = pass == 0 ? given : spare[(pass - 1) % 2],
                &to = pass + 1 == passes ? given : spare[pass % 2];
    launches.push_back(DigitPass(sort, from, to, pass * digit_bits, tile, ends, context).count());
    schedule_totals(
        running_totals(lines_in_arrays(sort.count(), entries, {ends}, context), Op::add, position),
        context, launches);
    launches.push_back(DigitPass(sort, from, to, pass * digit_bits, tile, ends, context).move());
  }
}

}  // namespace tilewright::detail
