#include "tests/support/idioms.hpp"
#include "tests/support/trial.hpp"

namespace tilewright::testing {
namespace {

// One time step of a made-up solver, built from the parts that real ones have.
class Solver {
 public:
  Solver(Dice& dice, Trial& trial)
      : dice_(dice),
        trial_(trial),
        dtype_(dice.one_in(5) ? dice.pick({i8, u8, u32, i64, f16, bf16})
                              : dice.pick({f32, f32, f32, f32, f64, f64, i32, i32, i32, c64})),
        radius_(dice.pick({1, 1, 1, 2, 3, 4})),
        usual_boundary_(dice.boundary()),
        shape_(dice.pick({2, 2, 3, 3, 4})),
        is_batch_(shape_.size() > 2 && dice.one_in(shape_.size() == 3 ? 6 : 2)),
        clock_(trial.variable(i32, {}, {0})) {
    for (Index& extent : shape_)
      extent = dice.between(3, shape_.size() == 2 ? 40 : shape_.size() == 3 ? 13 : 5);
    if (dice.one_in(2)) shape_.back() = dice.pick({8, 16, 32, 36});
    for (Index count = dice.between(1, 3); count > 0; --count) fields_.push_back(variable(shape_));
  }

  Program time_step(Index total_steps) {
    std::vector<Program> steps;
    for (std::size_t i = 0; i < fields_.size(); ++i) {
      const Tensor& field = fields_[i];
      const Tensor& other = fields_[(i + 1) % fields_.size()];
      if (fields_.size() > 1 && dice_.one_in(5)) {
        steps.push_back(
            trial_.offer(assign({{field, stencil(field) - other * weight()}, {other, field}})));
      } else {
        steps.push_back(trial_.offer(dice_.one_in(3)
                                         ? interior_update(field, other)
                                         : assign(field, field * weight() + stencil(other))));
      }
      if (dice_.one_in(4)) steps.push_back(trial_.offer(slab(field, other)));
      if (dice_.one_in(4)) steps.push_back(trial_.offer(source(field)));
      if (dice_.one_in(3)) steps.push_back(trial_.offer(many_sources(field)));
      if (dice_.one_in(3)) steps.push_back(trial_.offer(receivers(field, total_steps)));
      if (dice_.one_in(6)) steps.push_back(trial_.offer(wall(field)));
      if (dice_.one_in(8)) steps.push_back(trial_.offer(ghost_cells(field)));
      if (dice_.one_in(5)) steps.push_back(probe(field, total_steps));
    }
    steps.push_back(trial_.offer(assign(clock_, clock_ + 1)));
    return sequence(steps);
  }

  void map_fields() {
    const Index shared = dice_.below(1 << 30);
    for (const Tensor& field : fields_) {
      if (!dice_.one_in(6))
        trial_.offer_mapping(field, dice_.one_in(5) ? dice_.below(1 << 30) : shared);
    }
  }

 private:
  Tensor variable(const Shape& shape) {
    return trial_.variable(dtype_, shape, dice_.smooth_data(dtype_, size_of(shape)));
  }

  Tensor positions(DType dtype, const Shape& shape, Index extent, Index first = 0) {
    Values values;
    while (std::ssize(values) < size_of(shape)) values.emplace_back(first + dice_.below(extent));
    return trial_.variable(dtype, shape, values);
  }

  // A number, a profile along one axis, or a value for each cell or its material.
  Tensor weight(bool may_vary = true) {
    if (may_vary && dice_.one_in(6)) {
      const Index first = dice_.below(2);  // with 1, a zero from beyond the grid would be a fault
      const DType numbers = dice_.pick({u8, i32});
      const Tensor material = positions(numbers, shape_, 5, first) - first;
      return take(variable({5}), material);
    }
    if (may_vary && dice_.one_in(4)) {
      Shape shape = shape_;
      if (dice_.one_in(2)) {
        const int axis = dice_.axis(shape.size());
        shape.assign(shape.size(), 1);
        shape[axis] = shape_[axis];
      }
      return variable(shape);
    }
    const Index tenths = dice_.between(1, 7);
    return kind_of(dtype_) == Kind::integer ? Tensor(tenths)
                                            : Tensor(static_cast<double>(tenths) / 10);
  }

