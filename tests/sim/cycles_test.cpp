// Cycles and bytes worked out by hand.
#include <boost/test/unit_test.hpp>

#include "tests/sim/toy_target.hpp"

using namespace tilewright;
using namespace tilewright::testing;

namespace {

Index replayed(const Target& target, const std::string& transfers) {
  const Scratch scratch;
  return replay(target, scratch.file("t.json", R"({"case": [)" + transfers + "]}")).at(0).second;
}

// Of `body`, over variables a and b that lie on tile 0.
Report on_one_tile(Target target, DType dtype, const Shape& shape,
                   const std::function<Program(Tensor a, Tensor b)>& body) {
  Graph graph(std::move(target));
  const Tensor a = graph.variable("a", dtype, shape), b = graph.variable("b", dtype, shape);
  graph.map(a, 0);
  graph.map(b, 0);
  graph.add_program("main", body(a, b));
  return estimate(graph);
}

// 400 bytes go from tile 0 to each of tiles 1 to 15.
Report broadcast(Target target) {
  Graph graph(std::move(target));
  const Tensor row = graph.variable("row", f32, {100}), all = graph.variable("all", f32, {16, 100});
  graph.map(row, 0);
  graph.map(all, Layout::blocks({16, 1}));
  graph.add_program("main", assign(all, all + row));
  return estimate(graph);
}

Program add(const Tensor& a, const Tensor& b) { return assign(a, a + b); }

}  // namespace

BOOST_AUTO_TEST_SUITE(cycles)

BOOST_AUTO_TEST_CASE(one_transfer) {
  BOOST_TEST(replayed(toy_target(), R"({"from": 0, "to": 9, "bytes": 400})") == 10 + 100);
  BOOST_TEST(replayed(toy_target(), R"({"from": 0, "to": 9, "bytes": 4})") == 10 + 5);
  BOOST_TEST(replayed(toy_grid(), R"({"from": [0, 0], "to": [3, 2], "bytes": 400})") ==
             10 + 5 * 3 + 100);
  BOOST_TEST(replayed(toy_grid(), "") == 0);
}

BOOST_AUTO_TEST_CASE(two_transfers_that_share_a_link_take_turns) {
  const std::string first = R"({"from": [0, 0], "to": [2, 0], "bytes": 400},)";
  BOOST_TEST(replayed(toy_grid(), first + R"({"from": [1, 0], "to": [3, 0], "bytes": 400})") ==
             10 + 2 * 3 + 200);
  BOOST_TEST(replayed(toy_grid(), first + R"({"from": [3, 0], "to": [1, 0], "bytes": 400})") ==
             10 + 2 * 3 + 100);
  BOOST_TEST(replayed(toy_grid(), first + R"({"from": [1, 1], "to": [3, 0], "bytes": 400})") ==
             10 + 3 * 3 + 100);
}

BOOST_AUTO_TEST_CASE(each_network_of_a_torus_has_its_own_way_round) {
  const Target torus = toy_grid(R"({"topology": "torus", "networks": [
      {"first": "x", "direction": "rising"}, {"first": "y", "direction": "falling"}]})");
  const std::string back = R"({"from": [1, 0], "to": [0, 0], "bytes": 400)";
  BOOST_TEST(replayed(torus, back + R"(, "noc": 0})") == 10 + 3 * 3 + 100);
  BOOST_TEST(replayed(torus, back + R"(, "noc": 1})") == 10 + 3 + 100);
  BOOST_TEST(replayed(torus, back + "}") == 10 + 3 + 100);
  BOOST_TEST(replayed(torus, back + R"(, "noc": 0},)" + back + R"(, "noc": 1})") == 10 + 9 + 100);
  // Both cross from x = 3 to x = 0.
  BOOST_TEST(replayed(torus, R"({"from": [2, 0], "to": [0, 0], "bytes": 400, "noc": 0},
                                {"from": [3, 0], "to": [1, 0], "bytes": 400, "noc": 0})") ==
             10 + 2 * 3 + 200);
}

