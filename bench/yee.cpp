#include "bench/cpu_loops.hpp"
#include "bench/harness/timing.hpp"
#include "bench/harness/windows.hpp"
#include "bench/suites.hpp"

namespace bench {
namespace {

// The source adds a sawtooth to Ez at the centre, which plain loops can match to the bit.
constexpr Index period = 17;
auto sawtooth(const auto& phase) { return phase * 0.125F - 1; }

template <class Real>
void run_yee(Trial& trial, tw::DType dtype, const Shape& cells, bool with_source) {
  const Index steps = trial.on_cpu() ? 12 : 24;
  const Shape centre = {cells[0] / 2, cells[1] / 2, cells[2] / 2};
  const examples::Yee yee(trial.graph, dtype, cells);
  tw::Program source;
  if (with_source) {
    const Tensor time = trial.graph.variable("time", tw::i32, {});
    const Tensor point = yee.e[2][centre[0]][centre[1]][centre[2]];
    source = {tw::assign(point, point + sawtooth(tw::cast(time % period, dtype))),
              tw::assign(time, time + 1)};
  }

  Record& record = trial.record;
  record.inputs.assign(9, {cells, dtype});
  record.unit = Unit::gigacells;
  record.work = static_cast<double>(steps * volume(cells));
  trial.count_bytes(yee.e[0], static_cast<double>(steps * (9 + 6)));
  trial.peers_run("yee", fmt::format(R"("steps": {}, "source": {})", steps, with_source));
  trial.prepare(yee.randomise(trial.setup().conditions.seed));
  trial.start(tw::repeat(steps, {yee.step, source}));

  check_windows<Real>(trial, yee.variables(), {steps}, [&](Window<Real>& box) {
    Shape point(3);
    bool holds_source = with_source;
    for (int axis = 0; axis < 3; ++axis) {
      point[axis] = centre[axis] - box.origin[axis];
      holds_source = holds_source && point[axis] >= 0 && point[axis] < box.extents[axis];
    }
    examples::YeeLoops<Real> loops(box.extents, box.fields);
    for (Index step = 0; step < steps; ++step) {
      cpu::step(loops);
      if (holds_source) {
        loops.e[2][flat_index(box.extents, point)] += sawtooth(static_cast<Real>(step % period));
      }
    }
    std::ranges::copy(loops.e, box.fields.begin());
    std::ranges::copy(loops.h, box.fields.begin() + 3);
  });
  trial.time();

  if (!trial.on_cpu()) return;
  examples::YeeLoops<Real> loops(trial.engine(), yee);
  record.peers[cpu::peer] = static_cast<double>(steps) * median_seconds([&] { cpu::step(loops); });
}

}  // namespace

void yee_case(Trial& trial, tw::DType dtype, const Shape& cells, bool with_source) {
  (dtype == tw::f64 ? run_yee<double> : run_yee<float>)(trial, dtype, cells, with_source);
}

}  // namespace bench
