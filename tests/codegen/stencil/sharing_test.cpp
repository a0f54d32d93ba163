// Arithmetic that a stencil repeats at several shifts is computed once.
#include <boost/test/unit_test.hpp>

#include "tests/support/model/modelled_gpu.hpp"

using namespace tilewright;
using namespace tilewright::testing;

namespace {

// A flux that leans on the zeros beyond a wall is not zero there itself.
void check_fluxes_at_walls(Index seed) {
  RandomInputs random(seed);
  Dice& dice = random.dice;
  Shape cells{dice.between(5, 9), dice.pick({16, 19, 32})};
  if (dice.one_in(2)) cells.insert(cells.begin(), dice.between(4, 7));
  const Tensor u = random.input(f32, cells);
  const Boundary boundary = dice.one_in(4) ? dice.boundary() : Boundary::constant(0);
  const auto face = [](const Tensor& left, const Tensor& right) {
    return (left + 2 * right + 1) / (1 + abs(left - right)) * 0.1;
  };

  Tensor next = u;
  for (std::size_t axis = 0; axis < cells.size(); ++axis) {
    const auto along = [&](const Tensor& x, Index by) {
      Shape offsets(cells.size());
      offsets[axis] = by;
      return shift(x, offsets, boundary);
    };
    const Index by = dice.pick({-2, -1, -1, 1, 1, 2});
    const Tensor flux = face(along(u, by), u);
    next = next + flux -
           (dice.one_in(2) ? face(u, along(u, -by)) : along(flux, dice.pick({by, by, -by})));
  }
  random.graph.add_program("main", repeat(2, assign(u, next)));
  const Index sharing = dice.pick({2, 3, 3});
  const Schedule schedule{
      .form = seed % 2 == 0 ? DeviceKind::cpu : DeviceKind::gpu,
      .all = {
          {"steps_per_pass", dice.between(1, 2)}, {"passes_per_launch", 1}, {"sharing", sharing}}};
  BOOST_TEST(random.check(run_on_opencl, schedule).took("sharing", sharing));
}

}  // namespace

BOOST_AUTO_TEST_SUITE(shared_fluxes)

BOOST_AUTO_TEST_CASE(at_walls) { for_each_seed(10, check_fluxes_at_walls); }

BOOST_AUTO_TEST_SUITE_END()
