// Every version of every format stays readable, however an editor has saved it.
// tests/files/README.md says where the files come from.
#include <boost/test/unit_test.hpp>
#include <nlohmann/json.hpp>

#include "tests/support/checks.hpp"

using namespace tilewright;
using namespace tilewright::testing;

namespace {

namespace fs = std::filesystem;
using Json = nlohmann::ordered_json;

fs::path kept(const std::string& name) { return fs::path(TEST_FOLDER "/files") / name; }

// With its keys in reverse, and 4.0 for 4.
Json disguised(const Json& value) {
  if (value.is_number_integer()) return value.get<double>();
  if (!value.is_structured()) return value;
  Json other = value.is_array() ? Json::array() : Json::object();
  for (auto part = value.rbegin(); part != value.rend(); ++part) {
    if (value.is_array()) other.insert(other.begin(), disguised(*part));
    if (value.is_object()) other[part.key()] = disguised(*part);
  }
  return other;
}

struct KeptFiles {
  // The file as it is, and disguised, with a byte order mark, tabs and CRLF.
  [[nodiscard]] std::vector<fs::path> versions_of(const std::string& name) const {
    std::string edited = "\xEF\xBB\xBF";
    for (const char letter : disguised(Json::parse(contents(kept(name)))).dump(1, '\t')) {
      edited += letter == '\n' ? "\r\n" : std::string(1, letter);
    }
    return {kept(name), scratch.file(name, edited)};
  }

