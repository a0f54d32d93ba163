// The Maxwell solvers against theory, and against each other.
#include <fmt/core.h>

#include <boost/test/unit_test.hpp>
#include <numbers>

#include "examples/maxwell/scene/materials.hpp"
#include "examples/maxwell/solvers/fdfd.hpp"
#include "examples/maxwell/solvers/fdtd.hpp"
#include "tests/examples/maxwell_support.hpp"
#include "tests/support/dice.hpp"

namespace tilewright::testing {
namespace {

using namespace maxwell;
using std::numbers::pi;

// Every feature at once, on a grid whose sizes divide nothing.
Scene busy_scene() { return scene_at("busy_scene.json"); }

// The strongest frequency within 3% of a guess.
double peak_near(double guess, const std::vector<double>& series, double time_step) {
  std::pair<double, double> best{0, 0};
  for (int i = -300; i <= 300; ++i) {
    const double frequency = guess * (1 + i * 1e-4);
    std::complex<double> sum = 0;
    for (std::size_t n = 0; n < series.size(); ++n) {
      const double window = std::pow(std::sin(pi * n / series.size()), 2);
      sum += series[n] * window * std::polar(1.0, 2 * pi * frequency * n * time_step);
    }
    best = std::max(best, {std::abs(sum), frequency});
  }
  return best.second;
}

// Airy's formula, for the slab of slab.json.
double slab_transmission(double frequency) {
  const double index = 2;
  const double contrast = (index - 1 / index) / 2;
  return 1 / (1 + std::pow(contrast * std::sin(2 * pi * frequency * index * 0.5), 2));
}

Values outcome(Fdtd& fdtd) {
  Values all = values_of(fdtd.series(0));
  for (const Fields& fields : {fdtd.fields(), fdtd.spectrum(0)}) {
    for (const Tensor& field : fields.tensors) {
      std::ranges::copy(read(fdtd.engine(), field), std::back_inserter(all));
    }
  }
  return all;
}

// An array that the program of version 1 saved.
Values stored_result(const std::string& name, const Tensor& like) {
  Graph graph;
  const Tensor values = graph.variable("values", like.dtype(), like.shape());
  Engine host(graph, {.backend = Backend::reference});
  host.load(values, TEST_FOLDER "/examples/version_1/pulse_results/" + name + ".npy");
  return read(host, values);
}

}  // namespace

BOOST_AUTO_TEST_SUITE(maxwell_physics)

BOOST_AUTO_TEST_CASE(a_metal_box_rings_at_its_resonances) {
  const Scene scene = scene_at("../../examples/scenes/cavity.json");
  Fdtd fdtd(scene, f32, one_tile(), simulated);
  fdtd.advance(*scene.steps);
  for (const Shape& mode : {Shape{1, 1, 0}, Shape{1, 2, 0}, Shape{2, 1, 1}}) {
    const double theory = std::hypot(mode[0] / 1.0, mode[1] / 0.8, mode[2] / 0.6) / 2;
    const double found = peak_near(theory, fdtd.series(0), scene.time_step);
    BOOST_TEST_MESSAGE("mode " << text(mode) << ": " << found << ", in theory " << theory);
    BOOST_TEST(found == theory, boost::test_tools::tolerance(0.005));
  }
}

BOOST_AUTO_TEST_CASE(a_slab_transmits_as_airy_says) {
  const Scene scene = scene_at("../../examples/scenes/slab.json");
  const Monitor& monitor = scene.monitors[0];
  Fdtd fdtd(scene, f32, one_tile(), simulated);
  fdtd.advance(*scene.steps);
  const auto fluxes = fdtd.engine().read<double>(flux(scene, monitor, fdtd.spectrum(0)));
  for (std::size_t i = 0; i < fluxes.size(); ++i) {
    const double frequency = monitor.frequencies[i];
    Fdfd fdfd(scene, frequency, c128, one_tile(), simulated);
    BOOST_TEST(fdfd.solve(1e-6, 5000).residual <= 1e-6);
    const auto steady = fdfd.engine().item<double>(flux(scene, monitor, fdfd.spectrum(monitor)));
    const double theory = slab_transmission(frequency) * incident_flux;
    BOOST_TEST_MESSAGE(fmt::format("frequency {:.2f}: FDTD is off by {:.3f}%, FDFD by {:.3f}%",
                                   frequency, 100 * (fluxes[i] / theory - 1),
                                   100 * (steady / theory - 1)));
    BOOST_TEST(fluxes[i] == theory, boost::test_tools::tolerance(0.01));
    BOOST_TEST(steady == theory, boost::test_tools::tolerance(0.01));
  }
}

// The same pulse on a grid so large that no echo returns in time shows what the PML adds. The
// probes lie two cells from it, by a side and in a corner.
BOOST_AUTO_TEST_CASE(the_pml_reflects_under_minus_60_db) {
  const auto probed = [](Index cells, std::string_view component) {
    Fdtd fdtd(scene_of(fmt::format(R"({{"cells": [{0}, {0}], "cell_size": 1,
      "sources": [{{"component": "{3}", "center": [{1}, {1}], "frequency": 0.05, "bandwidth": 0.12}}],
      "probes": [{{"name": "side", "component": "{3}", "center": [{2}, {1}]}},
                 {{"name": "corner", "component": "{3}", "center": [{2}, {2}]}}]}})",
                                   cells, cells / 2, cells / 2 + 13, component)),
              f64, one_tile(), simulated);
    fdtd.advance(260);
    return std::array{fdtd.series(0), fdtd.series(1)};
  };
  for (const std::string_view component : {"ez", "hz"}) {
    const auto small = probed(50, component);
    const auto large = probed(210, component);
    for (std::size_t probe = 0; probe < 2; ++probe) {
      double echo = 0;
      for (std::size_t n = 0; n < large[probe].size(); ++n) {
        echo = std::max(echo, std::abs(small[probe][n] - large[probe][n]));
      }
      const double decibels = 20 * std::log10(echo / std::ranges::max(large[probe]));
      BOOST_TEST_MESSAGE(component << ", probe " << probe << ": " << decibels << " dB");
      BOOST_TEST(decibels < -60);
    }
  }
}

