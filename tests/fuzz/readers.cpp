#include "tests/fuzz/readers.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <fstream>
#include <map>

#include <tilewright/tilewright.hpp>
#include "graph/io/npy.hpp"
#include "graph/io/safetensors.hpp"

namespace tilewright::testing {
namespace {

using Path = std::filesystem::path;

Path file_holding(std::string_view bytes) {
  static const Path path = "/proc/self/fd/" + std::to_string(memfd_create("input", 0));
  std::ofstream(path, std::ios::binary) << bytes;
  return path;
}

void try_graph(std::string_view bytes) { (void)Graph::load(file_holding(bytes)); }

void try_target(std::string_view bytes) {
  Graph graph(Target::load(file_holding(bytes)));
  (void)graph.target().json();
  if (graph.target().tiles() > 256) return;  // it would only be slow
  const Tensor u = graph.variable("u", f32, {8});
  graph.map(u, Layout::linear());
  graph.add_program("main", assign(u, u.reverse(0)));
  (void)estimate(graph);
}

void try_mapping(std::string_view bytes) {
  Graph graph = Graph::load(Path(TEST_FOLDER) / "files/graph-1.json");
  load_mapping(graph, file_holding(bytes));
  (void)graph.tile_mapping(graph.find("u"));
}

void try_schedule(std::string_view bytes) { (void)Schedule::load(file_holding(bytes)).json(); }

void try_npy(std::string_view bytes) {
  (void)detail::parse_npy(std::string(bytes), "input");
  detail::NpyFile file(file_holding(bytes));
  for (const detail::Box& piece : file.pieces()) (void)file.read(piece);
}

void try_safetensors(std::string_view bytes) {
  const detail::SafetensorsFile file(file_holding(bytes));
  for (const detail::SafeArray& array : file.arrays()) {
    (void)file.read(array, detail::Box::whole(array.shape));
  }
}

// The length of the text picks the operands.
void try_einsum(std::string_view bytes) {
  static const std::vector<std::vector<Shape>> choices = {{{3, 3}},
                                                          {{2, 3}, {3, 2}},
                                                          {{2, 1, 3}, {2, 3, 3}, {3}},
                                                          {{}, {0, 2}},
                                                          {{2, 2, 2, 2}, {2, 2}}};
  std::vector<Tensor> operands;
  for (const Shape& shape : choices[bytes.size() % choices.size()]) {
    operands.push_back(full(f32, shape, 1));
  }
  (void)einsum(bytes, operands);
}

}  // namespace

bool accepts(std::string_view reader, std::string_view bytes) {
  static const std::map<std::string_view, void (*)(std::string_view)> readers = {
      {"graph", try_graph},
      {"target", try_target},
      {"mapping", try_mapping},
      {"schedule", try_schedule},
      {"npy", try_npy},
      {"einsum", try_einsum},
      {"safetensors", try_safetensors}};
  try {
    readers.at(reader)(bytes);
    return true;
  } catch (const Error&) {
    return false;
  }
}

}  // namespace tilewright::testing
