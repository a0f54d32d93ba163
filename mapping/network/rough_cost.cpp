#include "mapping/network/rough_cost.hpp"

#include <algorithm>
#include <cmath>

#include "mapping/cost/compute_cost.hpp"
#include "mapping/cost/exchange_cost.hpp"

namespace tilewright::detail {

RoughCost::RoughCost(const Stage& stage, const std::vector<Buffer>& buffers,
                     const Hardware& hardware)
    : stage_(stage), buffers_(buffers), hardware_(hardware) {
  const StagePiece all{.points = Box::whole(stage.extents),
                       .loaded = std::vector<int>(stage.body.size(), -1)};
  point_cycles_ = StageCost(stage, buffers, hardware.core).cycles(all, {}) /
                  static_cast<double>(all.points.volume());
}

double RoughCost::cycles(const Box& points) const {
  const double tiles = tiles_of(stage_, hardware_);
  double largest = 0, second = 0;  // operands, in bytes
  for (const Value& value : stage_.body) {
    if (value.op != Op::load || !stage_.combiner) continue;
    const Buffer& array = buffers_[value.access.buffer];
    const std::optional<Box> box = touched_box(value.access, array.shape, points);
    const double bytes = box ? static_cast<double>(box->volume() * size_of(array.dtype)) : 0;
    second = std::max(second, std::min(largest, bytes));
    largest = std::max(largest, bytes);
  }
  // On the best grid, a tile receives as much of one factor as of the other.
  const double received = 2 * std::sqrt(largest * second / tiles);
  return point_cycles_ * static_cast<double>(points.volume()) / tiles +
         hardware_.core.stage_cycles +
         cycles_on_chip(hardware_.fabric, port_cycles(hardware_.fabric, received)).total();
}

double stored_bytes(const std::vector<Buffer>& buffers) {
  double bytes = 0;
  for (const Buffer& buffer : buffers)
    bytes += buffer.storage && !buffer.is_off_chip() ? bytes_of(buffer) : 0;
  return bytes;
}

bool sums_products(const Stage& stage) {
  return stage.combiner && stage.parallel > 0 &&
         is_sum_of_products(*stage.combiner, stage.body[stage.results.front()]) &&
         stage.body[stage.results.front()].operands[0] !=
             stage.body[stage.results.front()].operands[1];
}

}  // namespace tilewright::detail