  Scratch scratch;
};

// Of f32 u[4, 6] in blocks({2, 2}).
const Intervals on_tile_1 = {{3, 6}, {9, 12}};

// What version 0.1.0 wrote.
fs::path released(const std::string& name) { return kept("0.1.0") / name; }
Json parsed(const fs::path& file) { return Json::parse(contents(file)); }

void check_released_results(const Graph& graph, const Options& options) {
  const Json results = parsed(released("results.json"));
  Engine engine(graph, options);
  Values seen;
  connect(engine, "feed", i32, [](Values& values) { values = {4, 1, 3, 2}; });
  connect(engine, "probe", f32, [&](Values& values) { seen = values; });
  engine.run("nothing");
  engine.run();
  check_values(seen, values_of(results["probe"].get<std::vector<double>>()));
  for (const Json& variable : results["variables"]) {
    const std::string name = variable["name"];
    BOOST_TEST_INFO_SCOPE(name);
    Values expected = values_of(variable["values"].get<std::vector<double>>());
    for (std::size_t at = 0; at < expected.size() && variable.contains("imag"); ++at) {
      expected[at].im = variable["imag"][at].get<double>();
    }
    check_values(read(engine, graph.find(name)), expected, name == "reals" ? 1e-13 : 0);
  }
  engine.run("clear");
  check_tensor(engine, graph.find("u"), Values(96, 0));
}

// [tensor], in order: the tiles of each variable and constant of a dump.
std::vector<Json> stored_tiles(const Json& dump) {
  std::vector<Json> tiles;
  for (const Json& tensor : dump["tensors"]) {
    if (tensor["kind"] != "temporary") tiles.push_back(tensor["tiles"]);
  }
  return tiles;
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(kept_files, KeptFiles)

BOOST_AUTO_TEST_CASE(graph_version_1) {
  for (const fs::path& file : versions_of("graph-1.json")) {
    const Graph graph = Graph::load(file);
    BOOST_TEST(graph.target().tiles() == 6);
    BOOST_CHECK(graph.tile_mapping(graph.find("u"))[1] == on_tile_1);
    BOOST_CHECK(graph.tile_mapping(graph.find("copy").transpose())[1] == on_tile_1);
    Engine engine(graph, options_for(Backend::reference));
    Values seen;
    connect(engine, "feed", i32, [](Values& values) { values = {3, 1}; });
    connect(engine, "probe", f32, [&](Values& values) { seen = values; });
    engine.run();
    check_values(seen, {15, 30, 15, 27});
    check_tensor(engine, graph.find("copy")[5], {5, 7.5, 5, 7});
    check_tensor(engine, graph.find("n"), {1, 3});
  }
}

BOOST_AUTO_TEST_CASE(mapping_version_1) {
  for (const fs::path& file : versions_of("mapping-1.json")) {
    Graph graph = Graph::load(kept("graph-1.json"));
    for (const char* name : {"u", "n"}) graph.map(graph.find(name), 4);
    load_mapping(graph, file);
    BOOST_CHECK(graph.tile_mapping(graph.find("u"))[1] == on_tile_1);
    BOOST_CHECK(graph.tile_mapping(graph.find("n"))[5] == Intervals({{0, 2}}));
  }
}

BOOST_AUTO_TEST_CASE(target_version_1) {
  const auto transfer =
      scratch.file("t.json", R"({"case": [{"from": [1, 1], "to": [3, 1], "bytes": 2830}]})");
  for (const fs::path& file : versions_of("target-1.json")) {
    const Target target = Target::load(file);
    BOOST_TEST(target.tiles() == 64);
    BOOST_TEST(target.bytes_per_tile() == 1464 * 1024);
    BOOST_TEST(replay(target, transfer).at(0).second == 365 + 2 * 9 + 100);
  }
}

BOOST_AUTO_TEST_CASE(schedule_version_1) {
  const Schedule expected{DeviceKind::gpu, {{"group_size", 128}}, {{"u", {{"vector_width", 2}}}}};
  for (const fs::path& file : versions_of("schedule-1.json")) {
    BOOST_CHECK(Schedule::load(file) == expected);
  }
}

BOOST_AUTO_TEST_CASE(graph_version_2) {
  const Graph graph = Graph::load(kept("graph-2.json"));
  Engine engine(graph, options_for(Backend::reference));
  engine.run();
  check_tensor(engine, graph.find("y"), {0, 4096.5, 8193});
}

BOOST_AUTO_TEST_CASE(a_released_graph_opens_whole) {
  const Graph graph = Graph::load(released("graph.json"));
  for (const Backend backend : host_backends()) check_released_results(graph, options_for(backend));
  const Json results = parsed(released("results.json"));
  for (const Json& variable : results["variables"]) {
    const Tensor elements = graph.find(variable["name"].get<std::string>()).flatten();
    for (Index at = 0; at < elements.size() && variable.contains("tiles"); ++at) {
      const Index tile = variable["tiles"][at];
      if (tile >= 0) BOOST_TEST(graph.tile_mapping(elements[at])[tile].size() == 1U);
    }
  }
  graph.save(scratch / "again.json");
  BOOST_CHECK(parsed(scratch / "again.json") == parsed(released("graph.json")));
}

BOOST_AUTO_TEST_CASE(a_released_mapping_opens_whole) {
  Graph graph = Graph::load(released("graph.json"));
  const Json dump = parsed(released("mapping.json"));
  for (const Json& tensor : dump["tensors"]) {
    if (tensor["kind"] == "variable") graph.map(graph.find(tensor["name"].get<std::string>()), 3);
  }
  load_mapping(graph, released("mapping.json"));
  BOOST_CHECK(stored_tiles(Json::parse(mapping_json(graph))) == stored_tiles(dump));
  check_released_results(graph, options_for(Backend::simulator));
}

BOOST_AUTO_TEST_CASE(constants_are_found_though_temporaries_have_come_and_gone) {
  Json dump = parsed(released("mapping.json"));
  Index count = 0;
  for (Json& tensor : dump["tensors"]) {
    if (tensor["kind"] != "constant") continue;
    tensor["name"] = "%constant" + text(98 + count);
    tensor.erase("layout");
    tensor["tiles"] = {
        {{"tile", count++}, {"intervals", {{0, size_of(tensor["shape"].get<Shape>())}}}}};
  }
  Graph graph = Graph::load(released("graph.json"));
  load_mapping(graph, scratch.file("renumbered.json", dump.dump()));
  BOOST_CHECK(stored_tiles(Json::parse(mapping_json(graph))) == stored_tiles(dump));
}

BOOST_AUTO_TEST_CASE(a_released_target_opens_whole) {
  const Target target = Target::load(released("target.json"));
  BOOST_TEST(target.tiles() == 12);
  BOOST_TEST(target.bytes_per_tile() == 65536);
  BOOST_TEST(target.json() == contents(released("target.json")));
  BOOST_TEST(Graph::load(released("graph.json")).target().json() == target.json());
  const auto transfer =
      scratch.file("t.json", R"({"case": [{"from": [0, 0], "to": [1, 0], "bytes": 450}]})");
  BOOST_TEST(replay(target, transfer).at(0).second == 30 + 2 + 100);
}

BOOST_AUTO_TEST_CASE(released_schedules_open_whole) {
  for (const char* name : {"schedule.json", "schedule-parameters.json"}) {
    BOOST_TEST(Schedule::load(released(name)).json() == contents(released(name)));
  }
  Options options = options_for(Backend::opencl);
  options.schedule = Schedule::load(released("schedule.json"));
  check_released_results(Graph::load(released("graph.json")), options);
}

BOOST_AUTO_TEST_CASE(only_another_releases_choices_may_miss_their_kernels) {
  Graph graph;
  const Tensor x = graph.variable("x", f32, {64});
  graph.add_program("main", assign(x, x + 1));
  const auto taken = [&](const Schedule& schedule) {
    return Engine(graph, {.schedule = schedule}).schedule();
  };
  const auto saved = [&](const Schedule& schedule) {
    return Schedule::load(scratch.file("saved.json", schedule.json()));
  };
  for (const std::string choices :
       {R"("follow_tiles": 0, "index_bits": 32, "inner_loop": 5)",
        R"("contraction": 1, "pack_rows": 0, "pack_columns": 1, "tile_depth": 8)",
        R"("patch_rows": 4, "patch_columns": 8, "planes_per_group": 2, "vector_width": 4)"}) {
    Schedule schedule = Schedule::load(scratch.file(
        "old.json", R"({"format": "tilewright-schedule", "version": 1, "kernels": {"x": {)" +
                        choices + R"(}, "gone": {"unroll": 2}}})"));
    const Schedule renewed = taken(schedule);
    BOOST_TEST(!renewed.kernels.contains("gone"));
    BOOST_CHECK(taken(saved(renewed)) == renewed);
    BOOST_TEST(!opencl_source(graph, schedule).empty());
    for (const int revision : {0, renewed.revision}) {
      schedule.revision = revision;
      BOOST_CHECK_THROW(taken(saved(schedule)), Error);
    }
  }
}

BOOST_AUTO_TEST_CASE(arrays_that_numpy_wrote) {
  const std::map<std::string, DType> dtypes = {
      {"bool", boolean},  {"int8", i8},        {"uint8", u8},    {"int16", i32},
      {"uint16", i32},    {"int32", i32},      {"uint32", u32},  {"int64", i64},
      {"uint64", i64},    {"float16", f16},    {"float32", f32}, {"float64", f64},
      {"complex64", c64}, {"complex128", c128}};
  Graph graph;
  for (const auto& [name, dtype] : dtypes) graph.variable(name, dtype, {2, 3});
  Engine engine(graph, options_for(Backend::reference));
  for (const auto& [name, dtype] : dtypes) {
    BOOST_TEST_INFO_SCOPE(name);
    Values expected = {0, 1, 2, 3, 4, 5};
    for (Value& value : expected) {
      if (dtype == boolean) value = value.re != 0;
      if (kind_of(dtype) == Kind::complex) value.im = 2 * value.re;
    }
    engine.load(graph.find(name), kept("npy/" + name + ".npy"));
    check_tensor(engine, graph.find(name), expected);
  }
  const Tensor x = graph.find("float32");
  engine.load(x.slice(0, {0, 0}), kept("npy/empty.npy"));
  engine.load(x[1][1], kept("npy/scalar.npy"));
  check_tensor(engine, x, {0, 1, 2, 3, -1.5, 5});

  engine.save(x[1][1], scratch / "scalar.npy");
  engine.save(x.slice(0, {0, 0}), scratch / "empty.npy");
  for (const std::string name : {"scalar.npy", "empty.npy"}) {
    BOOST_CHECK(contents(scratch / name) == contents(kept("npy/" + name)));
  }
}

BOOST_AUTO_TEST_SUITE_END()
