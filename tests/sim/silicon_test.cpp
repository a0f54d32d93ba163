// The ipu-mk1 preset against a blur that was profiled on the chip, from thorbenlouw/lbm-graphcore.
// To see the table: tilewright-tests -t silicon -l message
#include <fmt/core.h>
#include <boost/test/unit_test.hpp>
#include <nlohmann/json.hpp>

#include <tilewright/tilewright.hpp>

using namespace tilewright;

namespace {

struct Measured {
  Index chips;
  DType dtype;
  double sync, between_chips, exchange, compute;
};

// One pass over 2200 × 1122 pixels of four channels. Chips and tiles both hold 2-D blocks.
nlohmann::json blur_cycles(Index chips, DType dtype) {
  Graph graph(Target::preset("ipu-mk1", chips));
  const Shape shape = {1122, 2200, 4};
  const Tensor in = graph.variable("in", dtype, shape), out = graph.variable("out", dtype, shape);
  const auto side = static_cast<Index>(std::sqrt(chips));
  for (Index chip = 0; chip < chips; ++chip) {
    const auto part = [&](Index extent, Index at) {
      return Range{extent * at / side, extent * (at + 1) / side};
    };
    for (const Tensor& image : {in, out}) {
      graph.map(image.slice({part(shape[0], chip / side), part(shape[1], chip % side)}),
                Layout::blocks({25, 48, 1}, chip * 1216));
    }
  }
  std::optional<Tensor> total;
  for (const Index row : {-1, 0, 1}) {
    for (const Index column : {-1, 0, 1}) {
      const double weight = (row == 0 ? 0.5 : 0.25) * (column == 0 ? 0.5 : 0.25);
      const Tensor term = shift(in, {row, column, 0}) * weight;
      total = total ? *total + term : term;
    }
  }
  graph.add_program("main", assign(out, total.value()));
  return nlohmann::json::parse(estimate(graph).json())["parts"];
}

void compare(const Measured& row, double tolerance) {
  const nlohmann::json model = blur_cycles(row.chips, row.dtype);
  const auto error = [&](const std::string& part, double measured) {
    const double cycles = model[part], miss = measured > 0 ? cycles / measured - 1 : 0;
    BOOST_TEST_MESSAGE(row.dtype << fmt::format(" on {:2}: {:13} {:6} against {:6}, {:+.0f}%",
                                                row.chips, part, cycles, measured, 100 * miss));
    return std::abs(miss);
  };
  BOOST_TEST(error("exchange", row.exchange) <= tolerance);
  BOOST_TEST(error("stages", row.compute) <= tolerance);
  // docs/simulator.md says why these are further off.
  error("sync", row.sync);
  error("between_chips", row.between_chips);
}

}  // namespace

BOOST_AUTO_TEST_SUITE(silicon)

BOOST_AUTO_TEST_CASE(the_row_that_was_fitted) { compare({1, f32, 117, 0, 1173, 100'257}, 0.01); }

BOOST_AUTO_TEST_CASE(the_rows_that_were_not) {
  compare({1, f16, 64, 0, 637, 63'531}, 0.25);
  compare({16, f32, 642, 4017, 397, 7914}, 0.25);
  compare({16, f16, 501, 3043, 263, 4446}, 0.25);
}

BOOST_AUTO_TEST_SUITE_END()
