// Cycles and bytes worked out by hand.
#include <boost/test/unit_test.hpp>

#include "tests/sim/toy_target.hpp"
#include "tests/support/dice.hpp"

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

// [rows, 32] by [32, 16] on one tile.
Report product_report(const std::string& matrix_unit, DType dtype, Index rows) {
  Graph graph(toy_target(R"({"tiles_per_device": 1, "tile": {"matrix_ops": {"f16": 32, "i8": 32},
                             "matrix_unit": )" +
                         matrix_unit + "}}"));
  const Tensor a = graph.variable("a", dtype, {rows, 32}), b = graph.variable("b", dtype, {32, 16});
  graph.add_program(
      "main", assign(graph.variable("c", dtype == i8 ? i32 : dtype, {rows, 16}), matmul(a, b)));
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

BOOST_AUTO_TEST_CASE(a_queued_packet_stalls_others_on_the_links_that_it_holds) {
  // The second waits for tile 3's port, and the third for a link that the second has taken.
  const std::string transfers =
      R"({"from": 7, "to": 3, "bytes": 400}, {"from": 0, "to": 3, "bytes": 400},
                                   {"from": 1, "to": 2, "bytes": 400})";
  BOOST_TEST(replayed(toy_grid(R"({"hop_cycles": 0})"), transfers) == 10 + 200);
  for (const char* fabric : {R"({"hop_cycles": 0, "message_cycles": 0, "packets": {"bytes": 400}})",
                             R"({"hop_cycles": 0, "message_cycles": 0, "lockstep": 0.5})"})
    BOOST_TEST(replayed(toy_grid(fabric), transfers) == 10 + 300);
}

BOOST_AUTO_TEST_CASE(a_second_lane_lets_reads_of_dram_pass_one_that_is_queued) {
  const auto cycles = [](const std::string& lanes) {
    const Target grid = toy_target(R"({
        "fabric": {"topology": "mesh", "width": 4, "height": 4, "link_bytes_per_cycle": 4,
                   "hop_cycles": 0, "message_cycles": 0, "packets": {"bytes": 400}},
        "dram": {"channels": [[0, 0], [1, 0]], "channel_bytes": 1000000, "read_bytes_per_cycle": 4,
                 "write_bytes_per_cycle": 4, "read_latency_cycles": 0, "write_latency_cycles": 0,
                 "read_lanes": )" + lanes +
                                   "}}");
    return replayed(grid, R"({"from": 7, "to": 3, "bytes": 400},
                             {"from": {"dram": [0]}, "to": 3, "bytes": 400},
                             {"from": {"dram": [1]}, "to": 2, "bytes": 400})");
  };
  BOOST_TEST(cycles("1") == 10 + 300);
  BOOST_TEST(cycles("2") == 10 + 200);  // the load of the busiest link
  CHECK_ERROR(cycles("0"), "dram.read_lanes");
}

BOOST_AUTO_TEST_CASE(a_refused_multicast_pauses_before_it_tries_again) {
  const auto cycles = [](const std::string& backoff, const Shape& senders) {
    nlohmann::json transfers;
    for (const Index from : senders)
      transfers.push_back({{"from", from}, {"to", {{"all", {2, 3}}}}, {"bytes", 480}});
    const std::string list = transfers.dump();
    return replayed(toy_grid(R"({"hop_cycles": 0, "message_cycles": 0,
                                 "packets": {"bytes": 480, "backoff_cycles": )" +
                             backoff + "}}"),
                    list.substr(1, list.size() - 2));
  };
  BOOST_TEST(cycles("1000", {0}) == 10 + 120);
  BOOST_TEST(cycles("0", {0, 1}) == 10 + 2 * 120);
  BOOST_TEST(cycles("1000", {0, 1}) == 10 + 2 * 120 + 120 / 2);
  BOOST_TEST(cycles("40", {0, 1}) == 10 + 2 * 120 + 40 / 2);
  // The shorter of two pauses is a third of their bound. The last sender has waited 280 cycles.
  BOOST_TEST(cycles("1000", {0, 1, 6}) == 10 + 3 * 120 + 120 / 3 + 280 / 2);
  CHECK_ERROR(cycles("-1", {0}), "fabric.packets.backoff_cycles");
}

