#include "tests/support/backends.hpp"

#include <cstdlib>
#include <sstream>

#include <boost/test/unit_test.hpp>

namespace tilewright::testing {
namespace {

Backend backend_named(const std::string& name) {
  for (const Backend backend : {Backend::reference, Backend::simulator, Backend::opencl}) {
    if (name_of(backend) == name) return backend;
  }
  throw std::invalid_argument("TILEWRIGHT_TEST_BACKENDS: there is no backend '" + name + "'");
}

std::vector<Backend> chosen_or(std::vector<Backend> backends) {
  const char* chosen = std::getenv("TILEWRIGHT_TEST_BACKENDS");
  if (chosen == nullptr || *chosen == '\0') return backends;
  backends.clear();
  std::istringstream names(chosen);
  for (std::string name; std::getline(names, name, ',');) backends.push_back(backend_named(name));
  return backends;
}

}  // namespace

Options& base_options() {
  static Options options;
  return options;
}

bool is_under_mpirun() {
  return std::getenv("OMPI_COMM_WORLD_SIZE") != nullptr || std::getenv("PMI_SIZE") != nullptr;
}

Options options_for(Backend backend) {
  Options options = backend == Backend::opencl ? base_options() : Options{};
  options.backend = backend;
  return options;
}

std::vector<Backend> host_backends() { return chosen_or({Backend::reference, Backend::simulator}); }

std::vector<Backend> all_backends() {
  return chosen_or({Backend::reference, Backend::simulator, Backend::opencl});
}

std::string name_of(Backend backend) {
  if (backend == Backend::opencl) return "opencl";
  return backend == Backend::simulator ? "simulator" : "reference";
}

void on_each(const std::vector<Backend>& backends, const Graph& graph,
             const std::function<void(Engine&)>& check) {
  for (const Backend backend : backends) {
    BOOST_TEST_CONTEXT("backend " << name_of(backend)) {
      try {
        Engine engine(graph, options_for(backend));
        check(engine);
      } catch (const std::exception& error) {
        BOOST_ERROR("unexpected exception: " << error.what());
      }
    }
  }
}

Index setting(const char* variable, Index fallback) {
  const char* text = std::getenv(variable);
  return text != nullptr ? std::stoll(text) : fallback;
}

}  // namespace tilewright::testing
