// Checks that report the line of their caller.
#pragma once

#include <cstdlib>
#include <source_location>

#include "tests/support/backends.hpp"
#include "tests/support/values.hpp"

namespace tilewright::testing {

using Line = std::source_location;

void check_values(const Values& got, const Values& expected, double tolerance = 0,
                  Line = Line::current());
void check_tensor(Engine&, const Tensor&, const Values& expected, Line = Line::current());
void check_type(const Tensor&, DType, const Shape&, Line = Line::current());

// `call` must throw an Error whose message holds every one of the words.
void check_error(const std::function<void()>& call, const std::vector<std::string>& words,
                 Line = Line::current());
#define CHECK_ERROR(expression, ...) \
  ::tilewright::testing::check_error([&] { (void)(expression); }, {__VA_ARGS__})

// Many formulas and their right values in one graph, so that a backend compiles once for all.
class Batch {
 public:
  // A variable, so that nothing computed from it can be folded on the host.
  Tensor input(DType, const Shape&, const Values&);
  Tensor input(DType, const Values&);

  void expect(const Tensor& formula, const Values&, Line = Line::current());
  void expect_near(const Tensor& formula, const Values&, double tolerance, Line = Line::current());

  void check(const std::vector<Backend>& = host_backends());
  // On every backend; and on OpenCL also in the GPU's form, and with the device standing for three.
  void check_everywhere();

  Graph graph{Target::uniform(5)};

 private:
  struct Entry {
    Tensor variable, formula;
    Values values;
    double tolerance = 0;
    Line line;
  };
  void check_on(Engine&) const;

  std::vector<Entry> inputs_, outputs_;
};

// A new empty folder, removed with all it holds at the end of the scope.
class Scratch {
 public:
  Scratch();
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch();

  [[nodiscard]] std::filesystem::path operator/(const std::string& name) const;
  [[nodiscard]] std::filesystem::path file(const std::string& name, const std::string& bytes) const;

 private:
  std::filesystem::path folder_;
};

// An environment variable, changed until the end of the scope.
class ChangedVariable {
 public:
  ChangedVariable(const char* name, const std::string& value) : name_(name) {
    if (const char* before = std::getenv(name)) before_ = before;
    setenv(name, value.c_str(), 1);
  }
  ChangedVariable(const ChangedVariable&) = delete;
  ChangedVariable& operator=(const ChangedVariable&) = delete;
  ~ChangedVariable() { before_ ? setenv(name_, before_->c_str(), 1) : unsetenv(name_); }

 private:
  const char* name_;
  std::optional<std::string> before_;
};

std::string contents(const std::filesystem::path&);

Index occurrences(const std::string& text, const std::string& part);

}  // namespace tilewright::testing
