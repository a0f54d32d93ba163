// A model of the inline PTX in generated kernels, after NVIDIA's "Parallel Thread Execution ISA".
// It shares nothing with the generator.
//
// Work-items are coroutines, and a warp that is drawn by lot runs as far ahead as it can. A copy
// spoils its destination at once and arrives as late as it may. So a missing wait gives wrong
// results or a fault, and a wait that cannot end is reported.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <vector>

namespace tilewright::testing::ptx {

constexpr std::size_t shared_bytes = 1 << 18;
std::byte* shared_memory();  // aligned to its size

// A kernel calls this for each asm statement, with the bits of its operands.
void execute(const char* text, std::uint64_t* operands);

struct Grid {
  std::int64_t groups, group_size;
  std::vector<std::span<const std::byte>> arrays;  // outside which no copy may read
};
// Gives the first fault, if there is one.
std::string run(const Grid&, const std::function<void()>& kernel);

}  // namespace tilewright::testing::ptx