BOOST_AUTO_TEST_CASE(the_two_solvers_agree_in_three_dimensions) {
  const Scene scene = busy_scene();
  Fdtd fdtd(scene, f64, one_tile(), simulated);
  fdtd.advance(1500);
  Fdfd fdfd(scene, scene.monitors[0].frequencies[0], c128, one_tile(), simulated);
  BOOST_TEST(fdfd.solve(1e-4, 5000).residual <= 1e-4);
  const auto all = [](Engine& engine, const Fields& fields) {
    return engine.read<std::complex<double>>(stack({fields.tensors.begin(), fields.tensors.end()}));
  };
  const auto pulsed = all(fdtd.engine(), fdtd.spectrum(0));
  const auto steady = all(fdfd.engine(), fdfd.spectrum(scene.monitors[0]));
  double error = 0;
  double total = 0;
  for (std::size_t i = 0; i < steady.size(); ++i) {
    error += std::norm(pulsed[i] - steady[i]);
    total += std::norm(steady[i]);
  }
  BOOST_TEST_MESSAGE("relative difference " << std::sqrt(error / total));
  BOOST_TEST(std::sqrt(error / total) < 0.02);
}

BOOST_AUTO_TEST_CASE(a_sphere_across_a_periodic_wall_keeps_its_volume) {
  const Scene scene = scene_of(R"({"cells": [24, 24, 24], "cell_size": 1, "walls": "periodic",
    "objects": [{"shape": "sphere", "center": [1.3, 22, 9.1], "radius": 8, "permittivity": 1.01}],
    "sources": [{"component": "ez", "center": [0, 0, 0], "frequency": 0.05}]})");
  double volume = 0;
  for (const double value : sample_material(scene, {}, scene.whole())) volume += (value - 1) / 0.01;
  BOOST_TEST(volume == 4 * pi * 512 / 3, boost::test_tools::tolerance(0.01));
}

BOOST_AUTO_TEST_SUITE_END()

BOOST_AUTO_TEST_SUITE(maxwell_tools)

