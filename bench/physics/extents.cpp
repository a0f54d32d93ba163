// The heat equation in five spellings, on extents of three kinds.
#include <fmt/core.h>

#include <algorithm>

#include "bench/harness/windows.hpp"
#include "bench/physics/heat.hpp"
#include "bench/suites.hpp"

namespace bench {
namespace {

using tw::Boundary, tw::Program, tw::assign;

constexpr Index heat_steps = 24;

enum class Walls { zero, fixed, periodic, clamped };

struct Spelling {
  const char* name;
  Walls walls;
  Program (*step)(const Tensor&);
};

struct ExtentKind {
  const char* name;
  bool (*holds)(Index);
};

bool is_prime(Index n) {
  for (Index divisor = 2; divisor * divisor <= n; ++divisor)
    if (n % divisor == 0) return false;
  return true;
}

// A periodic window's outer cells are never compared, so it needs no rule of its own.
void plain_step(Window<float>& box, Walls walls) {
  const std::vector<float> before = box.fields[0];
  const Shape& n = box.extents;
  const Shape strides{n[1] * n[2], n[2], 1};
  Shape index(3);
  for (Index at = 0; at < volume(n); ++at, next_index(index, n)) {
    float ring = 0;
    bool on_face = false;
    for (int axis = 0; axis < 3; ++axis) {
      for (const Index by : {1, -1}) {
        const bool outside = index[axis] + by < 0 || index[axis] + by >= n[axis];
        on_face |= outside;
        if (!outside)
          ring += before[at + by * strides[axis]];
        else if (walls == Walls::clamped)
          ring += before[at];
      }
    }
    if (walls != Walls::fixed || !on_face)
      box.fields[0][at] = before[at] + 0.1F * (ring - 6 * before[at]);
  }
}

void measure_heat(Trial& trial, const Spelling& spelling, const ExtentKind& kind) {
  Shape cells = trial.sized({512, 512, 512}, 3);
  for (Index& extent : cells) {
    extent = std::max(trial.draw(extent * 9 / 10, extent * 11 / 10), 2 * heat_steps + 8);
    while (!kind.holds(extent)) ++extent;
  }
  const Tensor u = trial.input(cells);
  trial.count_bytes(u);
  trial.record.bytes *= heat_steps;
  trial.record.unit = Unit::gigacells;
  trial.record.work = static_cast<double>(heat_steps * u.size());
  trial.start(tw::repeat(heat_steps, spelling.step(u)));
  check_windows<float>(trial, {u}, {heat_steps, spelling.walls == Walls::periodic},
                       [&](Window<float>& box) {
                         for (Index step = 0; step < heat_steps; ++step)
                           plain_step(box, spelling.walls);
                       });
  trial.time();
}

}  // namespace

Cases extent_cases() {
  using U = const Tensor&;
  const std::vector<Spelling> spellings{
      {"shift", Walls::zero, [](U u) { return assign(u, heated(u, Boundary::constant(0))); }},
      {"interior", Walls::fixed, [](U u) { return assign(interior(u), heated_interior(u)); }},
      {"pad", Walls::zero,
       [](U u) {
         return assign(u, heated_interior(pad(u, {{1, 1}, {1, 1}, {1, 1}}, Boundary::constant(0))));
       }},
      {"periodic", Walls::periodic, [](U u) { return assign(u, heated(u, Boundary::periodic())); }},
      {"clamped", Walls::clamped, [](U u) { return assign(u, heated(u, Boundary::clamp())); }}};
  const std::vector<ExtentKind> kinds{{"even", [](Index n) { return n % 2 == 0; }},
                                      {"odd", [](Index n) { return n % 2 == 1 && !is_prime(n); }},
                                      {"prime", is_prime}};
  Cases cases;
  for (const Spelling& spelling : spellings) {
    for (const ExtentKind& kind : kinds) {
      cases.push_back({fmt::format("extents/{}-{}", spelling.name, kind.name),
                       [=](Trial& trial) { measure_heat(trial, spelling, kind); }});
    }
  }
  return cases;
}

}  // namespace bench
