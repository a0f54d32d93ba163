#include "codegen/stencil/site_marks.hpp"

#include <algorithm>

#include "codegen/emit/combine.hpp"

namespace tilewright::detail {

bool SiteMarks::are_rare() const {
  constexpr Index tiles_to_a_point = 4, large_share = 32;
  Index points = 0;
  for (const auto& [number, site] : sites_)
    points += item_.part.pipeline.fields[site.leader].visit->site.points;
  return points > 0 && !item_.part.pipeline.wraps[axis_z] &&
         points * tiles_to_a_point <= item_.planes.groups() &&
         item_.part.region.volume() * large_share >= product(item_.part.pipeline.grid);
}

ir::Expr SiteMarks::any_in_tile() {
  const auto [least_lag, most_lag] = std::ranges::minmax(item_.timing.lag);
  constexpr Index chunk = ChunkLayout::length;
  const Shape marks{item_.threads.rows * item_.shape.rows_each,
                    ceil_div((item_.threads.columns - 1) * item_.shape.width, chunk) + 1,
                    item_.shape.planes + item_.timing.warm_up + most_lag - least_lag};
  const int flag = item_.builder.array({"is_touched", ir::Space::local, {i32}, 1});
  Guard is_first;
  is_first.require(item_.thread * -1);
  item_.builder.store(flag, 0, ir::integer(0), is_first);
  item_.builder.barrier();
  const int found = item_.builder.accumulator(item_.builder.body.integer(i32, 0), false);
  const IndexExpr turn = item_.builder.open_loop(
      "turn", ceil_div(product(marks), item_.threads.count()), {.driver_unrolls = 8});
  const Indices at =
      unflatten(item_.builder.define_clamped("mark", product(marks),
                                             turn * item_.threads.count() + item_.thread),
                marks);
  Indices point = item_.planes.point(at[2] + (item_.timing.start - most_lag),
                                     at[0] + item_.timing.halo.low[axis_y],
                                     halo_columns(item_.timing.halo, item_.shape.width).min, 0);
  // The start of a chunk lies in the grid if any of it does.
  const Index origin = item_.part.pipeline.window.begin[axis_z];
  point[axis_z] = ((point[axis_z] + origin) / chunk + at[1]) * chunk - origin;
  std::vector<int> ends{found};
  for (const auto& [number, site] : sites_)
    ends.push_back(item_.builder.body.load(item_.planes.mark_at(site.leader, point), i32));
  item_.builder.update(found, combine_all(item_.builder.body, Op::bit_or, ends));
  item_.builder.close();
  item_.builder.open(ir::arithmetic(Op::less, ir::integer(0), item_.builder.expr(found)));
  item_.builder.store(flag, 0, ir::integer(1));
  item_.builder.close();
  item_.builder.barrier();
  return item_.builder.let(
      "touched", ir::arithmetic(Op::less, ir::integer(0), item_.builder.element(flag, 0)));
}

void SiteMarks::watch_site(int field) {
  const auto [entry, is_new] =
      sites_.try_emplace(item_.part.pipeline.fields[field].visit->number, field);
  WatchedSite& site = entry->second;
  if (is_new) site.marks = item_.builder.accumulator(item_.builder.body.integer(i32, -1), false);
  if (item_.timing.lag[field] < item_.timing.lag[site.leader]) site.leader = field;
}

std::map<int, int> SiteMarks::load_next(const IndexExpr& time) {
  std::map<int, int> marks;
  for (const auto& [number, site] : sites_) {
    const IndexExpr plane = item_.plane_of(site.leader, time + 1);
    std::vector<int> rows;
    for (Index row = 0; row < item_.shape.rows_each; ++row) {
      rows.push_back(item_.builder.body.load(
          item_.planes.mark_at(site.leader, item_.point(plane, row, 0)), i32));
    }
    item_.builder.emit(rows);
    marks[number] = combine_all(item_.builder.body, Op::bit_or, rows);
  }
  return marks;
}

void SiteMarks::age(const std::map<int, int>& next) {
  Body& body = item_.builder.body;
  for (const auto& [number, site] : sites_) {
    const int is_marked = body.op(Op::not_equal, boolean, next.at(number), body.integer(i32, 0));
    item_.builder.update(site.marks,
                         body.op(Op::bit_or, i32, body.op(Op::add, i32, site.marks, site.marks),
                                 body.op(Op::cast, i32, is_marked)));
  }
}

ir::Expr SiteMarks::may_be_marked(int field) {
  const WatchedSite& site = sites_.at(item_.part.pipeline.fields[field].visit->number);
  const Index age = item_.timing.lag[field] - item_.timing.lag[site.leader];
  if (age > 30) return nullptr;
  Body& body = item_.builder.body;
  const int bit = body.op(Op::bit_and, i32, site.marks, body.integer(i32, Index{1} << age));
  return item_.builder.expr(body.op(Op::not_equal, boolean, bit, body.integer(i32, 0)));
}

}  // namespace tilewright::detail
