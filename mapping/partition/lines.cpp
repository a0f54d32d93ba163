#include "mapping/partition/lines.hpp"

#include <algorithm>
#include <cmath>

#include "graph/stage/carried.hpp"
#include "graph/stage/cloner.hpp"
#include "graph/stage/local_stage.hpp"
#include "mapping/layout/block_shapes.hpp"
#include "mapping/partition/alignment.hpp"
#include "mapping/partition/split_reduction.hpp"

namespace tilewright::detail {
namespace {

constexpr Index most_stretches = 64;  // each takes stages of its own
constexpr Index shortest_block = 64;  // of a running total that is worth cutting

const Value& line_op(const Stage& stage) { return stage.body[line_op_of(stage.body)]; }

// How the owners of what the stage stores deal out its loops, if each gets one box of them.
std::optional<Grid> grid_of_loops(const Stage& stage, const Distribution& owners) {
  const std::optional<Projection> store = as_projection(stage.store.index);
  if (!store || !has_distinct_sources(*store) || !is_blocked(owners)) return std::nullopt;
  const Distribution loops = owners.pull_back(stage.extents, *store);
  return is_blocked(loops) ? trimmed_grid(loops) : std::nullopt;
}

using Initial = std::function<int(Body&, Cloner&, std::size_t state, int old)>;

// The stage at other points, with other initial values for its scan or prefix.
Stage restarted(const Stage& old, const Shape& extents, const Indices& point, const Guard& exists,
                const Initial& initial) {
  Stage stage = old;
  stage.extents = extents;
  stage.parallel = static_cast<int>(extents.size()) - 1;
  Body body;
  Cloner move(old.body, body, point, exists);
  const int line = line_op_of(old.body);
  Value op = old.body[line];
  if (op.op == Op::prefix) {
    op.operands = {move(op.operands[0]), initial(body, move, 0, op.operands[1]), -1};
  } else {
    std::vector<Carried> all = carried_by(old.body, line);
    for (std::size_t at = 0; at < all.size(); ++at)
      all[at] = {all[at].slot, initial(body, move, at, all[at].initial), move(all[at].next), -1};
    op.operands[0] =
        add_carries(body, static_cast<int>(old.body[op.operands[0]].literal.integer), all);
  }
  move.pin(line, body.add(op));
  for (int& result : stage.results) result = move(result);
  stage.store = move(old.store);
  stage.body = body.values();
  return stage;
}

// In place of its own store, the total of a prefix's terms.
Stage total_of_line(Stage stage, Access store) {
  const Value op = line_op(stage);
  stage.results = {op.operands[0]};
  stage.combiner = op.combiner;
  stage.store = std::move(store);
  drop_unused_values(stage);
  return stage;
}

// In place of its own store, one slot of a scan's last state.
Stage end_of_line(Stage stage, const Carried& carried, Access store) {
  const int line = line_op_of(stage.body);
  const DType type = stage.body[carried.initial].type;
  stage.body.push_back(
      {.op = Op::result, .type = type, .operands = {line, -1, -1}, .slot = carried.slot});
  stage.results = {static_cast<int>(stage.body.size()) - 1};
  stage.store = std::move(store);
  stage.store.guard.require(loop_indices(stage.extents).back() - (stage.extents.back() - 1));
  drop_unused_values(stage);
  return stage;
}

class LinePlacer {
 public:
  LinePlacer(Plan& plan, std::vector<PlacedStage>& stages) : plan_(plan), stages_(stages) {}

  void place(Stage stage) {
    const Distribution owners = plan_.distributions[stage.store.buffer];
    const Index length = stage.extents.back(), lines = product(stage.extents) / length;
    if (suits_lines(stage, owners)) {
      const std::optional<Grid> grid =
          owners.is_replicated() ? std::nullopt : grid_of_loops(stage, owners);
      grid && grid->axes.back().parts > 1 ? in_stretches(stage, *grid) : add(std::move(stage));
    } else if (line_op(stage).op == Op::prefix && lines * 2 <= plan_.places &&
               length >= 4 * shortest_block) {
      in_blocks(stage, std::min(plan_.places / lines, length / shortest_block));
    } else {
      through_temporary(std::move(stage));
    }
  }

 private:
  void add(Stage stage) { stages_.push_back(on_owners(std::move(stage), plan_)); }

  void through_temporary(Stage stage) {
    const DType dtype = plan_.buffers[stage.store.buffer].dtype;
    const Access lines{
        add_partial(dtype, whole_lines(stage.extents, stage.parallel, plan_.places), plan_),
        loop_indices(stage.extents)};
    Stage copy = copy_stage(stage.extents, dtype, lines, std::exchange(stage.store, lines));
    add(std::move(stage));
    add(std::move(copy));
  }

