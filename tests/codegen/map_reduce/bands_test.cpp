// A CPU's walk through a stencil that is not blocked in time.
#include <boost/test/unit_test.hpp>

#include "codegen/driver.hpp"
#include "codegen/padded_rows.hpp"
#include "codegen/shard_module.hpp"
#include "mapping/devices/places.hpp"
#include "tests/support/checks.hpp"
#include "tests/support/model/modelled_gpu.hpp"

using namespace tilewright;
using namespace tilewright::testing;

namespace {

// The neighbours up to `reach` away along the last three axes.
Tensor star(const Tensor& u, Index reach, const Boundary& boundary = Boundary::constant(0)) {
  Tensor total = u;
  for (int axis = u.ndim() - 3; axis < u.ndim(); ++axis) {
    for (Index by = -reach; by <= reach; ++by) {
      Shape offset(u.ndim());
      offset[axis] = by;
      if (by != 0) total = shift(u, offset, boundary) - total;
    }
  }
  return total;
}

detail::DeviceCode code_for(const Shape& cells, Index reach, const detail::DeviceTraits& cpu) {
  Graph graph;
  const Tensor u = graph.variable("u", f32, cells);
  graph.add_program("main", assign(graph.variable("v", f32, cells), star(u, reach)));
  using namespace detail;
  Module module = module_of(plan_for_one_device(dataflow_of(graph)));
  return generate(with_padded_rows(std::move(module), cpu, {}), cpu, {}, true);
}

}  // namespace

BOOST_AUTO_TEST_SUITE(bands)

BOOST_AUTO_TEST_CASE(cover_any_extents_once) {
  for_each_seed(6, [](Index seed) {
    RandomInputs random(seed);
    Dice& dice = random.dice;
    Shape cells{dice.pick({5, 33, 71}), dice.between(5, 13), dice.between(17, 50)};
    if (seed % 3 == 2) cells.insert(cells.begin(), 2);
    const DType dtype = dice.pick({f32, f64, i32, i64});
    const Tensor u = random.input(dtype, cells), v = random.input(dtype, cells);
    random.graph.add_program("main", assign(v, v + star(u, dice.between(1, 2), dice.boundary())));
    const Index rows = dice.between(1, 6);
    const Schedule schedule{
        .form = DeviceKind::cpu,
        .all = {{"band_rows", rows}, {"vector_width", detail::size_of(dtype) == 4 ? 16 : 8}}};
    BOOST_TEST(random.check(run_on_opencl, schedule).took("band_rows", rows));
  });
}

BOOST_AUTO_TEST_CASE(are_taken_when_planes_overflow_the_cache_and_all_cores_stay_busy) {
  const auto rows_for = [](const Shape& cells, Index cores) {
    const detail::DeviceTraits cpu{
        .kind = DeviceKind::cpu, .compute_units = cores, .local_bytes = 1 << 20};
    return code_for(cells, 4, cpu).decisions.at("v").outcomes.at("band_rows").values.at(0);
  };
  const Index rows = rows_for({301, 333, 290}, 4), ten_rows_bytes = Index{10} * 290 * 4;
  BOOST_TEST(rows >= 16);
  BOOST_TEST(rows * ten_rows_bytes <= 1 << 20);
  BOOST_TEST(rows_for({3001, 50, 290}, 4) == 0);
  BOOST_TEST(rows_for({20, 333, 290}, 64) == 0);
}

BOOST_AUTO_TEST_CASE(only_a_wide_stencil_s_long_rows_are_aligned_and_only_for_avx512) {
  const auto pitch_for = [](Index row, Index reach, Index vector_bytes) {
    const detail::DeviceTraits cpu{.kind = DeviceKind::cpu, .vector_bytes = vector_bytes};
    const std::vector<detail::Buffer> arrays = code_for({120, 130, row}, reach, cpu).arrays;
    return std::ranges::find(arrays, "u", &detail::Buffer::name)->row_pitch;
  };
  BOOST_TEST(pitch_for(197, 4, 64) == 208);
  BOOST_TEST(pitch_for(197, 4, 32) == 0);
  BOOST_TEST(pitch_for(197, 1, 64) == 0);
  BOOST_TEST(pitch_for(99, 4, 64) == 0);
}

BOOST_AUTO_TEST_SUITE_END()