BOOST_AUTO_TEST_CASE(readers_that_ask_in_the_same_order_queue_up) {
  const Target grid =
      toy_grid(R"({"lockstep": 0.75, "hop_cycles": 0, "link_bytes_per_cycle": 99})");
  const auto asks = [](int to, int first, int second) {
    const std::string rest = R"(, "bytes": 400, "to": )" + std::to_string(to) + "}";
    return R"({"from": )" + std::to_string(first) + rest + R"(, {"from": )" +
           std::to_string(second) + rest;
  };
  BOOST_TEST(replayed(grid, asks(8, 0, 1) + "," + asks(9, 1, 0)) == 10 + 200);
  BOOST_TEST(replayed(grid, asks(8, 0, 1) + "," + asks(9, 0, 1)) == 10 + 300);
}

BOOST_AUTO_TEST_CASE(a_multicast_is_sent_once) {
  const Report report = broadcast(toy_target());
  BOOST_TEST(report.exchange_bytes == 15 * 400);
  BOOST_TEST(report.exchange_cycles == 10 + 100);
  BOOST_TEST(report.sync_cycles == 7);
  BOOST_TEST(broadcast(toy_grid()).exchange_cycles == 10 + 6 * 3 + 100);
  BOOST_TEST(broadcast(toy_target(R"({"fabric": {"multicast": false}})")).exchange_cycles ==
             10 + 15 * 100);
}

BOOST_AUTO_TEST_CASE(a_multicast_crosses_once_to_each_other_chip) {
  const Report report = broadcast(toy_target(R"({"tiles_per_device": 4, "devices": 4})"));
  BOOST_TEST(report.exchange_cycles == 10 + 100 + 1000 + 3 * 400 / 2);
  BOOST_TEST(report.sync_cycles == 7 + 300);
}

BOOST_AUTO_TEST_CASE(a_fragmented_tile_pays_for_each_run) {
  const auto cycles = [](const Layout& layout) {
    Graph graph(toy_target());
    const Tensor x = graph.variable("x", f32, {1600});
    graph.map(x, layout);
    graph.add_program("main", assign(x, x + 1));
    return estimate(graph).cycles;
  };
  BOOST_TEST(cycles(Layout::blocks({16})) == 100 + 20 + 100 / 2);
  BOOST_TEST(cycles(Layout::block_cyclic({10}, {16})) == 100 + 10 * 20 + 100 / 2);
  // A run of one element wastes half of its vector, too.
  BOOST_TEST(cycles(Layout::block_cyclic({1}, {16})) == 100 + 100 * 20 + 100);
}

BOOST_AUTO_TEST_CASE(rates_ports_and_workers) {
  BOOST_TEST(on_one_tile(toy_target(), f32, {20, 20}, add).cycles == 120 + 400 / 2);
  BOOST_TEST(on_one_tile(toy_target(), f16, {20, 20}, add).cycles == 120 + 400 / 4);
  BOOST_TEST(on_one_tile(toy_target(), f64, {20, 20}, add).cycles == 120 + 400);
  const auto root = [](const Tensor& a, const Tensor& b) { return assign(a, sqrt(b)); };
  BOOST_TEST(on_one_tile(toy_target(), f32, {400}, root).cycles == 120 + 400 * 10 / 2);
  const Target narrow = toy_target(R"({"tile": {"load_bytes_per_cycle": 2}})");
  BOOST_TEST(on_one_tile(narrow, f32, {400}, add).cycles == 120 + 400 * 8 / 2);
  // Seven vectors keep six workers for as long as twelve do.
  BOOST_TEST(on_one_tile(toy_target(R"({"tile": {"workers": 6}})"), f32, {14}, add).cycles ==
             120 + 12);
}

BOOST_AUTO_TEST_CASE(a_contraction_uses_the_matrix_unit) {
  Graph graph(toy_target(R"({"tiles_per_device": 1})"));
  const Tensor a = graph.variable("a", f32, {16, 32}), b = graph.variable("b", f32, {32, 16});
  graph.add_program("main", assign(graph.variable("c", f32, {16, 16}), matmul(a, b)));
  const Index bytes = (16 * 32 + 32 * 16 + 16 * 16) * 4;
  BOOST_TEST(estimate(graph).cycles == 100 + 2 * 16 * 16 * 32 / 32 + bytes / 64 + 16 * 20);
}

