// How far an annotation reaches: back through a formula's inputs, to storages and to its like.
#pragma once

#include "graph/lower/formulas.hpp"

namespace tilewright::detail {

std::string formula_text(const std::string& name, DType, const Shape&);  // for Errors

// Notes what an annotation says of the formula that it wraps.
void annotate(Formula&, const Annotation&);

// Gives each formula without a name that of its first named user.
void spread_names(Formulas&);

// Gives formulas their tiles and layouts, and stores those whose results must go to other tiles.
// Placements that contradict each other are an Error.
void store_placed(Formulas&);

// The names of the work in a stage that computes `root`, with the one that it counts for first.
std::vector<std::string> names_in_stage(const Formulas&, int root);

}  // namespace tilewright::detail
