#include "tests/support/checks.hpp"

#include <cstdlib>
#include <fstream>

#include <algorithm>
#include <boost/test/unit_test.hpp>

namespace tilewright::testing {
namespace {

void report(const std::string& fault, const Line& line) {
  BOOST_CHECK_MESSAGE(fault.empty(), line.file_name() << ":" << line.line() << ": " << fault);
}

}  // namespace

void check_values(const Values& got, const Values& expected, double tolerance, Line line) {
  report(difference(got, expected, tolerance), line);
}

void check_tensor(Engine& engine, const Tensor& tensor, const Values& expected, Line line) {
  check_values(read(engine, tensor), expected, 0, line);
}

void check_type(const Tensor& tensor, DType dtype, const Shape& shape, Line line) {
  const std::string got = text(tensor.dtype()) + text(tensor.shape());
  const std::string expected = text(dtype) + text(shape);
  report(got == expected ? "" : text(tensor) + " is " + got + ", not " + expected, line);
}

void check_error(const std::function<void()>& call, const std::vector<std::string>& words,
                 Line line) {
  try {
    call();
    report("no Error was thrown", line);
  } catch (const Error& error) {
    const std::string message = error.what();
    std::string missing;
    for (const std::string& word : words) {
      if (message.find(word) == std::string::npos) missing += " '" + word + "'";
    }
    report(missing.empty() ? "" : "\"" + message + "\" lacks" + missing, line);
  } catch (const std::exception& other) {
    report(std::string("threw something other than an Error: ") + other.what(), line);
  }
}

Tensor Batch::input(DType dtype, const Shape& shape, const Values& values) {
  const Tensor variable = graph.variable("in" + text(inputs_.size()), dtype, shape);
  inputs_.push_back({.variable = variable, .values = values});
  return variable;
}

Tensor Batch::input(DType dtype, const Values& values) {
  return input(dtype, {std::ssize(values)}, values);
}

void Batch::expect(const Tensor& formula, const Values& values, Line line) {
  expect_near(formula, values, 0, line);
}

void Batch::expect_near(const Tensor& formula, const Values& values, double tolerance, Line line) {
  const std::string name = "out" + text(outputs_.size());
  const Tensor variable = graph.variable(name, formula.dtype(), formula.shape());
  outputs_.push_back({variable, formula, values, tolerance, line});
}

void Batch::check(const std::vector<Backend>& backends) {
  std::vector<std::pair<Tensor, Tensor>> assignments;
  for (const Entry& output : outputs_) assignments.emplace_back(output.variable, output.formula);
  graph.add_program("main", assign(assignments));
  on_each(backends, graph, [&](Engine& engine) { check_on(engine); });
}

void Batch::check_everywhere() {
  check(all_backends());
  if (std::ranges::count(all_backends(), Backend::opencl) == 0) return;
  for (const bool is_spread : {false, true}) {
    Options options = options_for(Backend::opencl);
    if (is_spread) options.devices.assign(3, 0);
    if (!is_spread) options.schedule.form = DeviceKind::gpu;
    BOOST_TEST_CONTEXT((is_spread ? "on three devices" : "in the GPU's form")) {
      Engine engine(graph, options);
      check_on(engine);
    }
  }
}

void Batch::check_on(Engine& engine) const {
  for (const Entry& input : inputs_) write(engine, input.variable, input.values);
  engine.run();
  for (const Entry& output : outputs_) {
    std::string fault = difference(read(engine, output.variable), output.values, output.tolerance);
    if (!fault.empty()) {
      fault += " in " + text(output.formula.dtype()) + " " + text(output.formula).substr(0, 300);
    }
    report(fault, output.line);
  }
}

Scratch::Scratch() {
  std::string name = std::filesystem::temp_directory_path() / "tilewright-test-XXXXXX";
  BOOST_REQUIRE(mkdtemp(name.data()) != nullptr);
  folder_ = name;
}

Scratch::~Scratch() {
  std::error_code ignored;
  std::filesystem::remove_all(folder_, ignored);
}

std::filesystem::path Scratch::operator/(const std::string& name) const { return folder_ / name; }

std::filesystem::path Scratch::file(const std::string& name, const std::string& bytes) const {
  std::ofstream(folder_ / name, std::ios::binary) << bytes;
  return folder_ / name;
}

std::string contents(const std::filesystem::path& path) {
  return text(std::ifstream(path, std::ios::binary).rdbuf());
}

Index occurrences(const std::string& text, const std::string& part) {
  Index count = 0;
  for (std::size_t at = text.find(part); at != std::string::npos; at = text.find(part, at + 1))
    ++count;
  return count;
}

}  // namespace tilewright::testing
