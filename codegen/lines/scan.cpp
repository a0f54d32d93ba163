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

// The largest groups of which every compute unit gets as many.
Index even_size(Index items, const DeviceTraits& device) {
  const Index largest = group_size_on(device, 1024);
  return even_piece(ceil_div(items, device.compute_units), largest,
                    std::min(device.gpu.warp, largest));
}

// Each work-item walks its own lines. A CPU's takes a band of vectors, so that it reads long runs
// of memory; a GPU's takes one line, and loads several steps at a time.
Launch walk_lines(const ScanLines& lines, const Context& context) {
  const DeviceTraits& device = context.device;
  const bool is_gpu = device.kind == DeviceKind::gpu,
             is_across = lines.loads_across || lines.stores_across;
  Index lanes = 1, band = 1, ahead = 1;
  if (is_gpu) {
    const Index bytes = std::max<Index>(bytes_of(lines.operand_types), 4);
    const auto in_flight =
        static_cast<Index>(2 * device.gpu.bytes_in_flight) * device.compute_units;
    const Index wanted = std::clamp<Index>(in_flight / lines.count(), bytes > 4 ? 64 : 32, 128);
    ahead = floor_power(std::min(wanted / bytes, lines.length));
  } else {
    if (lines.allows_lanes && lines.inner >= 4 && (is_across || lines.state_types.size() > 1))
      lanes = std::min<Index>(floor_power(lines.inner), 8);
    const Index vectors = ceil_div(lines.inner, lanes),
                busy = ceil_div(4 * device.compute_units, lines.outer);
    if (is_across) band = even_piece(vectors, std::min<Index>(ceil_div(vectors, busy), 128));
  }
  const Index runs = ceil_div(lines.inner, lanes * band), items = lines.outer * runs;
  const Index size = !is_gpu ? 1 : even_size(items, device);
  GroupKernel kernel(context, lines, ceil_div(items, size), size);
  const IndexExpr item = kernel.number * size + kernel.member;
  const IndexExpr own = kernel.define_clamped("item", items, item);
  const IndexExpr lane = lanes > 1 ? kernel.use_lanes(lanes) : 0;
  const auto point = [&](const IndexExpr& vector, const IndexExpr& step) {
    const IndexExpr inner = (own % runs * band + vector) * lanes + lane;
    return LinePoint{own / runs, inner, step, below(step, lines.length, below(item, items)),
                     below(inner, lines.inner)};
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
  // Neighbours share sectors, and one that is stored half by half costs a read from memory.
  kernel.sync();
  kernel.close();
  if (lines.length % ahead != 0)
    take_steps(kernel.open_loop("step", lines.length % ahead) + lines.length / ahead * ahead, 1);
  return kernel.finish();
}

// Where a line's steps are neighbours in memory, the whole group moves tiles of several lines
// through local memory, and one work-item walks each line there.
class TiledScan {
 public:
  TiledScan(const ScanLines& lines, const Context& context) : lines_(lines), context_(context) {
    is_skewed_ = lines.first_address && lines.length > 2 * skews &&
                 skew_of(IndexExpr::loop(0, lines.count())) != 0;
    steps_ = std::min(lines.length, is_skewed_ ? skews : 2 * skews);
    pitch_ = steps_ | 1;
    slots_ = {slots_for(lines.operand_types), slots_for(lines.state_types)};
    const Index fitting = context.device.local_bytes / (pitch_ * bytes_of(tile_types_));
    const Index busy = ceil_div(lines.count(), 2 * context.device.compute_units);
    rows_ = fitting == 0
                ? 0
                : floor_power(std::min(
                      {fitting, busy,
                       group_size_on(context.device,
                                     is_skewed_ ? 64 : std::max<Index>(1024 / steps_, 16))}));
  }

  [[nodiscard]] bool fits() const { return rows_ > 0; }

  Launch build() {
    GroupKernel kernel(context_, lines_, ceil_div(lines_.count(), rows_),
                       group_size_on(context_.device, std::max<Index>(rows_ * steps_ / 8, 32)));
    for (const DType type : tile_types_)
      tiles_.push_back(kernel.local(fmt::format("tile{}", tiles_.size()), {type}, rows_ * pitch_));
    const States states(kernel, lines_, 1, 1);
    const IndexExpr row = kernel.member % rows_, line = kernel.number * rows_ + row;
    states.set(0, lines_.initial(kernel, lines_.at(line, 0)));

    const Index steps = lines_.length + (is_skewed_ ? skews - 1 : 0);
    first_step_ = kernel.open_loop("tile", ceil_div(steps, steps_)) * steps_;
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
    const LinePoint own = in_tile(line, step);
    kernel.open(ir::condition(below(own.step, lines_.length)));
    const Values state =
        lines_.step(kernel, own, states.get(0), get(kernel, 0, row * pitch_ + step));
    states.set(0, state);
    put(kernel, 1, row * pitch_ + step, state, {});
    kernel.close(3);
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

  [[nodiscard]] IndexExpr skew_of(const IndexExpr& line) const {
    return lines_.first_address(lines_.at(line, 0)) % skews;
  }

  [[nodiscard]] LinePoint in_tile(const IndexExpr& line, const IndexExpr& step) const {
    return lines_.at(line, first_step_ + step - (is_skewed_ ? skew_of(line) : 0));
  }

  // And its place in a tile.
  [[nodiscard]] std::pair<LinePoint, IndexExpr> element(const GroupKernel& kernel,
                                                        const IndexExpr& piece, const Guard& exists,
                                                        bool across) const {
    const IndexExpr row = across ? piece % rows_ : piece / steps_ % rows_;
    const IndexExpr step = across ? piece / rows_ % steps_ : piece % steps_;
    LinePoint point = in_tile(kernel.number * rows_ + row, step);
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

  // Each line starts so far into its first tile that its tiles are aligned in memory.
  static constexpr Index skews = 32;
  bool is_skewed_ = false;
  const ScanLines& lines_;
  const Context& context_;
  Index steps_ = 1, pitch_ = 1, rows_ = 0;  // of a tile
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