BOOST_AUTO_TEST_CASE(scenes_that_differ_in_numbers_and_positions_have_the_same_kernels) {
  Dice dice(5);
  const auto source_of = [&] {
    const auto number = [&](double least, double most) {
      return least + (most - least) * static_cast<double>(dice.below(17)) / 16;
    };
    const auto point = [&] {
      return fmt::format("[{}, {}, {}]", number(1, 2), number(1, 2), number(0, 2));
    };
    const maxwell::Scene scene = scene_of(fmt::format(
        R"({{"version": 1, "cells": [40, 36, 32], "cell_size": 0.1, "walls": ["pml", "metal", "periodic"],
        "pml_cells": 6, "background": {{"permittivity": {}}}, "steps": 9,
        "objects": [{{"shape": "sphere", "center": {}, "radius": {}, "permittivity": {}}}],
        "sources": [{{"component": "ez", "center": {}, "frequency": {}, "amplitude": {}}},
                    {{"component": "hx", "center": {}, "size": [0.5, 0, 0], "frequency": 1}}],
        "probes": [{{"name": "p", "component": "hy", "center": {}}}],
        "monitors": [{{"name": "m", "center": {}, "size": [0, 1, 1], "frequencies": [{}]}}]}})",
        number(1, 2), point(), number(0.3, 0.6), number(3, 4), point(), number(0.5, 1),
        number(1, 9), point(), point(), point(), number(0.5, 1)));
    Graph graph;
    const maxwell::FdtdGraph fdtd(graph, scene, f32, maxwell::Parameters::Kind::variables);
    return opencl_source(graph);
  };
  const std::string first = source_of();
  for (int other = 0; other < 6; ++other) BOOST_TEST((source_of() == first));
}

BOOST_AUTO_TEST_CASE(a_restart_on_any_backend_ends_with_the_same_bits) {
  const Scratch folder;
  Fdtd whole(busy_scene(), f32, {}, {.backend = Backend::reference});
  whole.advance(23);
  whole.save_checkpoint(folder / "state");
  whole.advance(20);
  for (const Backend backend : all_backends()) {
    BOOST_TEST_INFO_SCOPE(name_of(backend));
    Fdtd resumed(busy_scene(), f32, Graph(Target::uniform(6)), options_for(backend));
    resumed.restore_checkpoint(folder / "state");
    resumed.advance(20);
    check_values(outcome(resumed), outcome(whole));
  }
}

// The files in version_1 were written by the program of that version: a checkpoint in the middle of
// the pulse, and the results of a run without a stop.
BOOST_AUTO_TEST_CASE(a_version_1_checkpoint_ends_as_its_own_run_did) {
  const Scratch folder;
  const Scene file = scene_at("version_1/pulse.json");
  const std::filesystem::path old = TEST_FOLDER "/examples/version_1/pulse.checkpoint";
  CHECK_ERROR(Fdtd(file, f32, one_tile(), simulated).restore_checkpoint(old), "other cells");
  Fdtd migrated(scene_to_resume(file, old), f32, one_tile(), simulated);
  migrated.restore_checkpoint(old);
  BOOST_TEST(migrated.steps_done() == 77);
  migrated.advance(10);
  BOOST_TEST(migrated.doubts()[0][0] != "");
  migrated.save_checkpoint(folder / "state");

  const Scene scene = scene_to_resume(file, folder / "state");
  Fdtd fdtd(scene, f32, one_tile(), simulated);
  fdtd.restore_checkpoint(folder / "state");
  fdtd.advance(*scene.steps - 87);
  BOOST_TEST(fdtd.doubts()[0] == std::vector<Doubt>(2));
  const Fields seen = monitored(scene, scene.monitors[0], fdtd.spectrum(0));
  const auto check = [&](const std::string& name, const Tensor& values, double tolerance = 0) {
    check_values(read(fdtd.engine(), values), stored_result(name, values), tolerance);
  };
  check("ez", fdtd.fields()[component_named("ez")]);
  check("probe-spot", constant({*scene.steps}, fdtd.series(0)));
  check("monitor-plane", stack({seen.tensors.begin(), seen.tensors.end()}, 1), 1e-12);
  check("flux-plane", constant({2}, fluxes_of(scene, fdtd)), 1e-8);
}

// The two compilers' programs stored the PML's memories in different orders.
BOOST_AUTO_TEST_CASE(a_version_1_checkpoint_opens_whichever_compiler_built_its_program) {
  Scene scene = scene_at("version_1/corner.json");
  scene.snapped = true;
  Fdtd whole(scene, f32, one_tile(), simulated);
  whole.advance(70);
  for (const std::string compiler : {"gcc", "clang"}) {
    Fdtd resumed(scene, f32, one_tile(), simulated);
    resumed.restore_checkpoint(TEST_FOLDER "/examples/version_1/corner_" + compiler +
                               ".checkpoint");
    resumed.advance(70 - resumed.steps_done());
    const Component hz = component_named("hz");
    check_values(read(resumed.engine(), resumed.fields()[hz]),
                 read(whole.engine(), whole.fields()[hz]));
  }
}

