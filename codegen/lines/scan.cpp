#include "codegen/lines/scan.hpp"

#include <algorithm>

#include "graph/base/error.hpp"

namespace tilewright::detail {
namespace {

Index bytes_of(const std::vector<DType>& types) {
  Index bytes = 0;
  for (const DType type : types) bytes += std::max<Index>(size_of(type), 4);
  return bytes;
}

// The states of a band of lines, in registers.
class States {
 public:
  States(KernelBuilder& kernel, const ScanLines& lines, Index lanes, Index band) : kernel_(kernel) {
    for (const DType type : lines.state_types) {
      arrays_.push_back(kernel.array(
          {fmt::format("state{}", arrays_.size()), ir::Space::registers, {type, lanes}, band}));
    }
  }

  [[nodiscard]] Values get(const IndexExpr& line) const {
    Values state;
    for (const int array : arrays_) state.push_back(kernel_.constant(kernel_.element(array, line)));
    return state;
  }

  void set(const IndexExpr& line, const Values& state) const {
    kernel_.emit(state);
    for (std::size_t at = 0; at < state.size(); ++at)
      kernel_.store(arrays_[at], line, kernel_.vector(state[at]));
  }

 private:
  KernelBuilder& kernel_;
  std::vector<int> arrays_;
};

// Each work-item walks its own lines. A CPU's takes a band of vectors, so that it reads long runs
// of memory; a GPU's takes one line, and loads several steps at a time.
Launch walk_lines(const ScanLines& lines, const Context& context) {
  const DeviceTraits& device = context.device;
  const bool is_gpu = device.kind == DeviceKind::gpu,
             is_across = lines.loads_across || lines.stores_across;
  Index lanes = 1, band = 1, ahead = 1;
  if (is_gpu) {
    const Index bytes = std::max<Index>(bytes_of(lines.operand_types), 4);
    const auto wanted = static_cast<Index>(4 * device.gpu.bytes_in_flight) * device.compute_units;
    ahead = std::min(
        floor_power(std::min(std::max<Index>(wanted / lines.count(), 64), Index{128}) / bytes),
        std::min<Index>(lines.length, 16));
  } else {
    if (lines.allows_lanes && lines.inner >= 4 && (is_across || lines.state_types.size() > 1))
      lanes = std::min<Index>(floor_power(lines.inner), 8);
    const Index vectors = ceil_div(lines.inner, lanes),
                busy = ceil_div(4 * device.compute_units, lines.outer);
    if (is_across) band = even_piece(vectors, std::min<Index>(ceil_div(vectors, busy), 128));
  }
  const Index runs = ceil_div(lines.inner, lanes * band), items = lines.outer * runs;
  const Index size = group_size_on(device, items >= 512 * device.compute_units ? 128 : 32);
  GroupKernel kernel(context, lines, ceil_div(items, size), size);
  const IndexExpr item = kernel.number * size + kernel.member;
  kernel.open(ir::condition(below(item, items)));
  const IndexExpr own = kernel.define("item", items, ir::index(item));
  const IndexExpr lane = lanes > 1 ? kernel.use_lanes(lanes) : 0;
  const auto point = [&](const IndexExpr& vector, const IndexExpr& step) {
    const IndexExpr inner = (own % runs * band + vector) * lanes + lane;
    return LinePoint{own / runs, inner, step, below(step, lines.length), below(inner, lines.inner)};
  };

  const States states(kernel, lines, lanes, band);
  IndexExpr vector = kernel.open_loop("vector", band);
  states.set(vector, lines.initial(kernel, point(vector, 0)));
  kernel.close();
  const auto take_steps = [&](const IndexExpr& first, Index steps) {
    vector = kernel.open_loop("vector", band);
    std::vector<Values> operands;
    Values all;
    for (Index step = 0; step < steps; ++step)
      std::ranges::copy(operands.emplace_back(lines.load(kernel, point(vector, first + step))),
                        std::back_inserter(all));
    kernel.emit(all);
    Values state = states.get(vector);
    for (Index step = 0; step < steps; ++step) {
      state = lines.step(kernel, point(vector, first + step), state, operands[step]);
      kernel.emit(state);
      kernel.write(lines.store(kernel, point(vector, first + step), state));
    }
    states.set(vector, state);
    kernel.close();
  };
  take_steps(
      kernel.open_loop("step", lines.length / ahead, {.driver_unrolls = is_gpu ? 1 : 0}) * ahead,
      ahead);
  kernel.close();
  if (lines.length % ahead != 0)
    take_steps(kernel.open_loop("step", lines.length % ahead) + lines.length / ahead * ahead, 1);
  return kernel.finish();
}

// Where a line's steps are neighbours in memory, the whole group moves tiles of several lines
// through local memory, and one work-item walks each line there.
class TiledScan {
 public:
  TiledScan(const ScanLines& lines, const Context& context)
      : lines_(lines),
        context_(context),
        steps_(std::min<Index>(lines.length, 32)),
        pitch_(steps_ | 1) {
    slots_ = {slots_for(lines.operand_types), slots_for(lines.state_types)};
    const Index fitting = context.device.local_bytes / (pitch_ * bytes_of(tile_types_));
    const Index busy = ceil_div(lines.count(), 2 * context.device.compute_units);
    rows_ = fitting == 0
                ? 0
                : floor_power(std::min({fitting, busy, group_size_on(context.device, 64)}));
  }