  Shape offsets(Index radius) {
    Shape offsets(shape_.size());
    for (Index axes = dice_.pick({1, 1, 1, 3}); axes > 0; --axes) {
      const int axis = dice_.axis(shape_.size());
      if (axis > 0 || !is_batch_) offsets[axis] = dice_.between(-radius, radius);
    }
    return offsets;
  }

  Tensor neighbour(const Tensor& x) {
    const Boundary boundary = dice_.one_in(6) ? dice_.boundary() : usual_boundary_;
    const Shape offset = offsets(radius_);
    if (!dice_.one_in(4)) return shift(x, offset, boundary);
    std::vector<Range> ranges;
    for (std::size_t axis = 0; axis < shape_.size(); ++axis)
      ranges.push_back({radius_ + offset[axis], radius_ + offset[axis] + shape_[axis]});
    return pad(x, {shape_.size(), {radius_, radius_}}, boundary).slice(ranges);
  }

  // Limiters, clamps and extremes of the taps. Complex numbers have no order.
  bool wants_idiom() {
    return kind_of(dtype_) == Kind::integer ? !dice_.one_in(4) : dtype_ != c64 && dice_.one_in(3);
  }
  Tensor idiom(const std::function<Tensor()>& tap) {
    Idioms idioms(dice_, dtype_, tap);
    return kind_of(dtype_) == Kind::integer ? idioms.any() : idioms.bounded();
  }

  // One formula at several shifts.
  Tensor flux_difference(const Tensor& x) {
    const Tensor flux = (x * weight(false) - dice_.pick(fields_)) * weight(dice_.one_in(4));
    const Tensor face = (flux + neighbour(flux)) * weight(false);
    return face - neighbour(face);
  }

  // The same, written out for each of a cell's two faces.
  Tensor face_difference(const Tensor& x) {
    const Tensor speed = weight(false), viscosity = weight(false);
    const auto face = [&](const Tensor& left, const Tensor& right) {
      return ((left + right) * speed - (right - left) * viscosity + 1) * speed;
    };
    Shape offset = offsets(radius_);
    const Tensor ahead = face(x, shift(x, offset, usual_boundary_));
    for (Index& by : offset) by = -by;
    return ahead - face(shift(x, offset, usual_boundary_), x);
  }

  // A GPU's stencil that divides or takes roots gives its idle points other values.
  Tensor saturated(const Tensor& total) {
    const Tensor tap = neighbour(dice_.pick(fields_));
    return total / (dice_.one_in(2) ? sqrt(1 + tap * tap) : 1 + abs(tap));
  }

  Tensor stencil(const Tensor& x) {
    if (wants_idiom()) return idiom([&] { return dice_.one_in(4) ? x : neighbour(x); });
    Tensor total = neighbour(x);
    for (Index taps = dice_.between(1, 4); taps > 0; --taps) {
      const Tensor tap = neighbour(dice_.one_in(4) ? dice_.pick(fields_) : x);
      total = taps % 2 == 0 ? total + tap : total - tap;
    }
    if (kind_of(dtype_) == Kind::real && dice_.one_in(3)) total = saturated(total);
    if (dice_.one_in(4)) total = neighbour(total) - total;
    if (dice_.one_in(3))
      total = total + (dice_.one_in(2) ? flux_difference(x) : face_difference(x));
    return total * weight();
  }

  Program interior_update(const Tensor& field, const Tensor& other) {
    const Index rim = std::min(radius_, (std::ranges::min(shape_) - 1) / 2);
    const auto window = [&](const Tensor& x, const Shape& offset) {
      std::vector<Range> ranges;
      for (std::size_t axis = 0; axis < shape_.size(); ++axis) {
        ranges.push_back({rim + offset[axis], shape_[axis] - rim + offset[axis]});
      }
      return x.slice(ranges);
    };
    const Shape centre(shape_.size());
    if (dice_.one_in(3)) return assign(window(field, centre), window(stencil(other), centre));
    Tensor total = window(field, centre);
    const auto tap = [&] { return window(other, offsets(rim)); };
    if (wants_idiom()) return assign(total, total * weight(false) + idiom(tap));
    for (int taps = 0; taps < 3; ++taps) total = total + tap();
    return assign(window(field, centre), total * weight(false));
  }

