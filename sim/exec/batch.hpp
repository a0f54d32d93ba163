// The instructions of a simulated tile. Each works on a few hundred points of a loop nest at once,
// so that the cost of interpreting it is shared among them.
#pragma once

#include <array>

#include "graph/base/dtype.hpp"
#include "graph/base/op.hpp"

namespace tilewright::detail {

constexpr Index batch_points = 512;

// Consecutive points of a nest of two or more loops, and one lane of each register for each point.
// The points are held as panels, rectangles of the last two loops, so short rows share a batch:
//
//     . . . a a
//     b b b b b
//     b b b b b
//     c c . . .
struct Batch {
  struct Panel {
    Index rows, length;
  };
  struct alignas(64) Register {
    // Registers exactly a page apart would alias in the processor's cache and store buffer.
    std::array<std::byte, batch_points * sizeof(Index) + 320> bytes;
  };

  Index points = 0;
  std::vector<Panel> panels;
  Shape corners;  // [panel][loop]: where each panel starts
  std::vector<Register> registers;
  bool index_fault = false;
  Index jump = 0;  // instructions to skip after the one that sets it; negative goes back

  void cover(const Shape& extents, Index begin, Index end);  // row-major positions

  template <class T>
  T* lanes(int number) {
    return reinterpret_cast<T*>(registers[number].bytes.data());
  }
};

struct Instruction;
using Kernel = void (*)(const Instruction&, Batch&);

// The output register is never one of the inputs. A boolean lane is one byte, 0 or 1.
struct Instruction {
  Kernel kernel = nullptr;
  int out = -1;
  std::array<int, 3> in = {-1, -1, -1};
  Index constant = 0;
  Shape strides = {};          // with `constant`, an affine function of the loops
  std::byte* array = nullptr;  // in the tile's memory
  Index elements = 0;          // of that array
};

// Any op that takes values alone. `operand` is the type of its last one.
Kernel arithmetic_kernel(Op, DType operand, DType result);
Kernel fill_kernel(DType);  // `constant` starts with the bytes of the value

// Index arithmetic, in i64.
void ramp(const Instruction&, Batch&);          // the affine function
void add_multiple(const Instruction&, Batch&);  // in[0] + in[1] * constant
void floor_quotient(const Instruction&, Batch&);
void floor_remainder(const Instruction&, Batch&);
void affine_non_negative(const Instruction&, Batch&);  // in[1] and the affine function >= 0
void non_negative(const Instruction&, Batch&);         // in[1] and in[0] >= 0
void check_index(const Instruction&, Batch&);  // in[0] against `constant`, where in[1] holds

// Sets the batch's jump to `constant`, unless in[0] holds in some lane.
void jump_unless_any(const Instruction&, Batch&);

// Loads and stores convert between a real or integer dtype and its register type. A store's value
// is in[2].
struct MemoryKernels {
  Kernel load, store;      // at the affine function
  Kernel load_where;       // the same, where in[1] holds; in each row those lanes are consecutive
  Kernel gather, scatter;  // at in[0] where in[1] holds
};
MemoryKernels memory_kernels(DType);

// f32 arithmetic between in[0] and an operand that needs no register: `constant`, or consecutive
// elements at the affine function. Null for an op that has no such form.
enum class Direct { constant, elements };
Kernel direct_kernel(Op, Direct, bool is_first_operand);

// Reduces each of `segments` stretches of `length` values to one.
using Fold = void (*)(const std::byte* values, Index segments, Index length, std::byte* results);
Fold fold_kernel(Op combiner, DType);

}  // namespace tilewright::detail
