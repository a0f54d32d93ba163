#include "examples/cnn/dataset.hpp"

#include <fmt/core.h>
#include <zlib.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <sstream>

namespace cnn {
namespace {

struct Array {
  tw::Shape shape;
  std::vector<float> values;
};

[[noreturn]] void refuse(const std::string& path, std::string_view why) {
  throw tw::Error(fmt::format("{}: {}", path, why));
}

// zlib passes a file that is not gzipped through as it is.
std::string contents(const std::string& path) {
  const std::unique_ptr<gzFile_s, decltype(&gzclose)> file(gzopen(path.c_str(), "rb"), gzclose);
  if (!file) refuse(path, "cannot be opened");
  std::string bytes;
  std::array<char, 1 << 16> block{};
  while (const int count = gzread(file.get(), block.data(), block.size())) {
    if (count < 0) refuse(path, "cannot be read");
    bytes.append(block.data(), count);
  }
  return bytes;
}

void check_length(const std::string& path, const tw::Shape& shape, std::size_t bytes) {
  double count = 1;
  for (const Index extent : shape) count *= static_cast<double>(extent);
  if (count < 1) refuse(path, "holds nothing");
  if (count > static_cast<double>(bytes)) refuse(path, "is cut short");
}

// Two zeros, the element type, the number of axes, then each extent in four big-endian bytes.
Array from_idx(const std::string& path, const std::string& bytes) {
  const std::span data(reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size());
  if (data.size() < 4 || data[0] != 0 || data[1] != 0 || data[2] != 8) {
    refuse(path, "is neither a .npy file nor an IDX file of bytes");
  }
  const std::size_t header = 4 + 4 * std::size_t{data[3]};
  if (data.size() < header) refuse(path, "is cut short");
  Array array{tw::Shape(data[3], 0), {data.begin() + static_cast<Index>(header), data.end()}};
  for (std::size_t at = 4; at < header; ++at)
    array.shape[at / 4 - 1] = array.shape[at / 4 - 1] * 256 + data[at];
  check_length(path, array.shape, array.values.size());
  return array;
}

// Engine::load does all but tell the shape beforehand.
Array from_npy(const std::string& path, const std::string& bytes) {
  const std::size_t open = bytes.find('(', bytes.find("shape"));
  if (open == std::string::npos) refuse(path, "has no shape in its header");
  std::istringstream extents(bytes.substr(open + 1, bytes.find(')', open) - open - 1));
  tw::Shape shape;
  for (Index extent = 0; extents >> extent; extents.ignore()) shape.push_back(extent);
  check_length(path, shape, bytes.size());
  tw::Graph graph;
  const Tensor array = graph.variable("array", tw::f32, shape);
  tw::Engine host(graph, {.backend = tw::Backend::reference});
  host.load(array, path);
  return {shape, host.read<float>(array)};
}

Array load_array(const std::string& path) {
  const std::string bytes = contents(path);
  return bytes.starts_with("\x93NUMPY") ? from_npy(path, bytes) : from_idx(path, bytes);
}

}  // namespace

Dataset Dataset::split_off(Index count) {
  Dataset last{image_shape,
               {pixels.end() - count * image_size(), pixels.end()},
               {labels.end() - count, labels.end()}};
  pixels.resize(pixels.size() - last.pixels.size());
  labels.resize(labels.size() - count);
  return last;
}

Dataset load_dataset(const std::string& images, const std::string& labels) {
  constexpr float most_classes = 10'000;
  auto [shape, pixels] = load_array(images);
  if (shape.size() == 3) shape.insert(shape.begin() + 1, 1);
  if (shape.size() != 4) refuse(images, "the images must be [N, H, W] or [N, C, H, W]");
  if (shape[2] < 4 || shape[3] < 4) {
    refuse(images, fmt::format("images of {} x {} are below 4 x 4; channels go before the height",
                               shape[2], shape[3]));
  }
  if (!std::ranges::all_of(pixels, [](float pixel) { return std::isfinite(pixel); })) {
    refuse(images, "a pixel is NaN or infinite");
  }
  Dataset data{{shape.begin() + 1, shape.end()}, std::move(pixels), {}};
  data.pixels.resize(shape[0] * data.image_size());
  for (const float label : load_array(labels).values) {
    if (label < 0 || label >= most_classes || label != std::floor(label)) {
      refuse(labels, fmt::format("the label {} is not a whole number from 0 to {}", label,
                                 most_classes - 1));
    }
    data.labels.push_back(static_cast<int>(label));
  }
  if (data.size() != shape[0]) {
    refuse(labels,
           fmt::format("has {} labels, but {} has {} images", data.size(), images, shape[0]));
  }
  return data;
}

}  // namespace cnn
