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