BOOST_AUTO_TEST_CASE(packets_have_headers_an_issue_time_and_a_way_back) {
  const Target grid =
      toy_grid(R"({"message_cycles": 20, "packets": {"bytes": 100, "header_bytes": 4,
                                   "acknowledgement_cycles": 1}})");
  const std::string ends = R"({"from": 0, "to": 2, "by": "sender", )";
  constexpr Index latency = 10 + 2 * 2 * 3;
  BOOST_TEST(replayed(grid, ends + R"("bytes": 400})") == latency + 4 * 104 / 4);
  BOOST_TEST(replayed(grid, ends + R"("bytes": 4, "count": 4})") == latency + 3 * 20 + 2);
  const std::string to_a_row = R"({"from": 0, "to": {"all": [1, 2]}, "bytes": 400, "linked": )";
  BOOST_TEST(replayed(grid, to_a_row + "true}") == latency + 104 + 2 * 2 * 3);
  BOOST_TEST(replayed(grid, to_a_row + "false}") == latency + 104 + 4 * 2 * 2 * 3);
}

BOOST_AUTO_TEST_CASE(a_read_has_an_issue_time_of_its_own) {
  const Target grid = toy_grid(R"({"message_cycles": 20, "hop_cycles": 0,
                                   "packets": {"bytes": 100, "read_cycles": 12}})");
  BOOST_TEST(replayed(grid, R"({"from": 0, "to": 2, "bytes": 4, "count": 4})") == 10 + 3 * 12 + 1);
}

BOOST_AUTO_TEST_CASE(small_reads_take_a_channel_longer_than_their_bytes) {
  const Target target = toy_target(R"({"dram": {"channels": 1, "channel_bytes": 1000000,
      "read_bytes_per_cycle": 4, "write_bytes_per_cycle": 4, "read_latency_cycles": 0,
      "write_latency_cycles": 0, "read_cycles": 9}})");
  const std::string read = R"({"from": {"dram": []}, "to": 0, "count": 10, "bytes": )";
  const std::string write = R"({"from": 0, "to": {"dram": []}, "count": 10, "bytes": )";
  BOOST_TEST(replayed(target, read + "16}") == 10 + 10 * 9);
  BOOST_TEST(replayed(target, read + "200}") == 10 + 10 * 50);
  BOOST_TEST(replayed(target, write + "24}") == 10 + 10 * 6);
}

BOOST_AUTO_TEST_CASE(sums_along_a_route_cross_each_link_once) {
  const auto exchange = [](const std::string& more) {
    Graph graph(toy_grid(R"({"width": 16, "height": 1)" + more + "}"));
    const Tensor x = graph.variable("x", f32, {16 * 20, 100}), y = graph.variable("y", f32, {100});
    graph.map(x, Layout::blocks({16, 1}));
    graph.map(y, 0);
    graph.add_program("main", assign(y, sum(x, {0})));
    return estimate(graph).exchange_cycles;
  };
  BOOST_TEST(exchange("") == 10 + 15 * 3 + 15 * 100);
  BOOST_TEST(exchange(R"(, "combining_cycles": 5)") == 10 + 15 * 3 + 100 + 2 * (4 - 1) * 5);
}

BOOST_AUTO_TEST_CASE(partial_results_that_overflow_their_owner_are_combined_in_slices) {
  Graph graph(toy_target());
  const Tensor x = graph.variable("x", f32, {16 * 4, 400}), y = graph.variable("y", f32, {400});
  graph.map(x, Layout::blocks({16, 1}));
  graph.map(y, 0);
  graph.add_program("main", assign(y, sum(x + 1, {0})));
  Engine engine(graph, {.backend = Backend::simulator});
  engine.run();
  BOOST_TEST(engine.read<float>(y) == std::vector<float>(400, 16 * 4));
}

