#include "codegen/contraction/winograd.hpp"

#include <algorithm>
#include <limits>

#include "graph/stage/carried.hpp"
#include "graph/stage/sum_of_products.hpp"

namespace tilewright::detail {
namespace {

enum class Operand { image, taps, points };

using Matrix = std::vector<std::vector<double>>;
using ValueGrid = std::vector<std::vector<int>>;

constexpr Index plane_count = 16;

// From a tile's side of the operand to the four planes along it.
Matrix matrix_of(Operand operand) {
  if (operand == Operand::image) return {{1, 0, -1, 0}, {0, 1, 1, 0}, {0, -1, 1, 0}, {0, 1, 0, -1}};
  if (operand == Operand::taps) return {{1, 0, 0}, {0.5, 0.5, 0.5}, {0.5, -0.5, 0.5}, {0, 0, 1}};
  return {{1, 0}, {1, 1}, {1, -1}, {0, -1}};
}

template <class Grid>
Grid flipped(const Grid& grid) {
  Grid turned(grid[0].size());
  for (const auto& row : grid) {
    for (std::size_t at = 0; at < row.size(); ++at) turned[at].push_back(row[at]);
  }
  return turned;
}

int weighted_sum(Body& body, const std::vector<double>& weights, const std::vector<int>& values) {
  int sum = -1;
  for (std::size_t at = 0; at < values.size(); ++at) {
    if (weights[at] == 0) continue;
    const int weight = body.literal(f32, {.real = weights[at]});
    const int term = weights[at] == 1    ? values[at]
                     : weights[at] == -1 ? body.op(Op::negate, f32, values[at])
                                         : body.op(Op::multiply, f32, values[at], weight);
    sum = sum < 0 ? term : body.op(Op::add, f32, sum, term);
  }
  return sum;
}

// The matrix, the grid and the matrix's transpose, multiplied.
ValueGrid transformed(Body& body, const Matrix& matrix, ValueGrid grid) {
  for (int axis = 0; axis < 2; ++axis) {
    for (std::vector<int>& row : grid) {
      const std::vector<int> given = std::exchange(row, {});
      for (const auto& weights : matrix) row.push_back(weighted_sum(body, weights, given));
    }
    grid = flipped(grid);
  }
  return grid;
}

// The image depends on two loops only by their sum, or by their difference if the taps are flipped.
struct Window {
  int point, tap;
  bool is_flipped;
};

struct Convolved {
  int image, other;  // the factors' values
  Operand result;
  std::vector<Window> windows;
  // The other loops, by the operands that use them.
  Axis groups = {}, samples = {}, image_channels = {}, point_channels = {};
};

std::vector<Window> windows_of(const Nest& nest, int image) {
  std::vector<IndexExpr> indices;
  for (const int at : needed_values(nest.body.values(), {image})) {
    const Access& access = nest.body[at].access;
    indices.insert(indices.end(), access.index.begin(), access.index.end());
    std::ranges::copy(access.guard.conditions(), std::back_inserter(indices));
  }
  if (!std::ranges::all_of(indices, &IndexExpr::is_affine)) return {};
  std::vector<Window> windows;
  for (int tap = 0; tap < nest.loops(); ++tap) {
    const auto moves = [&](const IndexExpr& index) { return index.uses_loop(tap); };
    if (nest.extents[tap] != 3 || std::ranges::none_of(indices, moves)) continue;
    for (int point = 0; point < nest.loops(); ++point) {
      for (const Index sign : {1, -1}) {
        const auto slides = [&](const IndexExpr& index) {
          return index.coefficient(point) == sign * index.coefficient(tap);
        };
        if (nest.extents[point] > 3 && nest.is_reduced[point] != nest.is_reduced[tap] &&
            std::ranges::all_of(indices, slides))
          windows.push_back({point, tap, sign < 0});
      }
    }
  }
  return windows;
}

std::optional<Convolved> convolution_of(const Nest& nest, int image, int other) {
  const std::vector<Window> windows = windows_of(nest, image);
  if (windows.size() != 2 || windows[0].point == windows[1].point ||
      windows[0].tap == windows[1].tap ||
      nest.is_reduced[windows[0].tap] != nest.is_reduced[windows[1].tap])
    return std::nullopt;
  const bool gives_taps = !nest.is_reduced[windows[0].tap];
  Convolved found{image, other, gives_taps ? Operand::taps : Operand::points, windows};
  const std::vector<LoopSet> used = loops_of_values(nest.body.values(), nest.extents.size());
  for (int loop = 0; loop < nest.loops(); ++loop) {
    const bool in_other = used[other][loop], in_result = !nest.is_reduced[loop];
    if (std::ranges::any_of(
            windows, [&](const Window& one) { return loop == one.point || loop == one.tap; })) {
      if (in_other && in_result) return std::nullopt;
      continue;
    }
    const bool in_image = used[image][loop], in_taps = gives_taps ? in_result : in_other,
               in_points = gives_taps ? in_other : in_result;
    if (in_image ? !in_taps && !in_points : !in_taps || !in_points) return std::nullopt;
    Axis& axis = !in_image   ? found.point_channels
                 : !in_taps  ? found.samples
                 : in_points ? found.groups
                             : found.image_channels;
    axis.loops.push_back(loop);
    axis.extents.push_back(nest.extents[loop]);
  }
  return found;
}

class WinogradBuilder {
 public:
  WinogradBuilder(const Contraction& contraction, Convolved convolved)
      : nest_(contraction.nest), sum_(contraction.sum), of_(std::move(convolved)) {
    tiles_ = {of_.samples.size()};
    for (const Window& window : of_.windows)
      tiles_.push_back(ceil_div(nest_.extents[window.point], 2));
  }

