// The instructions of a simulated tile. Each works on many points of a loop nest at once,
// so that the cost of interpreting it is shared among them.
#pragma once

#include <array>

#include "graph/base/box.hpp"
#include "graph/base/dtype.hpp"
#include "graph/base/op.hpp"

// Compiles a function for AVX2 too. Nothing is fused, so both versions give the same bits.
// Clang does not emit templates that only such clones use.
#if defined(__x86_64__) && !defined(__clang__)
#define TILEWRIGHT_WIDE_VECTORS [[gnu::target_clones("avx2", "default")]]
#else
#define TILEWRIGHT_WIDE_VECTORS
#endif

namespace tilewright::detail {

constexpr Index float_lanes = 8;
using FloatVector [[gnu::vector_size(float_lanes * sizeof(float))]] = float;

constexpr Index batch_points = 2048;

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

  void cover(const Corner& extents, Index begin, Index end);  // row-major positions

  template <class T>
  T* lanes(int number) {
    return reinterpret_cast<T*>(registers[number].bytes.data());
  }
};

enum class Action { set, add, multiply, subtract, divide, subtract_from, divide_into, store };

// One step of a chain. Its operand is in a register, in memory, or a constant.
struct Link {
  Action action = Action::set;
  int slot = -1;           // of the instruction's `in`
  float* first = nullptr;  // with `strides`, which end in 0 or 1
  Corner strides = {};
  float constant = 0;
};

struct Instruction;
using Kernel = void (*)(const Instruction&, Batch&);

// The output register is never one of the inputs. A boolean lane is one byte, 0 or 1.
struct Instruction {
  Kernel kernel = nullptr;
  int out = -1;
  std::array<int, 3> in = {-1, -1, -1};
  Index constant = 0;
  Corner strides = {};         // with `constant`, an affine function of the loops
  std::byte* array = nullptr;  // in the tile's memory
  Index elements = 0;          // of that array
  std::vector<Link> links = {};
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

// Reduces each of `segments` stretches of `length` values to one.
using Fold = void (*)(const std::byte* values, Index segments, Index length, std::byte* results);
Fold fold_kernel(Op combiner, DType);
// The same, but the segments are interleaved, and their results so far take part if it `continues`.
using ColumnFold = void (*)(const std::byte* values, Index segments, Index length, bool continues,
                            std::byte* results);
ColumnFold column_fold_kernel(Op combiner, DType);

}  // namespace tilewright::detail