  // Each place runs its own stretch of the lines, and only carries travel. Totals are found at
  // once; a scan's states pass from one stretch to the next.
  void in_stretches(const Stage& stage, Grid grid) {
    const Shape cuts = grid.axes.back().cuts;
    Shape shape = stage.extents;
    shape.back() = grid.axes.back().parts;
    grid.axes.back() = one_for_each_part(grid.axes.back());
    const Distribution beside = Distribution::of_grid(shape, grid);

    const Value op = line_op(stage);
    const bool is_prefix = op.op == Op::prefix;
    std::vector<int> carries;  // [state]: a buffer
    if (is_prefix) carries.push_back(add_partial(op.type, beside, plan_));
    for (const Carried& carried :
         is_prefix ? std::vector<Carried>() : carried_by(stage.body, line_op_of(stage.body)))
      carries.push_back(add_partial(stage.body[carried.initial].type, beside, plan_));
    const auto carry = [&](std::size_t state, Index part) {
      Access access{carries[state], loop_indices(shape)};
      access.index.back() = part;
      return access;
    };

    Shape before;  // the stretches so far
    const Initial initial = [&](Body& body, Cloner& move, std::size_t state, int old) {
      const DType type = stage.body[old].type;
      int value = move(old);
      for (const Index part : before) {
        const int carried = body.load(carry(state, part), type);
        value = is_prefix ? body.op(op.combiner, type, value, carried) : carried;
      }
      return value;
    };
    std::vector<Stage> stretches;
    for (Index part = 0; part < shape.back(); ++part) {
      if (cuts[part] == cuts[part + 1]) continue;
      Shape extents = stage.extents;
      extents.back() = cuts[part + 1] - cuts[part];
      Indices point = loop_indices(extents);
      point.back() = point.back() + cuts[part];
      Stage& stretch = stretches.emplace_back(restarted(stage, extents, point, {}, initial));
      drop_unused_values(stretch);
      before.push_back(part);
      if (part + 1 < shape.back()) {
        if (is_prefix) add(total_of_line(stretch, carry(0, part)));
        for (std::size_t state = 0; !is_prefix && state < carries.size(); ++state) {
          const Carried carried = carried_by(stretch.body, line_op_of(stretch.body))[state];
          add(end_of_line(stretch, carried, carry(state, part)));
        }
      }
      if (!is_prefix) add(std::move(stretch));
    }
    for (Stage& stretch : stretches) {
      if (is_prefix) add(std::move(stretch));
    }
  }

  // For too few lines to go round: the totals of blocks, their running total, and then each block.
  void in_blocks(const Stage& stage, Index wanted) {
    const Index length = stage.extents.back(), block = ceil_div(length, wanted);
    Shape blocks = stage.extents;
    blocks.back() = ceil_div(length, block);
    Shape extents = blocks;
    extents.push_back(block);
    const Indices of_block = loop_indices(blocks);
    Indices point = of_block;
    point.back() = point.back() * block + loop_indices(extents).back();
    Guard exists;
    exists.require_within(point.back(), 0, length);

    const Value op = line_op(stage);
    const int totals = add_partial(op.type, even_blocks(blocks, plan_.places), plan_);
    const int running =
        add_partial(op.type, whole_lines(blocks, stage.parallel, plan_.places), plan_);
    // Whatever lies past the end of a line spoils only the last total, which nothing reads.
    Stage in_block = restarted(
        stage, extents, point, exists, [&](Body& body, Cloner& move, std::size_t, int old) {
          Access earlier{running, of_block};
          earlier.index.back() = earlier.index.back() - 1;
          earlier.guard.require(earlier.index.back());
          const int first = move(old);
          return body.select(earlier.guard,
                             body.op(op.combiner, op.type, first, body.load(earlier, op.type)),
                             first);
        });
    add(total_of_line(in_block, {totals, of_block}));

    Body body;
    Value over_blocks = op;
    over_blocks.operands = {body.load({totals, of_block}, op.type),
                            body.literal(op.type, identity_of(op.combiner, op.type)), -1};
    const int result = add_result(body, body.add(over_blocks), 0, op.type);
    add({.extents = blocks,
         .parallel = stage.parallel,
         .body = body.values(),
         .store = {running, of_block},
         .results = {result}});
    through_temporary(std::move(in_block));
  }

  Plan& plan_;
  std::vector<PlacedStage>& stages_;
};

}  // namespace

Distribution whole_lines(const Shape& shape, int axis, Index places) {
  Shape across = shape;
  across[axis] = 1;
  std::vector<Shape> grids = full_grids(across, places);
  const auto peak = [&](const Shape& grid) { return product(longest_block(across, grid)); };
  const Index lowest = peak(std::ranges::min(grids, {}, peak));
  std::erase_if(grids, [&](const Shape& grid) { return peak(grid) > lowest + lowest / 8; });
  // Slabs of the first axes also suit the next transform of several.
  return Distribution::blocks(shape, std::ranges::max(grids));
}

bool suits_lines(const Stage& stage, const Distribution& owners) {
  if (owners.is_replicated()) return true;
  const std::optional<Grid> grid = grid_of_loops(stage, owners);
  const Op op = line_op(stage).op;
  return grid &&
         grid->axes.back().parts <= (op == Op::scan || op == Op::prefix ? most_stretches : 1);
}

void place_line_stage(Stage stage, Plan& plan, std::vector<PlacedStage>& stages) {
  LinePlacer(plan, stages).place(std::move(stage));
}

}  // namespace tilewright::detail
