// The report's page, in a real browser, and its trace.
#include <boost/test/unit_test.hpp>

#include <iostream>

#include "tests/sim/report/browser.hpp"

using namespace tilewright;
using namespace tilewright::testing;

namespace {

const std::string markup = "</script><b>";

// A stencil and a sum, with one large tensor on tile 9.
Report heat(const std::string& preset, const Shape& grid, Index block) {
  Graph graph(Target::preset(preset));
  const Tensor u = graph.variable("u", f32, {grid[0] * block, grid[1] * block});
  const Tensor bias = graph.variable(markup, f32, {5000}), total = graph.variable("total", f32, {});
  graph.map(u, Layout::blocks(grid));
  graph.map(bias, 9);
  graph.map(total, 0);
  const Tensor around = shift(u, {1, 0}) + shift(u, {-1, 0}) + shift(u, {0, 1}) + shift(u, {0, -1});
  graph.add_program("main", {repeat(10, assign(u, around * 0.25)), assign(total, sum(u)),
                             assign(bias, bias + total)});
  return estimate(graph);
}

void in_browser(const std::function<void(Browser&, const Scratch&)>& check) {
  const auto program = Browser::find();
  if (!program) {
    std::cerr << "SKIPPED: install chromium or google-chrome to test the page\n";
    return;
  }
  const Scratch scratch;
  Browser browser(*program);
  check(browser, scratch);
  BOOST_TEST(browser.complaints() == std::vector<std::string>(), boost::test_tools::per_element());
}

bool shows(Browser& browser, const std::string& selector, const std::string& words) {
  return browser.text(selector).find(words) != std::string::npos;
}

void wait_for(Browser& browser, const std::string& condition) {
  browser.evaluate("new Promise((done) => setInterval(() => " + condition + " && done(), 10))");
}

}  // namespace

BOOST_AUTO_TEST_SUITE(report_page)

BOOST_AUTO_TEST_CASE(clicks_on_tiles_steps_and_tensors) {
  in_browser([](Browser& browser, const Scratch& scratch) {
    const Report report = heat("wormhole", {8, 8}, 16);
    report.save_html(scratch / "a.html");
    browser.open(scratch / "a.html");
    BOOST_TEST(shows(browser, ".findings", "Tile 9 holds"));
    BOOST_TEST(shows(browser, ".findings", "mostly " + markup));
    BOOST_TEST(browser.text(".tile tbody td") == markup);
    BOOST_TEST(browser.evaluate("document.querySelectorAll('b:not(.figures b)').length") == 0);

    // The page works each tile's peak out again, from the tensors.
    BOOST_TEST(browser.evaluate(R"([...Array(64).keys()].map((tile) => sum(
        page.views[0].report.holdings(tile, null).map((one) => one.owned + one.borrowed))))") ==
               nlohmann::json(report.peak_bytes));

    // Just below and right of the middle of the 10 × 12 torus is router [6, 7].
    browser.click(".chip", 0.58, 7.5 / 12);
    BOOST_TEST(shows(browser, ".tile h2", "Tile 44 holds"));
    BOOST_TEST(!shows(browser, ".tile table", markup));

    std::set<std::string> pictures;
    for (const std::string mode : {"compute", "exchange", "links", "tensor", "memory"}) {
      browser.click("[data-mode=" + mode + "]");
      pictures.insert(browser.evaluate("document.querySelector('.chip').toDataURL()"));
    }
    BOOST_TEST(pictures.size() == 5);

    browser.click(".timeline > div");
    BOOST_TEST(shows(browser, ".caption", "in one pass of u ← u"));
    browser.click(".whole-run");
    BOOST_TEST(shows(browser, ".caption", "at its peak"));
    browser.click(".dearest tbody tr");
    BOOST_TEST(shows(browser, ".caption", "in one pass of"));

    browser.click(".tile tbody tr");
    BOOST_TEST(shows(browser, ".tensor", "f32 [128, 128]"));
    browser.click(".picture", 7.5 / 8, 1.5 / 8);
    BOOST_TEST(shows(browser, ".tile h2", "Tile 15 holds"));
  });
}

