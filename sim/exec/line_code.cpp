#include "sim/exec/line_code.hpp"

#include <algorithm>
#include <cmath>
#include <tuple>

#include "graph/base/fourier.hpp"
#include "graph/stage/carried.hpp"

namespace tilewright::detail {

bool LineCode::suits(const Stage& stage) {
  const int line = line_op_of(stage.body);
  return line >= 0 && (stage.body[line].op == Op::sort || stage.body[line].op == Op::fourier);
}

LineCode::LineCode(const Stage& stage, std::span<const LocalArray> given)
    : op_(stage.body[line_op_of(stage.body)]),
      dtype_(op_.op == Op::sort ? op_.type : promote(op_.type, c64)),
      length_(stage.extents.back()),
      lines_(product(stage.extents) * size_of(dtype_)),
      positions_(op_.op == Op::sort ? product(stage.extents) : 0) {
  std::vector<LocalArray> arrays(given.begin(), given.end());
  const auto add_array = [&](void* bytes, DType dtype) {
    arrays.push_back({static_cast<std::byte*>(bytes), dtype, stage.extents});
    return Access{static_cast<int>(arrays.size()) - 1, loop_indices(stage.extents)};
  };
  const Access lines = add_array(lines_.data(), dtype_), order = add_array(positions_.data(), i64);

  Stage before = stage;
  before.parallel = static_cast<int>(stage.extents.size());
  Stage after = before;
  before.store = lines;
  before.results.assign(op_.operands.begin(), op_.operands.begin() + arity_of(op_.op));
  for (Value& value : after.body) {
    if (value.op != Op::result || !is_line_op(stage.body[value.operands[0]].op)) continue;
    const bool is_position = op_.op == Op::sort && value.slot == 1;
    value = {.op = Op::load,
             .type = value.type,
             .access = is_position ? order : lines,
             .part = is_position ? 0 : value.slot};
  }
  for (Stage* half : {&before, &after}) {
    drop_unused_values(*half);
    halves_.emplace_back(*half, arrays);
  }
}

void LineCode::sort_line(Index first) {
  const Index width = size_of(dtype_), sign = op_.slot == 1 ? -1 : 1;
  const std::vector<std::byte> keys(&lines_[first * width],
                                    &lines_[first * width] + length_ * width);
  std::vector<std::tuple<Index, double, Index>> ranks;
  for (Index at = 0; at < length_; ++at) {
    const Scalar key = load_scalar(dtype_, &keys[at * width]);
    const Index integer = std::isnan(key.real) ? 1 : key.integer;
    ranks.emplace_back(sign < 0 ? ~integer : integer,
                       std::isnan(key.real) ? 0 : key.real * static_cast<double>(sign), at);
  }
  std::ranges::sort(ranks);
  for (const auto& [integer, real, from] : ranks) {
    std::copy_n(&keys[from * width], width, &lines_[first * width]);
    positions_[first++] = from;
  }
}

void LineCode::run(Index workers, Batch& scratch) {
  halves_[0].run(workers, scratch);
  const Index width = size_of(dtype_), points = std::ssize(lines_) / width;
  if (op_.op == Op::sort) {
    for (Index first = 0; first < points; first += length_) sort_line(first);
  } else {
    const HostFourier transform(length_);
    Spectrum line(length_);
    auto* const wide = reinterpret_cast<std::byte*>(line.data());
    for (Index first = 0; first < points; first += length_) {
      convert(&lines_[first * width], dtype_, wide, c128, length_);
      transform(line);
      convert(wide, c128, &lines_[first * width], dtype_, length_);
    }
  }
  halves_[1].run(workers, scratch);
}

}  // namespace tilewright::detail