  [[nodiscard]] bool fits() const { return rows_ > 0; }

  Launch build() {
    GroupKernel kernel(context_, lines_, ceil_div(lines_.count(), rows_),
                       group_size_on(context_.device, std::max<Index>(4 * rows_, 32)));
    for (const DType type : tile_types_)
      tiles_.push_back(kernel.local(fmt::format("tile{}", tiles_.size()), {type}, rows_ * pitch_));
    const States states(kernel, lines_, 1, 1);
    const IndexExpr row = kernel.member % rows_, line = kernel.number * rows_ + row;
    states.set(0, lines_.initial(kernel, lines_.at(line, 0)));

    first_step_ = kernel.open_loop("tile", ceil_div(lines_.length, steps_)) * steps_;
    kernel.share(
        rows_ * steps_,
        [&](const IndexExpr& piece, const Guard& exists) {
          return lines_.load(kernel, element(kernel, piece, exists, lines_.loads_across).first);
        },
        [&](const IndexExpr& piece, const Guard& exists, const Values& operands) {
          put(kernel, 0, element(kernel, piece, exists, lines_.loads_across).second, operands,
              exists);
        });
    kernel.sync();

    kernel.open(ir::condition(below(kernel.member, rows_)));
    const IndexExpr step = kernel.open_loop("step", steps_, {.driver_unrolls = 8});
    const Values state = lines_.step(kernel, lines_.at(line, first_step_ + step), states.get(0),
                                     get(kernel, 0, row * pitch_ + step));
    states.set(0, state);
    put(kernel, 1, row * pitch_ + step, state, {});
    kernel.close(2);
    kernel.sync();

    kernel.share(rows_ * steps_, [&](const IndexExpr& piece, const Guard& exists) {
      const auto [point, place] = element(kernel, piece, exists, lines_.stores_across);
      kernel.write(lines_.store(kernel, point, get(kernel, 1, place)));
    });
    kernel.sync();
    return kernel.finish();
  }

 private:
  // A state takes the tile of an operand of its type.
  std::vector<int> slots_for(const std::vector<DType>& types) {
    std::vector<int> slots;
    for (const DType type : types) {
      int slot = 0;
      while (slot < std::ssize(tile_types_) &&
             (tile_types_[slot] != type || std::ranges::count(slots, slot) > 0))
        ++slot;
      if (slot == std::ssize(tile_types_)) tile_types_.push_back(type);
      slots.push_back(slot);
    }
    return slots;
  }

  // And its place in a tile.
  [[nodiscard]] std::pair<LinePoint, IndexExpr> element(const GroupKernel& kernel,
                                                        const IndexExpr& piece, const Guard& exists,
                                                        bool across) const {
    const IndexExpr row = across ? piece % rows_ : piece / steps_ % rows_;
    const IndexExpr step = across ? piece / rows_ % steps_ : piece % steps_;
    LinePoint point = lines_.at(kernel.number * rows_ + row, first_step_ + step);
    point.exists.require(exists);
    return {point, row * pitch_ + step};
  }

  Values get(GroupKernel& kernel, int side, const IndexExpr& place) const {
    Values values;
    for (const int slot : slots_[side])
      values.push_back(kernel.constant(kernel.element(tiles_[slot], place)));
    return values;
  }

  void put(GroupKernel& kernel, int side, const IndexExpr& place, const Values& values,
           const Guard& exists) const {
    for (std::size_t at = 0; at < values.size(); ++at)
      kernel.store(tiles_[slots_[side][at]], place, kernel.expr(values[at]), exists);
  }

  const ScanLines& lines_;
  const Context& context_;
  Index steps_, pitch_, rows_ = 0;  // of a tile
  std::vector<DType> tile_types_;
  std::vector<std::vector<int>> slots_;  // of the operands, and of the state
  std::vector<int> tiles_;
  IndexExpr first_step_;
};

}  // namespace

Launch schedule_scan(const ScanLines& lines, const Context& context) {
  if (context.device.kind == DeviceKind::gpu && !(lines.loads_across && lines.stores_across)) {
    if (TiledScan tiled(lines, context); tiled.fits()) return tiled.build();
  }
  return walk_lines(lines, context);
}

}  // namespace tilewright::detail
