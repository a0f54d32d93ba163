// Straight-line assignments as pure dataflow.
#pragma once

#include <map>
#include <unordered_map>
#include <vector>

#include "graph/node/statement.hpp"

namespace tilewright::detail {

// Why a formula is stored in a temporary, rather than computed where it is used.
enum class Stored {
  no,
  reduction,
  scatter,
  loop,
  too_wide,
  too_deep,
  too_large,
  many_uses,
  costly,
  placed,
  lookup
};

// A node, with the versions that its variables have when it is evaluated.
struct Formula {
  NodePtr node;
  std::vector<int> inputs;  // earlier formulas
  Shape starts = {};        // of a concat: where each input begins, and the last one ends
  int users = 0;            // other formulas and assignments
  std::string name = {};    // its own, or that of its first named user
  std::vector<Annotation> placements = {};  // those that wrap this very formula
  // Set by `materialise`.
  std::optional<TileRange> tiles = {};
  std::optional<LayoutRule> layout = {};
  Stored stored = Stored::no;
  int stacked_axis = -1;  // each position on it has a formula of its own
  // Set by `build_stages`, once its elements lie in one.
  int buffer = -1;

  [[nodiscard]] bool is_stored() const { return stored != Stored::no; }
};
using Formulas = std::vector<Formula>;

bool is_reindexing(const Node&);  // of its one input, with no arithmetic
bool is_widening(const Node&);    // a cast to more bytes

// What `root` needs, itself included, inputs first. The search stops at formulas with a buffer.
std::vector<int> needed_by(const Formulas&, int root);

// Global value numbering: equal formulas over unchanged variables get the same number.
class FormulaNumbering {
 public:
  explicit FormulaNumbering(Formulas& formulas) : formulas_(formulas) {}

  int add(const NodePtr&);
  void note_assignment_to(int destination);

 private:
  // A node whose variables have not changed since it was added, and such nodes that use it.
  struct Current {
    NodePtr node;
    int formula = -1;
    std::vector<const Node*> users = {};
  };
  std::vector<NodePtr> make_current(const NodePtr& root);  // returns the new ones, inputs first
  void outdate(const Node& variable);

  std::unordered_map<const Node*, Current> current_;
  Formulas& formulas_;
  std::map<Shape, int> by_structure_;
  std::unordered_map<const Node*, Index> versions_;
};

}  // namespace tilewright::detail
