// Engine::load and save of whole files, against one from the safetensors package and others put
// together byte by byte.
#include <boost/test/unit_test.hpp>

#include <cstdint>
#include <cstring>
#include <utility>

#include "tests/support/checks.hpp"
#include "tests/support/dice.hpp"

using namespace tilewright;
using namespace tilewright::testing;

using namespace std::string_literals;

namespace {

std::string safetensors(const std::string& entries, const std::string& data) {
  const std::uint64_t length = entries.size() + 2;
  return std::string(reinterpret_cast<const char*>(&length), 8) + "{" + entries + "}" + data;
}

std::string array_entry(const std::string& name, const std::string& type, const std::string& shape,
                        int begin, int end) {
  return '"' + name + R"(":{"data_offsets":[)" + text(begin) + "," + text(end) + R"(],"dtype":")" +
         type + R"(","shape":)" + shape + "}";
}

struct Weights {
  void load(const std::string& bytes) { engine.load(scratch.file("in.safetensors", bytes)); }

  Scratch scratch;
  Graph graph;
  Tensor a = graph.variable("a", i8, {2}), b = graph.variable("b", i32, {1, 2});
  Engine engine{graph, options_for(Backend::reference)};
};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(safetensors_files, Weights)

BOOST_AUTO_TEST_CASE(a_graph_lists_its_variables_and_programs) {
  const Tensor turned = graph.clone("A", b.transpose(), f32);
  for (const char* name : {"step", "init"}) graph.add_program(name, {});
  graph.save(scratch / "graph.json");
  const Graph loaded = Graph::load(scratch / "graph.json");
  for (const Graph* each : {&std::as_const(graph), &loaded}) {
    const std::vector<Tensor> variables = each->variables();
    BOOST_REQUIRE_EQUAL(variables.size(), 3);
    BOOST_TEST(text(variables[0]) == text(a));
    BOOST_TEST(text(variables[1]) == text(b));
    check_type(variables[2], f32, turned.shape());
    BOOST_TEST(each->program_names() == std::vector({"init"s, "step"s}));
  }
}

BOOST_AUTO_TEST_CASE(the_packages_file_loads_in_every_type) {
  Graph all;
  const std::vector<std::pair<std::string, DType>> numbered = {
      {"int8", i8},      {"uint8", u8},    {"int16", i32},    {"uint16", i8},
      {"int32", f16},    {"uint32", u32},  {"int64", i64},    {"uint64", i64},
      {"bfloat16", f32}, {"float16", f16}, {"float32", bf16}, {"float64", f64}};
  for (const auto& [name, dtype] : numbered) all.variable(name, dtype, {2, 3});
  const Tensor truths = all.variable("bool", boolean, {2, 3});
  const Tensor complex = all.variable("complex64", c128, {2, 3});
  const Tensor scalar = all.variable("scalar", f32, {}), absent = all.variable("absent", f32, {});
  all.variable("empty", f32, {0, 3});
  on_each(all_backends(), all, [&](Engine& each) {
    each.write(absent, 7);
    each.load(std::filesystem::path(TEST_FOLDER) / "files/arrays.safetensors");
    for (const auto& [name, dtype] : numbered)
      check_tensor(each, all.find(name), {0, 1, 2, 3, 4, 5});
    check_tensor(each, truths, {0, 1, 1, 1, 1, 1});
    check_tensor(each, complex[1][2], {std::complex(5.0, 10.0)});
    check_tensor(each, scalar, {-1.5});
    check_tensor(each, absent, {7});
  });
}

BOOST_AUTO_TEST_CASE(a_checkpoint_moves_between_backends) {
  for (const DType dtype : all_dtypes) graph.variable("\"é\" " + text(dtype), dtype, {3, 5});
  graph.clone("turned", graph.variable("x", f32, {4, 6}).transpose().reverse(0), f32);
  graph.variable("nothing", f32, {2, 0});
  graph.map(graph.find("x"), Layout::block_cyclic({1, 2}, {2, 2}));
  Engine source(graph, options_for(Backend::simulator));
  Dice dice(1);
  for (const Tensor& x : graph.variables()) write(source, x, dice.data(x.dtype(), x.size()));
  source.save(scratch / "first");
  on_each(all_backends(), graph, [&](Engine& each) {
    each.load(scratch / "first");
    for (const Tensor& x : graph.variables()) check_tensor(each, x, read(source, x));
    each.save(scratch / "second");
    BOOST_TEST(contents(scratch / "second") == contents(scratch / "first"));
  });
}