  [[nodiscard]] Index elements(Operand operand) const { return product(stored_shape(operand)); }

  // The planes move about ten times the bytes, which only long products make up for.
  [[nodiscard]] bool pays(const DeviceTraits& device) const {
    constexpr Index fewest_channels = 120, fewest_tiles = 512, room = 16;
    const Index in = of_.image_channels.size(), out = of_.point_channels.size();
    const Index bytes =
        size_of(f32) * std::max(elements(Operand::image), elements(Operand::points));
    return device.kind == DeviceKind::gpu && 2 * in * out >= fewest_channels * (in + out) &&
           product(tiles_) >= fewest_tiles && bytes <= device.spare_bytes / room;
  }

  WinogradNests build(Context& context) {
    for (const Operand operand : {Operand::image, Operand::taps, Operand::points})
      arrays_[operand] = context.add_scratch(f32, elements(operand));
    return {{to_planes(Operand::image, of_.image), to_planes(other(), of_.other)},
            products(),
            from_planes()};
  }

 private:
  [[nodiscard]] Operand other() const {
    return of_.result == Operand::taps ? Operand::points : Operand::taps;
  }

  // Each plane holds a matrix for each group. These are the channels of its rows and its columns,
  // or null for the tiles.
  [[nodiscard]] std::array<const Axis*, 2> sides_of(Operand operand) const {
    const Axis *in = &of_.image_channels, *out = &of_.point_channels;
    if (operand != Operand::taps) return {operand == Operand::image ? in : out, nullptr};
    return of_.result == Operand::taps ? std::array{out, in} : std::array{in, out};
  }

  [[nodiscard]] Shape stored_shape(Operand operand) const {
    constexpr Index line = 32;
    const auto [rows, columns] = sides_of(operand);
    const Index length = columns ? columns->size() : product(tiles_);
    return {plane_count, of_.groups.size(), rows->size(), ceil_div(length, line) * line};
  }

  [[nodiscard]] Access element(Operand operand, const Indices& index) const {
    return {arrays_.at(operand), {flatten(index, stored_shape(operand))}, {}};
  }

