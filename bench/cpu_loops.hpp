// The peers on a CPU: C++ loops on every core, at the widest vectors that it has.
#pragma once

#include <span>

#include "examples/yee_loops.hpp"

namespace bench::cpu {

constexpr const char* peer = "C++";

void add(std::span<const float> a, std::span<const float> b, std::span<float> out);
void subtract_row(std::span<const float> rows, std::span<const float> row, std::span<float> out);
double sum(std::span<const float>);
double dot(std::span<const float>, std::span<const float>);

void transpose(std::span<const float> matrix, tilewright::Index columns, std::span<float> out);
// One step of 7-point heat. The faces of `next` stay as they are.
void heat(std::span<const float> u, const tilewright::Shape& cells, std::span<float> next);

void step(examples::YeeLoops<float>&);
void step(examples::YeeLoops<double>&);

}  // namespace bench::cpu