BOOST_AUTO_TEST_CASE(saved_arrays_are_aligned) {
  engine.write(a, {1, 2});
  engine.write(b, {3, -1});
  engine.save(scratch / "out");
  const std::string bytes = contents(scratch / "out");
  std::uint64_t length = 0;
  std::memcpy(&length, bytes.data(), 8);
  BOOST_TEST(length % 8 == 0);
  const std::string entries =
      array_entry("a", "I8", "[2]", 8, 10) + "," + array_entry("b", "I32", "[1,2]", 0, 8);
  BOOST_TEST(bytes.find("{" + entries + "}") == 8);
  BOOST_TEST(bytes.substr(8 + length) == "\3\0\0\0\xff\xff\xff\xff\1\2"s);
}

BOOST_AUTO_TEST_CASE(broken_and_mismatched_files_are_named_and_change_nothing) {
  const std::string first = array_entry("a", "I8", "[2]", 0, 2) + ",";
  const auto with = [&](const std::string& second) {
    return safetensors(first + second, "\1\2\3\4");
  };
  const std::string good = with(array_entry("b", "BOOL", "[1,2]", 2, 4));
  for (std::size_t length = 0; length < good.size(); ++length) {
    CHECK_ERROR(load(good.substr(0, length)), "in.safetensors", "cut short");
  }
  CHECK_ERROR(load(good + "\n"), "1 bytes follow");
  CHECK_ERROR(load(with(array_entry("c", "I8", "[2]", 2, 4))), "no variable is named 'c'");
  CHECK_ERROR(load(with(array_entry("b", "I8", "[2]", 2, 4))), "'b' is i8[2]", "i32[1, 2]");
  CHECK_ERROR(load(with(array_entry("b", "I8", "[1,2]", 1, 3))), "'b' starts at byte 1");
  CHECK_ERROR(load(with(array_entry("b", "I32", "[1,2]", 2, 4))), "b.data_offsets", "takes 8");
  CHECK_ERROR(load(with(array_entry("b", "F8_E5M2", "[1,2]", 2, 4))), "b.dtype", "F8_E5M2");
  CHECK_ERROR(load(with(array_entry("b", "I8", "[4294967296,4294967296]", 2, 4))), "overflows");
  CHECK_ERROR(load(safetensors(array_entry("a", "F16", "[2]", 0, 4), "1234")), "'a' is f16[2]");
  CHECK_ERROR(
      load(safetensors(first + array_entry("b", "U32", "[1,2]", 2, 10), "\1\2\0\0\0\0\0\0\0\x80"s)),
      "'b'", "2147483648 at [0, 1]");
  CHECK_ERROR(load("version https://git-lfs.github.com/spec/v1\n"), "git lfs pull");
  CHECK_ERROR(load("1,2,3\n4,5,6\n"), "not a safetensors file");
  CHECK_ERROR(engine.load(scratch / "absent"), "absent");
  CHECK_ERROR(engine.load(scratch / ""), "cannot read");
  CHECK_ERROR(engine.save(scratch / "absent/x"), "absent/x");
  check_tensor(engine, concat({a, b[0]}), {0, 0, 0, 0});
  load(good);
  check_tensor(engine, concat({a, b[0]}), {1, 2, 1, 1});
}

BOOST_AUTO_TEST_CASE(a_refused_save_leaves_the_old_file) {
  graph.variable("__metadata__", f32, {});
  const auto path = scratch.file("out", "old");
  CHECK_ERROR(Engine(graph, options_for(Backend::reference)).save(path), "__metadata__", "rename");
  BOOST_TEST(contents(path) == "old");
}

BOOST_AUTO_TEST_SUITE_END()