  // A nest with a point for each tile of the operand.
  struct Transform {
    Nest nest;
    Indices corner;    // a point of the convolution, at the tile's start
    Indices in_plane;  // its group, row and column
  };

  [[nodiscard]] Transform transform_of(Operand operand) const {
    const auto [rows, columns] = sides_of(operand);
    std::vector<const Axis*> axes{&of_.groups, rows, columns ? columns : &of_.samples};
    Shape extents;
    for (const Axis* axis : axes)
      extents.insert(extents.end(), axis->extents.begin(), axis->extents.end());
    if (!columns) extents.insert(extents.end(), tiles_.begin() + 1, tiles_.end());
    const Indices loops = loop_indices(extents);
    Transform made{{extents, std::vector<bool>(extents.size()), false, {}, {}, false},
                   Indices(nest_.extents.size()),
                   {}};
    auto next = loops.begin();
    for (const Axis* axis : axes) {
      IndexExpr& position = made.in_plane.emplace_back();
      for (const int loop : axis->loops)
        position = position * nest_.extents[loop] + (made.corner[loop] = *next++);
    }
    for (std::size_t side = 0; side < 2 && !columns; ++side, ++next) {
      made.corner[of_.windows[side].point] = *next * 2;
      made.in_plane[2] = made.in_plane[2] * tiles_[1 + side] + *next;
    }
    return made;
  }

  // The point of the convolution that shows this element of the operand's tile, and where it
  // exists.
  [[nodiscard]] std::pair<Indices, Guard> point_in(Operand operand, Indices point,
                                                   std::array<Index, 2> at) const {
    Guard exists;
    for (std::size_t side = 0; side < 2; ++side) {
      const auto [moved, tap, is_flipped] = of_.windows[side];
      const Index taps = operand == Operand::points ? 0 : std::min<Index>(at[side], 2);
      point[tap] = is_flipped ? 2 - taps : taps;
      point[moved] = point[moved] + (at[side] - taps);
      exists.require_within(point[moved], 0, nest_.extents[moved]);
    }
    return {point, exists};
  }

  [[nodiscard]] Access in_planes(Operand operand, const Transform& at, Index row,
                                 Index column) const {
    return element(operand, {row * 4 + column, at.in_plane[0], at.in_plane[1], at.in_plane[2]});
  }

  [[nodiscard]] Nest to_planes(Operand operand, int factor) const {
    Transform made = transform_of(operand);
    Body& body = made.nest.body;
    const Matrix matrix = matrix_of(operand);
    ValueGrid tile(matrix[0].size());
    for (Index row = 0; row < std::ssize(tile); ++row) {
      for (Index column = 0; column < std::ssize(tile); ++column) {
        const auto [point, exists] = point_in(operand, made.corner, {row, column});
        const int value = Cloner(nest_.body.values(), body, point, exists)(factor);
        tile[row].push_back(body.select(exists, value, body.literal(f32, {})));
      }
    }
    const ValueGrid planes = transformed(body, matrix, std::move(tile));
    for (Index plane = 0; plane < plane_count; ++plane)
      made.nest.stores.push_back(
          {in_planes(operand, made, plane / 4, plane % 4), planes[plane / 4][plane % 4]});
    return merge_loops(std::move(made.nest), false);
  }

  [[nodiscard]] Nest products() const {
    const Shape extents{plane_count, of_.groups.size(), of_.point_channels.size(),
                        of_.image_channels.size(), product(tiles_)};
    const Indices loops = loop_indices(extents);
    const auto access = [&](Operand operand) {
      Indices index{loops[0], loops[1]};
      for (const Axis* side : sides_of(operand))
        index.push_back(loops[!side ? 4 : side == &of_.image_channels ? 3 : 2]);
      return element(operand, index);
    };
    const bool gives_taps = of_.result == Operand::taps;
    Nest nest{extents, {false, false, false, !gives_taps, gives_taps}};
    const int image = nest.body.load(access(Operand::image), f32);
    const int term = nest.body.op(Op::multiply, f32, nest.body.load(access(other()), f32), image);
    nest.stores.push_back(
        {access(of_.result), nest.body.add(reduction_of(Op::add, f32, term)), true});
    return merge_loops(std::move(nest), false);
  }

