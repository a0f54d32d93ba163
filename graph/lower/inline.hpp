// Turns formulas into the values of a stage, and destinations into its store.
#pragma once

#include "graph/lower/formulas.hpp"
#include "graph/stage/body.hpp"

namespace tilewright::detail {

// Views vanish into the indices of loads; a concat becomes guards and selects.
class Inliner {
 public:
  Inliner(const Formulas& formulas, Body& body) : formulas_(formulas), body_(body) {}

  // The element's value, or the two parts of a complex one.
  std::vector<int> element(int formula, const Indices&, const Guard& = {});
  // The element of an i64 formula, as an index that has been checked against `extent`.
  IndexExpr position(int formula, const Indices&, const Guard&, Index extent);

 private:
  struct Point {
    Indices index;
    Guard guard;
    std::strong_ordering operator<=>(const Point&) const = default;
  };
  int value(int formula, const Point&, int part);
  int compute(const Formula&, const Point&, int part);
  int unrolled(const Formula& reduction, const Point&);
  int choose_input(const Formula& concat, const Point&, int part);
  int elementwise(const Formula&, const Point&, int part);

  int placeholder(const Formula&, const Point&, int part);
  int carries(const Formula& loop, const Point&);
  int iterated(const Formula&, const Point&, int part);
  int along_line(const Formula&, const Point&, int part);

  Indices step_;  // where a scan is, in its inputs
  const Formulas& formulas_;
  Body& body_;
  std::map<std::tuple<int, int, Point>, int> known_;
};

// A box of a destination's indices, and where its elements go. The store's loops are those indices.
struct Piece {
  Box box;
  Access store;
};
std::vector<Piece> pieces_of(const Formulas&, int destination);
// Whether that takes no more than so many visits to views.
bool finds_pieces_within(const Formulas&, int destination, Index visits);

}  // namespace tilewright::detail
