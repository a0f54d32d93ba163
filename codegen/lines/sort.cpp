// Short lines are sorted in local memory by a bitonic network, and long ones by their digits.
#include "codegen/lines/sort.hpp"

#include <algorithm>
#include <bit>
#include <limits>

#include "codegen/lines/radix_sort.hpp"

namespace tilewright::detail {
namespace {

using ir::Expr;

Expr on_bits(Op op, const Expr& a, const Expr& b) { return ir::apply(op, a->type, {a, b}); }
Expr compare(Op op, const Expr& a, const Expr& b) { return ir::apply(op, {boolean}, {a, b}); }

Index bytes_in_network(const SortLines& lines) {
  return 2 * size_of(lines.rank_type()) + size_of(i32);
}

class BitonicSort {
 public:
  BitonicSort(const SortLines& lines, const Context& context)
      : lines_(lines),
        padded_(ceil_power(lines.length)),
        rows_(floor_power(std::min(
            std::min<Index>(context.device.local_bytes / bytes_in_network(lines), 1024) / padded_,
            ceil_div(lines.count(), context.device.compute_units)))),
        elements_(rows_ * padded_),
        kernel_(context, lines, ceil_div(lines.count(), rows_),
                group_size_on(context.device, std::clamp<Index>(elements_ / 4, 32, 512))),
        keys_(kernel_.local("keys", {lines.type}, elements_)),
        ranks_(kernel_.local("ranks", {lines.rank_type()}, elements_)),
        positions_(kernel_.local("positions", {i32}, elements_)) {}

  Launch build() {
    load();
    if (padded_ > 1) {
      const Index levels = std::countr_zero(static_cast<std::uint64_t>(padded_));
      const IndexExpr level = kernel_.open_loop("level", levels);
      const IndexExpr down =
          kernel_.open_loop("down", ir::integer(0), ir::index(level + 1), {.extent = levels});
      const auto power = [&](const IndexExpr& of) {
        return kernel_.let("power", on_bits(Op::shift_left, ir::integer(1), ir::index(of)));
      };
      const Expr distance = power(level - down), merged = power(level + 1);
      kernel_.share(elements_ / 2, [&](const IndexExpr& pair, const Guard& exists) {
        kernel_.open(ir::condition(exists));
        exchange(ir::index(pair), distance, merged);
        kernel_.close();
      });
      kernel_.sync();
      kernel_.close(2);
    }
    kernel_.share(elements_, [&](const IndexExpr& piece, const Guard& exists) {
      const auto [point, row] = element(piece, exists, lines_.stores_across);
      const IndexExpr from =
          kernel_.define("from", padded_, kernel_.element(positions_, row + point.step));
      kernel_.write(lines_.store(
          kernel_, point,
          {kernel_.constant(kernel_.element(keys_, row + from)), kernel_.body.index(from)}));
    });
    return kernel_.finish();
  }

 private:
  // And where its line starts in local memory.
  [[nodiscard]] std::pair<LinePoint, IndexExpr> element(const IndexExpr& piece, const Guard& exists,
                                                        bool across) const {
    const IndexExpr row = (across ? piece : piece / padded_) % rows_;
    LinePoint point =
        lines_.at(kernel_.number * rows_ + row, (across ? piece / rows_ : piece) % padded_);
    point.exists.require(exists);
    return {point, row * padded_};
  }

  // Padding has the highest rank, and loses ties by its position.
  void load() {
    const DType type = lines_.rank_type();
    kernel_.share(
        elements_,
        [&](const IndexExpr& piece, const Guard& exists) {
          return lines_.load(kernel_, element(piece, exists, lines_.loads_across).first);
        },
        [&](const IndexExpr& piece, const Guard& exists, const Values& loaded) {
          const auto [point, row] = element(piece, exists, lines_.loads_across);
          const Expr key = kernel_.expr(loaded[0]);
          const Expr rank =
              ir::select(ir::holds(below(point.step, lines_.length)), lines_.rank_of(kernel_, key),
                         ir::number(type, identity_of(Op::minimum, type)));
          kernel_.store(keys_, row + point.step, key, exists);
          kernel_.store(ranks_, row + point.step, rank, exists);
          kernel_.store(positions_, row + point.step, ir::index(point.step), exists);
        });
    kernel_.sync();
  }

  // Stretches of `merged` elements rise and fall in turn, and a whole line rises.
  void exchange(const Expr& pair, const Expr& distance, const Expr& merged) {
    const Expr past = on_bits(Op::bit_and, pair, ir::arithmetic(Op::negate, distance));
    const IndexExpr low = kernel_.define("low", elements_, ir::arithmetic(Op::add, pair, past));
    const IndexExpr high =
        kernel_.define("high", elements_, ir::arithmetic(Op::add, ir::index(low), distance));
    const auto both = [&](int array) {
      return std::array{kernel_.let("v", kernel_.element(array, low)),
                        kernel_.let("v", kernel_.element(array, high))};
    };
    const auto ranks = both(ranks_), positions = both(positions_);
    const Expr is_above = ir::select(compare(Op::equal, ranks[0], ranks[1]),
                                     compare(Op::less, positions[1], positions[0]),
                                     compare(Op::less, ranks[1], ranks[0]));
    const Expr rises =
        compare(Op::equal, on_bits(Op::bit_and, ir::cast(i32, ir::index(low % padded_)), merged),
                ir::integer(0));
    const Expr swaps = kernel_.let("swaps", compare(Op::equal, is_above, rises));
    for (const auto& [array, values] :
         {std::pair(ranks_, ranks), std::pair(positions_, positions)}) {
      kernel_.store(array, low, ir::select(swaps, values[1], values[0]));
      kernel_.store(array, high, ir::select(swaps, values[0], values[1]));
    }
  }

  const SortLines& lines_;
  Index padded_, rows_, elements_;
  GroupKernel kernel_;
  int keys_, ranks_, positions_;
};

}  // namespace

Expr SortLines::rank_of(KernelBuilder& kernel, const Expr& key) const {
  const DType whole = rank_type();
  const auto number = [&](Index value) { return ir::number(whole, {value}); };
  const Index highest = identity_of(Op::minimum, whole).integer;
  Expr rank =
      kind_of(type) == Kind::real ? ir::apply(Op::bitcast, {whole}, {key}) : ir::cast(whole, key);
  if (type == u32) rank = on_bits(Op::bit_xor, rank, number(~highest));
  if (kind_of(type) == Kind::real) {
    const Index infinity =
        type == f64 ? std::bit_cast<Index>(std::numeric_limits<double>::infinity())
                    : std::bit_cast<std::int32_t>(std::numeric_limits<float>::infinity());
    const Expr magnitude = kernel.let("magnitude", on_bits(Op::bit_and, rank, number(highest)));
    rank = ir::select(compare(Op::less, rank, number(0)),
                      ir::apply(Op::negate, {whole}, {magnitude}), magnitude);
    rank = ir::select(compare(Op::less, number(infinity), magnitude), number(highest), rank);
  }
  return descends ? ir::apply(Op::bit_not, {whole}, {rank}) : rank;
}

void schedule_sort(const SortLines& lines, Context& context, Launches& launches) {
  const Index longest = context.device.kind == DeviceKind::gpu ? 4096 : 128;
  const Index fitting = floor_power(context.device.local_bytes / bytes_in_network(lines));
  if (lines.length > std::min(longest, fitting)) return radix_sort(lines, context, launches);
  launches.push_back(BitonicSort(lines, context).build());
}

}  // namespace tilewright::detail
