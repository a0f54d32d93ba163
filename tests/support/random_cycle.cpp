#include "tests/support/trial.hpp"

namespace tilewright::testing {
namespace {

// A made-up multigrid cycle, in the spellings that real ones have. Nothing in it sums reals.
class Multigrid {
 public:
  Multigrid(Dice& dice, Trial& trial)
      : dice_(dice),
        trial_(trial),
        dtype_(dice.pick({f32, f32, f64, i32})),
        boundary_(dice.boundary()) {
    Shape cells(dice.pick({2, 2, 3}));
    for (Index& extent : cells) extent = dice.between(2, 3);
    cells.back() = dice.between(2, 9);
    for (Index count = dice.between(2, cells.size() == 2 ? 4 : 3); count > 0; --count) {
      levels_.insert(levels_.begin(), {field(cells), field(cells), field(cells)});
      for (Index& extent : cells) extent *= 2;
    }
  }

  Program cycle(std::size_t depth = 0) {
    const Level& fine = levels_[depth];
    if (depth + 1 == levels_.size()) return smooth(fine, dice_.pick({2, 5, 17}));
    const Level& coarse = levels_[depth + 1];
    std::vector<Program> steps{smooth(fine, dice_.between(1, 3))};
    Tensor residual = fine.source - (around(fine.guess) - fine.guess * 4);
    if (dice_.one_in(2)) steps.push_back(assign(fine.spare, std::exchange(residual, fine.spare)));
    steps.push_back(trial_.offer(assign(coarse.source, restricted(residual))));
    steps.push_back(trial_.offer(assign(coarse.guess, 0)));
    steps.push_back(repeat(dice_.pick({1, 1, 1, 2}), cycle(depth + 1)));
    if (dice_.one_in(6)) steps.push_back(trial_.stream_out(coarse.guess));
    steps.push_back(trial_.offer(assign(fine.guess, fine.guess + prolonged(coarse.guess))));
    steps.push_back(smooth(fine, dice_.between(1, 4)));
    return sequence(steps);
  }

  // A loop whose step depends on the largest values.
  Program advance() {
    const auto& [u, source, old] = levels_[0];
    const Tensor limit = field({}), most = max(dice_.one_in(2) ? abs(u) : u - source);
    const Tensor rate = dice_.one_in(2) ? limit : minimum(most, 1) - maximum(min(old), -1);
    const Tensor next = scaled(u + around(u) * rate);
    return trial_.offer(
        repeat(dice_.between(2, 5), {assign(limit, dice_.one_in(2) ? most : minimum(most, 1)),
                                     assign({{u, next}, {old, dice_.one_in(2) ? u : old - u}})}));
  }

 private:
  struct Level {
    Tensor guess, source, spare;
  };

  Tensor field(const Shape& shape) {
    return trial_.variable(dtype_, shape, dice_.smooth_data(dtype_, size_of(shape)));
  }

  [[nodiscard]] Tensor scaled(const Tensor& x) const { return dtype_ == i32 ? x : x * 0.125; }

  [[nodiscard]] Tensor around(const Tensor& x) const {
    Tensor total = x;
    for (int axis = 0; axis < x.ndim(); ++axis) {
      for (const Index by : {1, -1}) {
        Shape offset(x.ndim());
        offset[axis] = by;
        total = total + shift(x, offset, boundary_);
      }
    }
    return total;
  }

  Program smooth(const Level& level, Index times) {
    const Tensor next = scaled(around(level.guess) - level.source);
    const Program sweep = trial_.offer(
        dice_.one_in(4) ? assign({{level.guess, next - level.spare}, {level.spare, level.guess}})
                        : assign(level.guess, next));
    return dice_.one_in(4) ? sequence(std::vector(times, sweep)) : repeat(times, sweep);
  }

  Tensor restricted(Tensor x) {
    const bool reduces = dice_.one_in(2);
    for (int axis = 0; axis < x.ndim(); ++axis) {
      Shape pairs = x.shape();
      pairs[axis] /= 2;
      pairs.insert(pairs.begin() + axis + 1, 2);
      x = x.reshape(pairs);
      x = reduces ? max(x, {axis + 1}) : x.index(axis + 1, 0) + x.index(axis + 1, 1);
    }
    return scaled(x);
  }

  Tensor prolonged(Tensor x) {
    const bool is_linear = dice_.one_in(2);
    for (int axis = 0; axis < x.ndim(); ++axis) {
      Shape doubled = x.shape(), pairs = x.shape(), offset(x.ndim());
      doubled[axis] *= 2;
      offset[axis] = 1;
      pairs.insert(pairs.begin() + axis + 1, 1);
      const Tensor single = x.reshape(pairs);
      pairs[axis + 1] = 2;
      x = is_linear ? stack({x, scaled(x + shift(x, offset, boundary_))}, axis + 1)
                    : single.broadcast_to(pairs);
      x = x.reshape(doubled);
    }
    return x;
  }

  Dice& dice_;
  Trial& trial_;
  DType dtype_;
  Boundary boundary_;
  std::vector<Level> levels_;  // finest first
};

}  // namespace

Trial random_cycle(Index seed, const std::set<int>& left_out) {
  Dice dice(seed);
  Trial trial(Target::uniform(dice.pick({1, 4})), left_out);
  Multigrid grids(dice, trial);
  const Program cycle = grids.cycle();
  trial.finish(repeat(dice.pick({1, 16}), {cycle, grids.advance()}), dice.pick({1, 2}));
  return trial;
}

}  // namespace tilewright::testing