BOOST_AUTO_TEST_CASE(a_version_1_checkpoint_of_a_continuous_source_settles_anew) {
  const std::filesystem::path old = TEST_FOLDER "/examples/version_1/continuous.checkpoint";
  const Scene scene = scene_to_resume(scene_at("version_1/continuous.json"), old);
  Fdtd fdtd(scene, f64, one_tile(), simulated);
  fdtd.restore_checkpoint(old);
  BOOST_TEST(fdtd.doubts()[0][0] != "");
  fdtd.advance(*scene.steps - fdtd.steps_done());
  BOOST_TEST(fdtd.doubts()[0][0] == "");
  BOOST_TEST(fluxes_of(scene, fdtd)[0] == incident_flux, boost::test_tools::tolerance(0.015));
}

BOOST_AUTO_TEST_CASE(a_checkpoint_that_does_not_fit_is_refused) {
  const Scratch folder;
  const Options options{.backend = Backend::reference};
  Scene scene = busy_scene();
  Fdtd fdtd(scene, f32, {}, options);
  fdtd.save_checkpoint(folder / "state");
  const std::string bytes = contents(folder / "state");
  CHECK_ERROR(fdtd.restore_checkpoint(folder.file("cut", bytes.substr(0, bytes.size() - 1))),
              "cut short");
  CHECK_ERROR(fdtd.restore_checkpoint(folder.file("other", "{}")), "is not a");
  CHECK_ERROR(
      fdtd.restore_checkpoint(folder.file("newer", "tilewright-fdtd checkpoint, version 3")),
      "version 3");
  CHECK_ERROR(Fdtd(scene, f64, {}, options).restore_checkpoint(folder / "state"), "--dtype f32");
  scene.identity += " ";
  CHECK_ERROR(Fdtd(scene, f32, {}, options).restore_checkpoint(folder / "state"), "another scene");

  CHECK_ERROR(fdtd.save_checkpoint(folder / "state" / "below"), "save", "below");
  BOOST_TEST((contents(folder / "state") == bytes));
}

BOOST_AUTO_TEST_CASE(an_unfinished_solve_keeps_its_best_field) {
  for (const Index iterations : {40, 55}) {
    const Convergence course =
        Fdfd(busy_scene(), 0.4, c128, one_tile(), simulated).solve(1e-9, iterations);
    BOOST_TEST(std::ssize(course.history) == iterations + 1);
    BOOST_TEST(course.residual < course.history.back());
    BOOST_TEST(course.residual == std::ranges::min(course.history),
               boost::test_tools::tolerance(1e-9));
  }
}

BOOST_AUTO_TEST_CASE(a_bad_scene_is_refused_by_name) {
  const auto with = [](const std::string& top, const std::string& source = R"("center": [1, 1])") {
    return scene_of(R"({"cells": [40, 40.0], "cell_size": 0.1, )" + top +
                    R"("sources": [{"component": "ez", "frequency": 1, )" + source + "}]}");
  };
  BOOST_TEST(with("").identity ==
             with(R"("steps": 5,)", "\r\n\"center\": [1.0, 1] // m\n").identity);
  const std::string reordered = R"({"sources": [{"center": [1, 1], "frequency": 1.0,
      "component": "ez"}], "cell_size": 0.1, "cells": [40, 40]})";
  BOOST_TEST(with("").identity == scene_of("\xEF\xBB\xBF" + reordered).identity);
  CHECK_ERROR(with(R"("wall": "metal",)"), "scene.json", "unknown key \"wall\"", "walls");
  CHECK_ERROR(with("", R"("centre": [1, 1])"), "sources[0]", "\"centre\"");
  CHECK_ERROR(with(R"("time_step": 0.08,)"), "time_step", "unstable", "0.0707");
  CHECK_ERROR(with("", R"("center": [1, 4.5])"), "sources[0].center", "outside", "y is 4.5");
  CHECK_ERROR(with("", R"("center": [0, 1])"), "sources[0]", "wall");
  CHECK_ERROR(with("", R"("center": [1, 1, 1])"), "center", "list of 2");
  CHECK_ERROR(with(R"("pml_cells": 20,)"), "cells[0]", "PML");
  CHECK_ERROR(with(R"("objects": [{"shape": "cone"}],)"), "objects[0].shape", "cylinder");
  CHECK_ERROR(with(R"("background": {"permittivity": -1},)"), "background.permittivity");
  CHECK_ERROR(with(R"("probes": [{"name": "../a"}],)"), "probes[0].name", "slash");
  CHECK_ERROR(with(R"("cell_size": 0.2,)"), "scene.json", "\"cell_size\" twice");
  CHECK_ERROR(with("", R"("center": [1, 1], "frequency": 2)"), "\"frequency\" twice");
  CHECK_ERROR(with(","), "scene.json", "line 1");
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace tilewright::testing
