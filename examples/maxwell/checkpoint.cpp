// A checkpoint is three lines (the format, the scene, then the precision and the steps done), and
// after them the probes' series and every state variable as raw numbers.
#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <fstream>

#include "examples/maxwell/fdtd.hpp"

namespace maxwell {
namespace {

constexpr std::string_view format_line = "tilewright-fdtd checkpoint, version 1";

// Calls `use` with a vector that holds the tensor's values exactly.
void with_buffer(const Tensor& tensor, auto use) {
  const auto count = static_cast<std::size_t>(tensor.size());
  if (tensor.dtype() == tw::f32) return use(std::vector<float>(count));
  if (tensor.dtype() == tw::f64) return use(std::vector<double>(count));
  if (tensor.dtype() == tw::c64) return use(std::vector<std::complex<float>>(count));
  use(std::vector<std::complex<double>>(count));
}

std::string_view precision_of(const Fields& fields) {
  return fields.tensors[0].dtype() == tw::f64 ? "f64" : "f32";
}

std::streamsize bytes_of(const auto& values) {
  return std::ssize(std::as_bytes(std::span(values)));
}

bool flush_to_disk(const std::filesystem::path& path) {
  const int file = open(path.c_str(), O_WRONLY);
  const bool flushed = fsync(file) == 0;
  return close(file) == 0 && flushed;
}

}  // namespace

void Fdtd::save_checkpoint(const std::filesystem::path& path) {
  const std::filesystem::path partial = path.string() + ".partial";
  std::ofstream file;
  if (writes_files_) file.open(partial, std::ios::binary);
  const auto put = [&](const auto& values) {
    file.write(reinterpret_cast<const char*>(values.data()), bytes_of(values));
  };
  put(fmt::format("{}\n{}\n{} {}\n", format_line, scene_.identity, precision_of(fields()),
                  steps_done_));
  put(recorded_);
  for (const Tensor& variable : graph_.state) {
    with_buffer(variable, [&](auto values) {
      engine_.read(variable, std::span(values));  // every rank takes part
      put(values);
    });
  }
  if (!writes_files_) return;
  file.close();
  std::error_code fault;
  if (file && flush_to_disk(partial)) {
    std::filesystem::rename(partial, path, fault);
  } else {
    fault.assign(errno, std::generic_category());
  }
  if (!file || fault) {
    const std::string cause = fault.message();
    std::filesystem::remove(partial, fault);
    throw tw::Error(fmt::format("cannot write the checkpoint {}: {}", path.string(), cause));
  }
}

void Fdtd::restore_checkpoint(const std::filesystem::path& path) {
  const auto require = [&](bool holds, std::string_view otherwise) {
    if (!holds) throw tw::Error(fmt::format("the checkpoint {} {}", path.string(), otherwise));
  };
  std::ifstream file(path, std::ios::binary);
  require(file.is_open(), "cannot be opened");
  std::string line;
  require(std::getline(file, line) && line == format_line, fmt::format("is not a {}", format_line));
  require(std::getline(file, line) && line == scene_.identity,
          "is of another scene; only time and steps may change");
  Index steps = 0;
  require(file >> line >> steps && file.get() == '\n', "is cut short or damaged");
  require(line == precision_of(fields()), fmt::format("needs --dtype {}", line));

  // The length is checked first, so that a bad file changes nothing.
  const auto start = static_cast<Index>(file.tellg());
  Index spare = static_cast<Index>(std::filesystem::file_size(path)) - start;
  for (const Tensor& variable : graph_.state) {
    with_buffer(variable, [&](const auto& values) { spare -= bytes_of(values); });
  }
  const Index probes = std::ssize(scene_.probes);
  require(steps >= 0 && steps < Index{1} << 32 && spare == steps * probes * Index{sizeof(double)},
          "is cut short or damaged");
  const auto get = [&](auto& values) {
    require(file.read(reinterpret_cast<char*>(values.data()), bytes_of(values)).good(),
            "cannot be read");
  };
  steps_done_ = steps;
  recorded_.resize(steps * probes);
  get(recorded_);
  for (const Tensor& variable : graph_.state) {
    with_buffer(variable, [&](auto values) {
      get(values);
      engine_.write(variable, values);
    });
  }
}

}  // namespace maxwell
