// A graph: variables, the programs over them, and their mapping on a target's tiles.
#pragma once

#include <tilewright/layout.hpp>
#include <tilewright/program.hpp>
#include <tilewright/target.hpp>

namespace tilewright {

namespace detail {
struct MappedGraph;
}

// Movable. Its tensors stay valid after it is moved or destroyed.
class Graph {
 public:
  Graph();  // a small uniform target
  explicit Graph(Target);
  Graph(Graph&&) noexcept;
  Graph& operator=(Graph&&) noexcept;
  ~Graph();

  [[nodiscard]] const Target& target() const;

  Tensor variable(std::string name, DType, Shape);  // starts as zeros
  [[nodiscard]] Tensor find(std::string_view name) const;
  [[nodiscard]] std::vector<Tensor> variables() const;  // as `find` gives them, oldest first
  void add_program(std::string name, Program);
  [[nodiscard]] std::vector<std::string> program_names() const;  // sorted

  // Mapping is optional: the compiler places what is left. A later call overrides an earlier one.
  void map(const Tensor& view, Index tile);
  void map(const Tensor& view, const Layout&);
  // [tile]: sorted and merged.
  [[nodiscard]] std::vector<Intervals> tile_mapping(const Tensor& view) const;
  // [tile][run]: a run is contiguous in one variable, and lists view positions in storage order.
  [[nodiscard]] std::vector<std::vector<Intervals>> contiguous_regions(const Tensor& view) const;

  Tensor clone(std::string name, const Tensor& view, DType);  // same tiles, same storage order
  // A clone of the input that is best spread over the tiles.
  Tensor elementwise_output(std::string name, const std::vector<Tensor>& inputs, DType);

  void save(const std::filesystem::path& json) const;
  [[nodiscard]] static Graph load(const std::filesystem::path& json);
  // On another target. Mapped elements keep their tile numbers.
  [[nodiscard]] static Graph load(const std::filesystem::path& json, Target);

 private:
  friend detail::Internals;
  std::unique_ptr<detail::MappedGraph> node_;
};

void auto_map(Graph&);  // places every element not yet mapped

// Variables and temporaries, as the compiler places them.
[[nodiscard]] std::string mapping_json(const Graph&);
// Maps the variables and constants that such a dump lists. The others stay as they are.
void load_mapping(Graph&, const std::filesystem::path& json);
// Which layout each tensor gets, why, and what the runner-up would cost, for people to read.
[[nodiscard]] std::string explain_mapping(const Graph&);
// The stages and exchanges of every program on the graph's target, for people to read.
[[nodiscard]] std::string plan_text(const Graph&);

}  // namespace tilewright