BOOST_AUTO_TEST_CASE(a_halo_column_is_copied_into_place_and_takes_memory) {
  const auto step = [](const Shape& grid, const Shape& offset) {
    Graph graph(toy_target());
    const Tensor u = graph.variable("u", f32, {10, 10}), v = graph.variable("v", f32, {10, 10});
    graph.map(u, Layout::blocks(grid));
    graph.map(v, Layout::blocks(grid));
    graph.add_program("main", assign(v, shift(u, offset)));
    return nlohmann::json::parse(estimate(graph).json())["steps"][0];
  };
  const auto by_rows = step({2, 1}, {1, 0}), by_columns = step({1, 2}, {0, 1});
  BOOST_TEST(by_rows["cycles"]["copies"] == 0);
  BOOST_TEST(by_columns["cycles"]["copies"] == 40 / 8 + 10 * 20);
  BOOST_TEST(by_columns["exchange_bytes"] == 40);
  BOOST_TEST(by_columns["fullest"]["variables"] == 400);
  BOOST_TEST(by_columns["fullest"]["temporaries"] == 0);
  BOOST_TEST(by_columns["fullest"]["exchange_buffers"] == 40);
}

BOOST_AUTO_TEST_CASE(arrays_are_aligned) {
  BOOST_TEST(on_one_tile(toy_target(), u8, {9}, add).peak_bytes[0] == 16 + 16);
}

BOOST_AUTO_TEST_CASE(control_flow) {
  const auto cycles = [](const std::function<Program(Tensor, Program)>& around) {
    return on_one_tile(
               toy_target(), f32, {400},
               [&](const Tensor& a, const Tensor& b) { return around(a[0] > 0, add(a, b)); })
        .cycles;
  };
  BOOST_TEST(cycles([](auto, auto body) { return repeat(3, repeat(5, body)); }) == 15 * 320);
  const Index test = cycles([](auto holds, auto) { return while_loop(holds, {}); }) / 2;
  BOOST_TEST(cycles([](auto holds, auto body) { return while_loop(holds, body); }) ==
             2 * test + 320);
  BOOST_TEST(cycles([](auto holds, auto body) { return if_else(holds, body, repeat(2, body)); }) ==
             test + 2 * 320);
  constexpr Index most = std::numeric_limits<Index>::max();
  BOOST_TEST(cycles([&](auto, auto body) { return repeat(most, repeat(most, body)); }) == most);
}

BOOST_AUTO_TEST_CASE(a_bad_transfer_is_named_by_case_and_position) {
  const std::string good = R"({"from": [0, 0], "to": [1, 0], "bytes": 4},)";
  CHECK_ERROR(replayed(toy_grid(), good + R"({"from": [0, 0], "to": [4, 0], "bytes": 4})"),
              "case[1].to", "[4, 0]", "off the grid");
  CHECK_ERROR(replayed(toy_grid(), good + R"({"from": [0, 0], "to": [1, 0], "bytes": -4})"),
              "case[1].bytes", "-4");
  CHECK_ERROR(replayed(toy_grid(), R"({"from": 0, "to": 1, "bytes": 4, "noc": 1})"), "case[0].noc");
  CHECK_ERROR(replayed(toy_grid(), R"({"from": 16, "to": 1, "bytes": 4})"), "case[0].from");
  CHECK_ERROR(replayed(toy_target(), good + good + "{}"), "case[0].from", "tile's number");
}

BOOST_AUTO_TEST_CASE(a_bad_figure_of_a_target_is_named) {
  CHECK_ERROR(toy_target(R"({"tile": {"bytes": null}})"), "tile", "bytes");
  CHECK_ERROR(toy_target(R"({"tile": {"workers": 0}})"), "tile.workers");
  CHECK_ERROR(toy_target(R"({"tile": {"vector_ops": {"f32": 0}}})"), "tile.vector_ops.f32");
  CHECK_ERROR(toy_target(R"({"tile": {"vector_ops": {"float": 1}}})"), "float", "dtype");
  CHECK_ERROR(toy_target(R"({"fabric": {"sync_cycles": -1}})"), "fabric.sync_cycles");
  CHECK_ERROR(toy_target(R"({"tile": {"efficiency": 80}})"), "tile.efficiency", "percentage");
  CHECK_ERROR(toy_target(R"({"clock": 1})"), "clock");
  CHECK_ERROR(toy_grid(R"({"width": 5})"), "5 columns", "tiles_per_device");
  CHECK_ERROR(toy_grid(R"({"rows": [0, 2, 1, 3]})"), "fabric.rows", "rising");
  CHECK_ERROR(Target::preset("ipu"), "'ipu'", "ipu-mk2");
  CHECK_ERROR(Target::preset("wse-2", 1 << 20), "1048576 devices");
}

BOOST_AUTO_TEST_SUITE_END()