BOOST_AUTO_TEST_CASE(two_reports_side_by_side) {
  in_browser([](Browser& browser, const Scratch& scratch) {
    const Report spread = heat("ipu-mk2", {32, 46}, 8), crowded = heat("ipu-mk2", {4, 4}, 400);
    spread.save_html(scratch / "both.html", crowded);
    browser.open(scratch / "both.html");
    BOOST_TEST(shows(browser, ".comparison", "times as fast as B. B does not fit."));
    BOOST_TEST(shows(browser, ".findings", "not been checked against silicon"));

    spread.save_html(scratch / "a.html");
    crowded.save_html(scratch / "b.html");
    browser.open(scratch / "b.html");
    browser.choose_file("#other", scratch.file("other.html", "<p>Hello"));
    wait_for(browser, "document.getElementById('notice').textContent");
    BOOST_TEST(shows(browser, "#notice", "other.html is not a report"));
    browser.choose_file("#other", scratch / "a.html");
    wait_for(browser, "document.querySelector('.comparison')");
    BOOST_TEST(shows(browser, ".comparison", "times as fast as A."));
  });
}

BOOST_AUTO_TEST_CASE(a_wafer_and_an_empty_graph) {
  in_browser([](Browser& browser, const Scratch& scratch) {
    const Report wafer = heat("wse-2", {996, 757}, 10);
    wafer.save_html(scratch / "wafer.html");
    BOOST_TEST(std::filesystem::file_size(scratch / "wafer.html") < 10'000'000);
    browser.open(scratch / "wafer.html");
    BOOST_TEST_MESSAGE("The wafer's page took " << browser.evaluate("performance.now()") << " ms");
    BOOST_TEST(browser.evaluate("sum(page.views[0].report.memory(null))") ==
               std::accumulate(wafer.peak_bytes.begin(), wafer.peak_bytes.end(), Index{0}));
    browser.click("[data-mode=links]");
    browser.click(".chip");
    BOOST_TEST(shows(browser, ".tile h2", "Tile 37"));
    browser.click(".zoom");
    BOOST_TEST(browser.evaluate("page.views[0].chip.zoom") == 3);

    Graph empty;
    empty.add_program("main", {});
    estimate(empty).save_html(scratch / "empty.html");
    browser.open(scratch / "empty.html");
    browser.click("[data-mode=tensor]");
    BOOST_TEST(shows(browser, ".tensor", "no tensors"));
  });
}

BOOST_AUTO_TEST_SUITE_END()

BOOST_AUTO_TEST_SUITE(report_trace)

BOOST_AUTO_TEST_CASE(the_slices_of_a_trace_follow_each_other_and_add_up) {
  for (const Index passes : {3, 1'000'000}) {
    Graph graph(Target::preset("ipu-mk2"));
    const Tensor u = graph.variable(markup, f32, {100, 100});
    graph.add_program("main", repeat(passes, assign(u, u.transpose())));
    const Report report = estimate(graph);
    const Scratch scratch;
    report.save_trace(scratch / "trace.json");
    const auto trace = nlohmann::json::parse(contents(scratch / "trace.json"));
    Index cycles = 0;
    double now = 0;
    for (const auto& event : trace["traceEvents"]) {
      if (event["ph"] != "X" || event["tid"] != 1) continue;
      BOOST_REQUIRE_SMALL(event["ts"].get<double>() - now, 1e-6);
      now += event["dur"].get<double>();
      cycles += event["args"]["cycles"].get<Index>();
    }
    BOOST_TEST(cycles == report.cycles);
    BOOST_CHECK_SMALL(now * 1330 - static_cast<double>(cycles), 1.0);
  }
}

BOOST_AUTO_TEST_CASE(a_report_of_no_run_has_no_page) {
  CHECK_ERROR(Report().save_html("unwritten.html"), "save_html", "estimate");
}

BOOST_AUTO_TEST_SUITE_END()