BOOST_AUTO_TEST_CASE(a_product_on_a_wafer_is_as_quick_as_on_any_square_of_tiles) {
  const auto cycles = [](bool is_transposed, Index rows) {
    Graph graph(toy_target(R"({"tiles_per_device": 18000, "tile": {"matrix_ops": {"f32": null}},
        "fabric": {"topology": "mesh", "width": 125, "height": 144, "link_bytes_per_cycle": 4,
                   "hop_cycles": 1, "overlaps": true, "route_cycles": 50}})"));
    const auto matrix = [&](const std::string& name) {
      const Tensor variable = graph.variable(name, f32, {2000, 2000});
      if (rows > 0) graph.map(variable, Layout::blocks({rows, 125}));
      return variable;
    };
    const Tensor b = matrix("b");
    graph.add_program("main",
                      assign(matrix("c"), matmul(matrix("a"), is_transposed ? b.transpose() : b)));
    return estimate(graph).cycles;
  };
  const Index by_hand = std::min(cycles(false, 125), cycles(false, 100));
  BOOST_TEST(cycles(false, 0) <= by_hand);
  BOOST_TEST(cycles(true, 0) <= by_hand * 11 / 10);
}

BOOST_AUTO_TEST_CASE(each_row_of_a_stencils_loads_needs_an_address) {
  const auto cycles = [](const std::string& changes) {
    const auto stencil = [](const Tensor& a, const Tensor& b) {
      return assign(a, b + shift(b, {1, 0}));
    };
    return on_one_tile(toy_target(changes), f32, {50, 4}, stencil).cycles;
  };
  BOOST_TEST(cycles(R"({"tile": {"address_cycles": 2}})") == cycles("{}") + 50 * 2 * 2);
}

BOOST_AUTO_TEST_CASE(packets_never_beat_the_loads_and_never_deadlock) {
  for (Index seed = 0; seed < 30; ++seed) {
    Dice dice(seed);
    std::string transfers;
    for (Index count = dice.between(1, 60); count > 0; --count) {
      const nlohmann::json all = {{"all", {dice.below(16), dice.below(16), dice.below(16)}}};
      const nlohmann::json transfer = {
          {"from", dice.below(16)},
          {"to", dice.one_in(3) ? all : nlohmann::json(dice.below(16))},
          {"bytes", 40 * dice.between(1, 20)}};
      transfers += transfer.dump() + (count > 1 ? "," : "");
    }
    const std::string torus = R"({"topology": "torus", "hop_cycles": 0, "message_cycles": 0)";
    BOOST_TEST(replayed(toy_grid(torus + R"(, "packets": {"bytes": 100}})"), transfers) >=
                   replayed(toy_grid(torus + "}"), transfers),
               "seed " << seed);
  }
}

BOOST_AUTO_TEST_CASE(a_message_between_chips_follows_their_wiring) {
  const auto chips = [](const std::string& wiring) {
    return toy_target(R"({"tiles_per_device": 1, "devices": 4, "chip_links": {"hop_cycles": 70,
                          "link_bytes_per_cycle": 1, )" +
                      wiring + "}}");
  };
  const std::string far = R"({"from": 0, "to": 3, "bytes": 400})";
  BOOST_TEST(replayed(chips(R"("columns": 4)"), far) == 110 + 1000 + 2 * 70 + 400);
  BOOST_TEST(replayed(chips(R"("columns": 2)"), far) == 110 + 1000 + 70 + 400);
  BOOST_TEST(replayed(chips(R"("links": [[0, 1], [1, 2], [2, 3], [3, 0]])"), far) ==
             110 + 1000 + 400);
  BOOST_TEST(replayed(chips(R"("columns": 4)"), far + R"(, {"from": 1, "to": 2, "bytes": 400})") ==
             110 + 1000 + 2 * 70 + 800);
  CHECK_ERROR(chips(R"("links": [[0, 1], [1, 4]])"), "chip_links.links[1]", "0 to 3");
  CHECK_ERROR(chips(R"("links": [[0, 1], [2, 3]])"), "chip_links.links", "chip 2");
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

