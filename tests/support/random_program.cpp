#include "tests/support/random_formula.hpp"

namespace tilewright::testing {
namespace {

class Programs {
 public:
  Programs(Dice& dice, Trial& trial, bool is_large)
      : dice_(dice), trial_(trial), formulas_(dice, trial, is_large) {
    const Shape shared = formulas_.shape();
    for (int i = 0; i < 3; ++i) {
      const Shape shape = dice.one_in(2) ? shared : formulas_.shape();
      formulas_.new_variable(shape, formulas_.dtype());
    }
  }

  Program steps(Index count, int nesting) {
    std::vector<Program> list;
    while (count-- > 0)
      list.push_back(nesting > 0 && dice_.one_in(4) ? control(nesting - 1) : step());
    return sequence(list);
  }

  // Some storages stay unmapped, some are mapped in part, and some twice over.
  void map_storages() {
    for (const auto* storages : {&formulas_.variables, &formulas_.fixed}) {
      for (const Tensor& storage : *storages) {
        if (dice_.one_in(2)) trial_.offer_mapping(storage, dice_.below(1 << 30));
        if (!dice_.one_in(4)) continue;
        const Tensor view = dice_.writable_view(storage);
        trial_.offer_mapping(view, dice_.below(1 << 30));
      }
    }
  }

 private:
  // The larger of two, since the many small variables that formulas add make dull destinations.
  Tensor next_written() {
    const Tensor a = dice_.pick(formulas_.variables), b = dice_.pick(formulas_.variables);
    const Tensor& larger = a.size() > b.size() ? a : b;
    formulas_.favour(larger);
    return larger;
  }

  Tensor destination() { return dice_.writable_view(next_written()); }

  Tensor value_for(const Tensor& view) {
    const Shape& shape = view.shape();
    const int dropped = dice_.one_in(6) ? dice_.axis(shape.size() + 1) : 0;
    const DType other = formulas_.dtype();
    const DType dtype =
        kind_of(other) <= kind_of(view.dtype()) && dice_.one_in(4) ? other : view.dtype();
    const Tensor value = formulas_.formula(Shape(shape.begin() + dropped, shape.end()), dtype,
                                           dice_.pick({0, 1, 2, 2, 3, 3}));
    // A constant that does not fit is refused without a cast.
    return detail::node_of("assign", value)->as<detail::Constant>() ? cast(value, view.dtype())
                                                                    : value;
  }

  // Two variables, or two parts of one, that are often each other's source.
  std::pair<Tensor, Tensor> disjoint_destinations() {
    const Tensor a = next_written();
    if (a.ndim() == 0 || dice_.one_in(2)) return {a, formulas_.new_variable(a.shape(), a.dtype())};
    const int axis = dice_.axis(a.ndim());
    const Index half = a.shape()[axis] / 2;
    if (half > 0 && dice_.one_in(2)) {
      return {a.slice(axis, {0, 2 * half, 2}), a.slice(axis, {1, 2 * half, 2})};
    }
    return {a.slice(axis, {0, half}), a.slice(axis, {half, 2 * half})};
  }

  Program step() {
    const Index choice = dice_.below(14);
    if (choice == 0) return trial_.stream_out(value_for(destination()));
    if (choice == 1) return trial_.stream_in(destination());
    if (choice < 5) {
      const auto [a, b] = disjoint_destinations();
      if (choice == 2) {
        const Tensor both = dice_.writable_view(stack({a, b}, dice_.axis(a.ndim() + 1)));
        return trial_.offer(assign(both, value_for(both)));
      }
      const Tensor next = dice_.one_in(3) ? b : value_for(a);
      return trial_.offer(assign({{a, next}, {b, dice_.one_in(2) ? a : value_for(b)}}));
    }
    const Tensor view = destination();
    const bool scatters = choice == 5 && view.ndim() > 0 && view.size() > 0;
    return trial_.offer(assign(view, scatters ? formulas_.scattered(view, 1) : value_for(view)));
  }

  Program control(int nesting) {
    const Program body = steps(dice_.between(1, 2), nesting);
    switch (dice_.below(4)) {
      case 0: {
        const Program otherwise = steps(dice_.below(2), nesting);
        const Shape one_element(dice_.below(2), 1);
        return if_else(formulas_.formula(one_element, dice_.pick({boolean, i32, f32}), 2), body,
                       otherwise);
      }
      case 1: {
        const Tensor passes = formulas_.fixed.emplace_back(trial_.variable(i32, {}, {0}));
        const Tensor limit = formulas_.indices({}, 4);
        return {assign(passes, 0), while_loop(passes < limit, {body, assign(passes, passes + 1)})};
      }
      default:
        return repeat(dice_.pick({0, 1, 2, 3, 3, 4, 5}), body);
    }
  }

  Dice& dice_;
  Trial& trial_;
  Formulas formulas_;
};

Trial generate(Index seed, const std::set<int>& left_out, bool is_large) {
  Dice dice(seed);
  const Index tiles = dice.pick({1, 2, 3, 4, 6, 7, 16});
  const Index chips = dice.pick({1, 1, 2});
  Trial trial(dice.one_in(10) ? Target::preset("wormhole", chips) : Target::uniform(tiles, chips),
              left_out);
  Programs programs(dice, trial, is_large);
  const Program main = programs.steps(dice.between(2, 5), 2);
  if (!dice.one_in(5)) programs.map_storages();
  trial.finish(main, dice.pick({1, 1, 2, 3}));
  return trial;
}

}  // namespace

Trial random_program(Index seed, const std::set<int>& left_out) {
  return generate(seed, left_out, false);
}

Trial random_large_program(Index seed, const std::set<int>& left_out) {
  return generate(seed, left_out, true);
}

}  // namespace tilewright::testing