  // An absorbing layer: a field of its own that covers a few planes at one end.
  Program slab(const Tensor& field, const Tensor& other) {
    const int axis = dice_.axis(shape_.size());
    const Index depth = dice_.between(1, 3);
    const Range planes = dice_.one_in(2) ? Range{0, depth} : Range{-depth, {}};
    const Tensor layer = field.slice(axis, planes);
    const Tensor memory = variable(layer.shape());
    const Tensor slope = (neighbour(other) - other).slice(axis, planes);
    return {assign(memory, memory * weight(false) + slope), assign(layer, layer + memory)};
  }

  Tensor cell(Tensor x) {
    while (x.ndim() > 0) x = x[dice_.one_in(4) ? dice_.pick({0, -1}) : dice_.below(x.shape()[0])];
    return x;
  }

  Program source(const Tensor& field) {
    const Tensor at = cell(field);
    const Tensor sample =
        dice_.one_in(2) ? clock_ % 5 : Idioms(dice_, i32, [&] { return clock_; }).position(5);
    const Tensor amplitude =
        dice_.one_in(2) ? take(variable({5}), sample) : cast(clock_ % 3, dtype_) * weight(false);
    return assign(at, dice_.one_in(3) ? amplitude : at + amplitude);
  }

  // Some lie in a corner, so that they share cells.
  Tensors scattered_points(const Shape& count) {
    const bool are_close = dice_.one_in(2);
    Tensors points;
    for (const Index extent : shape_)
      points.push_back(positions(i32, count, are_close ? 2 : extent));
    return points;
  }

  Program many_sources(const Tensor& field) {
    const Shape count{dice_.pick({1, 3, 20}), dice_.pick({1, 4})};
    const Tensors points = scattered_points(count);
    const Tensor strengths = variable(count), values = strengths * take(variable({5}), clock_ % 5);
    const bool adds = dtype_ != f16 && dtype_ != bf16 && !dice_.one_in(4);
    return assign(field,
                  adds ? scatter_add(field, points, values) : scatter(field, points, values));
  }

  Program receivers(const Tensor& field, Index total_steps) {
    const Index count = dice_.between(1, 20);
    const Tensor heard = take(field, scattered_points({count}));
    const Tensor traces = variable({total_steps + 1, count});
    return dice_.one_in(3) ? assign(traces[0], traces[0] + heard)
                           : assign(traces, scatter(traces, clock_, heard));
  }

  Program ghost_cells(const Tensor& field) {
    const bool wraps = dice_.one_in(2);
    std::vector<Program> faces;
    for (int axis = is_batch_ ? 1 : 0; axis < field.ndim(); ++axis) {
      faces.push_back(assign(field.index(axis, 0), field.index(axis, wraps ? -2 : 1)));
      faces.push_back(assign(field.index(axis, -1), field.index(axis, wraps ? 1 : -2)));
    }
    return sequence(faces);
  }

  Program wall(const Tensor& field) {
    const int axis = dice_.axis(shape_.size());
    const Tensor plane = field.index(axis, dice_.pick({0, -1}));
    return assign(plane, dice_.pick<Tensor>({0, field.index(axis, 1), field.index(axis, -2)}));
  }

  Program probe(const Tensor& field, Index total_steps) {
    if (dice_.one_in(3)) return trial_.stream_out(cell(field));
    const Tensor series = variable({total_steps + 1});
    return trial_.offer(assign(series, scatter(series, clock_, cell(field))));
  }

  Dice& dice_;
  Trial& trial_;
  DType dtype_;
  Index radius_;
  Boundary usual_boundary_;
  Shape shape_;
  bool is_batch_;  // with no neighbours along the first axis
  Tensor clock_;
  std::vector<Tensor> fields_;
};

}  // namespace

Trial random_stencil(Index seed, const std::set<int>& left_out) {
  Dice dice(seed);
  Trial trial(Target::uniform(dice.pick({1, 4, 6, 12})), left_out);
  const Index steps = dice.pick({1, 2, 3, 4, 5, 7, 9}), runs = dice.pick({1, 1, 2});
  Solver solver(dice, trial);
  const Program time_step = solver.time_step(steps * runs);
  if (!dice.one_in(3)) solver.map_fields();
  trial.finish(repeat(steps, time_step), runs);
  return trial;
}

}  // namespace tilewright::testing
