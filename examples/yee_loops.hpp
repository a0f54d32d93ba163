// The update of yee.hpp as plain loops, to check it and to race it.
#pragma once

#include "examples/yee.hpp"

namespace examples {

template <class Real>
class YeeLoops {
 public:
  // `variables` are row-major, in the order of Yee::variables.
  YeeLoops(const tw::Shape& shape, std::vector<std::vector<Real>> variables)
      : cells(shape), wall_(shape[2]) {
    for (int axis = 0; axis < 3; ++axis) {
      e[axis] = std::move(variables[axis]);
      h[axis] = std::move(variables[3 + axis]);
      ce[axis] = std::move(variables[6 + axis]);
    }
  }
  // Starts from what the engine holds.
  YeeLoops(tw::Engine& engine, const Yee& yee) : YeeLoops(yee.e[0].shape(), read(engine, yee)) {}

  void step() {
    for (tw::Index x = 0; x < cells[0]; ++x) update_h(x);
    for (tw::Index x = 0; x < cells[0]; ++x) update_e(x);
  }

  // One plane of each half step. Planes may be updated in parallel.
  void update_h(tw::Index x) {
    const auto c = static_cast<Real>(Yee::courant);
    for (tw::Index y = 0; y < cells[1]; ++y) {
      const Real *ex = row(e[0], x, y), *ex_y = row(e[0], x, y + 1);
      const Real *ey = row(e[1], x, y), *ey_x = row(e[1], x + 1, y);
      const Real *ez = row(e[2], x, y), *ez_x = row(e[2], x + 1, y), *ez_y = row(e[2], x, y + 1);
      Real *hx = row(h[0], x, y), *hy = row(h[1], x, y), *hz = row(h[2], x, y);
      const auto update = [&](tw::Index z, Real ex_z, Real ey_z) {
        hx[z] -= c * ((ez_y[z] - ez[z]) - (ey_z - ey[z]));
        hy[z] -= c * ((ex_z - ex[z]) - (ez_x[z] - ez[z]));
        hz[z] -= c * ((ey_x[z] - ey[z]) - (ex_y[z] - ex[z]));
      };
      const tw::Index last = cells[2] - 1;
#pragma omp simd
      for (tw::Index z = 0; z < last; ++z) update(z, ex[z + 1], ey[z + 1]);
      update(last, 0, 0);
    }
  }

  void update_e(tw::Index x) {
    for (tw::Index y = 0; y < cells[1]; ++y) {
      const Real *hx = row(h[0], x, y), *hx_y = row(h[0], x, y - 1);
      const Real *hy = row(h[1], x, y), *hy_x = row(h[1], x - 1, y);
      const Real *hz = row(h[2], x, y), *hz_x = row(h[2], x - 1, y), *hz_y = row(h[2], x, y - 1);
      const Real *cx = row(ce[0], x, y), *cy = row(ce[1], x, y), *cz = row(ce[2], x, y);
      Real *ex = row(e[0], x, y), *ey = row(e[1], x, y), *ez = row(e[2], x, y);
      const auto update = [&](tw::Index z, Real hx_z, Real hy_z) {
        ex[z] += cx[z] * ((hz[z] - hz_y[z]) - (hy[z] - hy_z));
        ey[z] += cy[z] * ((hx[z] - hx_z) - (hz[z] - hz_x[z]));
        ez[z] += cz[z] * ((hy[z] - hy_x[z]) - (hx[z] - hx_y[z]));
      };
      const tw::Index end = cells[2];
      update(0, 0, 0);
#pragma omp simd
      for (tw::Index z = 1; z < end; ++z) update(z, hx[z - 1], hy[z - 1]);
    }
  }

  tw::Shape cells;
  std::array<std::vector<Real>, 3> e, h, ce;

 private:
  static std::vector<std::vector<Real>> read(tw::Engine& engine, const Yee& yee) {
    std::vector<std::vector<Real>> values;
    for (const tw::Tensor& variable : yee.variables())
      values.push_back(engine.read<Real>(variable));
    return values;
  }

  Real* row(std::vector<Real>& field, tw::Index x, tw::Index y) {
    const bool inside = x >= 0 && x < cells[0] && y >= 0 && y < cells[1];
    return inside ? &field[(x * cells[1] + y) * cells[2]] : wall_.data();
  }

  std::vector<Real> wall_;  // a row of zeros
};

}  // namespace examples
