// The one form of all computation after lowering: a nest of loops around one store.
#pragma once

#include <array>
#include <utility>

#include "graph/node/annotation.hpp"
#include "graph/node/node.hpp"
#include "graph/stage/index_expr.hpp"

namespace tilewright::detail {

// Where a tile machine keeps an array. One that is off the tiles still has a layout, which says who
// computes it.
enum class Residence : char {
  tiles,
  dram,
  // A temporary that one stage writes and the next alone reads. It takes no DRAM either, if the two
  // run as one stream.
  stream
};

// A row-major array that stages load from and store to.
struct Buffer {
  std::string name;
  DType dtype = f32;
  Shape shape;
  NodePtr storage;             // its variable or constant; null for a temporary
  Annotation annotation = {};  // of the formula that a temporary holds
  Residence memory = Residence::tiles;
  Index row_pitch = 0;  // elements from one row's start to the next's, if a device pads the rows

  [[nodiscard]] bool is_off_chip() const { return memory != Residence::tiles; }
  [[nodiscard]] Shape stored_shape() const {
    Shape stored = shape;
    if (row_pitch > 0) stored.back() = row_pitch;
    return stored;
  }
  [[nodiscard]] bool is_laid_out_as(const Buffer& other) const {
    return dtype == other.dtype && shape == other.shape && stored_shape() == other.stored_shape();
  }
  [[nodiscard]] Index stored_size() const { return product(stored_shape()); }
};

// Where the guard fails the index may lie outside the buffer: a load gives 0, a store does nothing.
struct Access {
  int buffer = -1;
  Indices index;
  Guard guard;
  friend std::strong_ordering operator<=>(const Access&, const Access&) = default;
};

// The type in which a buffer's elements, or their complex parts, are computed: boolean, i32 (i8 and
// u8 too), u32, i64, f32 (f16 and bf16 too) or f64. Stored values are exact in the buffer's dtype.
DType register_type(DType);

// One instruction in static single assignment. Ops mean what they do in hardware:
//  - Integer add, subtract, multiply and negate wrap. Integer divide and remainder truncate, and
//    never meet a divisor of 0 or -1. Shift counts are in range; signed values shift
//    arithmetically.
//  - remainder is for integers and abs and pow are for reals. minimum and maximum let NaN win.
//  - cast is C's, and never meets a real that its integer type cannot hold.
//  - Booleans meet only the bit ops, minimum, maximum, select and cast.
//  - round_f16 and round_bf16 take an f32 to the nearest one that the narrow type holds.
//  - checked gives its i64 operand if that is in [0, literal.integer). If not it gives 0 and, where
//    access.guard holds, raises the run's index fault.
//  - carried.hpp has state, carry, iterate, result and the line ops.
// No stage has reduce (see Nest), tap and hoisted (see Field), or named (see KernelBuilder).
struct Value {
  Op op = Op::literal;
  DType type = f32;
  std::array<int, 3> operands = {-1, -1, -1};  // earlier values
  int slot = 0;  // of a state, result, tap or hoisted value: which one it is
  Scalar literal = {};
  Access access = {};     // load: all of it; index (i64): index[0]; holds (boolean): the guard
  int part = 0;           // of a complex load: 0 is real and 1 imaginary
  Op combiner = Op::add;  // of a reduce or a prefix
  bool is_owners_only = false;  // of a load in a plan: it gives 0 on a place that lacks the element
};

struct Stage {
  Shape extents;  // none is zero
  // The first loops are independent: their points store different elements, and none loads an
  // element that another stores. The rest are reduced or, with no combiner, run in order.
  int parallel = 0;
  std::vector<Value> body;
  Access store;              // with a combiner, it uses the parallel loops alone
  std::vector<int> results;  // one value, or the two parts of a complex one
  std::optional<Op> combiner;
  bool accumulates = false;  // the reduced value is combined with the element already stored
  std::vector<std::string> names = {};  // of the formulas in it; reports charge it to the first
  std::optional<TileRange> tiles = {};  // to which `on_tiles` keeps it

  [[nodiscard]] bool has_serial_loops() const { return std::cmp_less(parallel, extents.size()); }
};

// Calls `visit` for each earlier value that this one needs: its operands and the data in its
// access.
void for_each_input(const Value&, const std::function<void(int)>& visit);
void for_each_input(const Access&, const std::function<void(int)>& visit);
bool has_data(const Access&);

// The access with `replacement(leaf)` in place of each loop and data atom.
Access rewrite(const Access&, const std::function<IndexExpr(const Atom&)>& replacement);

void drop_unused_values(Stage&);  // a `checked` counts as used, since it may raise the fault

Scalar identity_of(Op combiner, DType);
std::string label_of(const Buffer&);  // its name, and that of the formula that it holds
std::string text(const Access&, const std::vector<Buffer>&);
std::string text(const Value&, const std::vector<Buffer>&);
std::string text(const Stage&, const std::vector<Buffer>&);

std::vector<const Access*> loads_of(const Stage&);

// Calls `visit` for each load, and then for the store.
template <class AnyStage, class Visit>
void for_each_access(AnyStage& stage, Visit visit) {
  for (auto& value : stage.body) {
    if (value.op == Op::load) visit(value.access);
  }
  visit(stage.store);
}

}  // namespace tilewright::detail