BOOST_AUTO_TEST_CASE(small_pieces_are_gathered_before_their_multicast) {
  const auto cycles = [](Index owners) {
    Graph graph(Target::preset("wormhole"));
    const Tensor row = graph.variable("row", f32, {512}), x = graph.variable("x", f32, {64, 512});
    graph.map(row, Layout::blocks({owners}));
    graph.map(x, Layout::blocks({64, 1}));
    graph.add_program("main", assign(x, x + row));
    return estimate(graph).exchange_cycles;
  };
  BOOST_TEST(cycles(64) > cycles(1));
  BOOST_TEST(cycles(64) < 6 * cycles(1));  // not 64 reservations, one after another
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

BOOST_AUTO_TEST_CASE(a_matrix_unit_pads_to_its_shape_and_runs_the_phases_asked_for) {
  const std::string unit = R"({"shape": [8, 8, 8], "step_cycles": 1, "weights_cycles": 30)";
  BOOST_TEST(product_report("null", f16, 16).cycles == 100 + 2 * 16 * 32 * 16 / 32);
  BOOST_TEST(product_report(unit + "}", f16, 16).cycles == 100 + 4 * 2 * (2 * (32 + 1) + 30));
  BOOST_TEST(product_report(unit + "}", f16, 17).cycles == 100 + 4 * 2 * (3 * (32 + 1) + 30));
  BOOST_TEST(product_report(unit + R"(, "fidelity": 0.5})", f16, 16).cycles ==
             100 + 4 * 2 * (2 * 17 + 30));
  BOOST_TEST(product_report(unit + R"(, "feed_bytes_per_cycle": 4})", f16, 16).cycles ==
             100 + 4 * 2 * (2 * 64 + 30));
}

BOOST_AUTO_TEST_CASE(bytes_multiply_at_the_matrix_units_rate) {
  BOOST_TEST(product_report("null", i8, 16).cycles == product_report("null", f16, 16).cycles);
}

BOOST_AUTO_TEST_CASE(a_report_says_which_of_its_cycles_were_checked) {
  const Report report = broadcast(toy_target(R"({"errors": {"exchange": 0.05, "dram": 0.1}})"));
  const auto trust = nlohmann::json::parse(report.json())["trust"];
  Index cycles = 0;
  for (const auto& part : trust) {
    cycles += part["cycles"].get<Index>();
    BOOST_TEST(part["error"].is_null() == (part["mechanism"] != "exchange"));
  }
  BOOST_TEST(cycles == report.cycles);
  const std::string sentence = report.findings().back();
  BOOST_TEST(sentence.starts_with("Checked against silicon: exchange (3"), sentence);
  BOOST_TEST(sentence.find("5.0%). Not checked: vector unit") != std::string::npos, sentence);
  CHECK_ERROR(toy_target(R"({"errors": {"links": 0.1}})"), "errors", "links");
}

BOOST_AUTO_TEST_CASE(a_dump_for_the_wafers_former_grid_loads) {
  Graph graph(Target::preset("wse-2"));
  const Tensor x = graph.variable("x", f32, {2});
  const auto load = [&](Index last_tile) {
    const Scratch scratch;
    load_mapping(graph, scratch.file("dump.json", R"({"format": "tilewright-mapping", "version": 1,
        "target": {"name": "wse-2", "tiles": 850084}, "tensors": [{"name": "x", "kind": "variable",
        "dtype": "f32", "shape": [2], "tiles": [{"tile": 922, "intervals": [[0, 1]]},
        {"tile": )" + std::to_string(last_tile) + R"(, "intervals": [[1, 2]]}]}]})"));
  };
  load(850083);
  const std::vector<Intervals> on_tiles = graph.tile_mapping(x);
  BOOST_TEST((on_tiles[922] == Intervals{{0, 1}}));
  BOOST_TEST((on_tiles[850083 - 757 * 996] == Intervals{{1, 2}}));
  CHECK_ERROR(load(850084), "850084");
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