  // The transforms make NaNs of infinities, and may overflow. Such a sum is taken again, term by
  // term.
  int mended(Body& body, int sum, Indices point, const Guard& exists) const {
    Axis reduced;
    for (int loop = 0; loop < nest_.loops(); ++loop) {
      if (nest_.is_reduced[loop])
        reduced.loops.push_back(loop), reduced.extents.push_back(nest_.extents[loop]);
    }
    const int infinity = body.literal(f32, {.real = std::numeric_limits<double>::infinity()});
    const int is_finite = body.op(Op::less, boolean, body.op(Op::abs, f32, sum), infinity);
    const int count = body.add({.op = Op::state, .type = i64, .slot = 0});
    const int total = body.add({.op = Op::state, .type = f32, .slot = 1});
    reduced.place(IndexExpr::data(count, reduced.size()), point);
    const int term = Cloner(nest_.body.values(), body, point, exists)(nest_.body[sum_].operands[0]);
    const int carries = add_carries(
        body, 0,
        {{0, body.integer(i64, 0), body.op(Op::add, i64, count, body.integer(i64, 1)), count},
         {1, body.literal(f32, {}), body.op(Op::add, f32, total, term), total}});
    const int loop = body.add({.op = Op::iterate,
                               .type = i32,
                               .operands = {carries, body.op(Op::bit_not, boolean, is_finite), -1},
                               .literal = {reduced.size()},
                               .access = {.guard = exists}});
    return body.select(is_finite, sum, add_result(body, loop, 1, f32));
  }

  [[nodiscard]] Nest from_planes() const {
    Transform made = transform_of(of_.result);
    Body& body = made.nest.body;
    ValueGrid planes(4);
    for (Index plane = 0; plane < plane_count; ++plane)
      planes[plane / 4].push_back(
          body.load(in_planes(of_.result, made, plane / 4, plane % 4), f32));
    const ValueGrid tile = transformed(body, flipped(matrix_of(of_.result)), std::move(planes));
    for (Index row = 0; row < std::ssize(tile); ++row) {
      for (Index column = 0; column < std::ssize(tile); ++column) {
        const auto [point, exists] = point_in(of_.result, made.corner, {row, column});
        Cloner move(nest_.body.values(), body, point, exists);
        move.pin(sum_, mended(body, tile[row][column], point, exists));
        for (const Store& store : nest_.stores)
          made.nest.stores.push_back({move(store.access), move(store.value)});
      }
    }
    return merge_loops(std::move(made.nest), false);
  }

  const Nest& nest_;
  int sum_;
  Convolved of_;
  Shape tiles_;  // by sample, and along each window
  std::map<Operand, int> arrays_;
};

}  // namespace

std::optional<WinogradNests> winograd_nests(const Contraction& contraction, Context& context,
                                            Tunables& tunables) {
  const Nest& nest = contraction.nest;
  const auto checks = [&](int at) { return nest.body[at].op == Op::checked; };
  if (contraction.type() != f32 || std::ranges::count(nest.extents, 3) < 2 ||
      std::ranges::any_of(nest.live_values(), checks))
    return std::nullopt;
  for (const int side : {0, 1}) {
    std::optional<Convolved> found =
        convolution_of(nest, contraction.factors[side].value, contraction.factors[1 - side].value);
    if (!found) continue;
    WinogradBuilder builder(contraction, *std::move(found));
    if (tunables.choose("winograd", builder.pays(context.device) ? 1 : 0, {0, 1}) == 1)
      return builder.build(context);
    break;
  }
  return std::nullopt;
}

}  // namespace tilewright::detail
