// The kernel IR's expressions: immutable trees over a kernel's variables and arrays. A comment in
// brackets lists a node's operands.
#pragma once

#include <functional>
#include <memory>
#include <variant>

#include "graph/stage/stage.hpp"

namespace tilewright::detail::ir {

// Of a register, or of an array's element. A true boolean is 1 alone, and -1 in a vector.
struct Type {
  DType element = i32;
  Index lanes = 1;
  bool operator==(const Type&) const = default;
};

enum class Intrinsic {
  group_id,
  local_id,
  global_id,
  widen,         // (a stored element): in its register's type
  narrow,        // (a register): rounded to the stored type
  multiply_add,  // (a, b, sum): with one rounding for reals, and wrapping for integers
  larger,        // (a, b): of two reals, with a NaN only if both are
  is_outside,    // (i64 index, extent)
  opaque,        // (x): the same value, of which the driver's compiler can tell nothing
  atomic_add,    // (address, x)
  atomic_or,     // (address, x)
  prefetch,      // (address), which need not exist
  count_bits,    // (u32)
  post,          // (the address of an i64 that is zero, u32): for other groups to see
  await_post,    // (that address): the u32, once it is there

  // (address, stride, first lane, end lane, vectors to store). Other lanes load as zero.
  load_lanes,
  store_lanes,
  store_lanes_past_caches,
  store_lane_pairs,  // each lane of the second vector right after that of the first

  // The rest are NVIDIA's.
  ptx_group_id,
  ptx_local_id,
  ptx_move,  // (an integer): the same, by an instruction that only the assembler sees through
  ptx_atomic_add,
  ptx_prefetch,  // (address), which must exist
  // (the address of a u32 that starts as 0, n): true for the last of n groups to arrive, which sets
  // it back and sees what the others have stored
  arrives_last,
  shuffle_xor,         // (x, distance): that of another work-item of the warp
  uniform_in_warp,     // (an i32 that the whole warp shares): the same, and known to be shared
  match_byte,          // (x): a bit for each work-item of the warp with the same low byte
  sync_group,          // a barrier for local memory, which warps may reach at different places
  sync_warp,           // a barrier for one warp
  copy_async,          // (local address, global address, bytes, [whether it exists])
  copy_async_by_size,  // likewise, in a slower form that PTX before 7.5 has too
  commit_copies,       // ends a batch of asynchronous copies
  await_copies,        // ([how many batches may remain])
  load_matrices,       // (the local address of one line of four 8 x 8 blocks)
  load_transposed_matrices,  // likewise
  // (a zero of the factors' type, 16 rows, 8 columns, their sums), each spread over a warp
  multiply_matrices,
  narrow_to_bf16,    // (f32): as `narrow` does, in one instruction
  narrow_pair,       // (a zero of f16 or bf16, x, y): both in one u32, x in its lower half
  half_arithmetic,   // (an Op that adds, subtracts or multiplies, a, b): all stored as f16
  coarse_erf,        // (f32): good enough to round to 16 bits
  divide_in_f64,     // (a, b): of two f32, rounded once, in the same time for any values
  quick_reciprocal,  // (f32): the one that NVIDIA's division starts from. It flushes subnormals
  lesser_magnitude,  // (a, b): of two f32, and a NaN if either is
  quick_exp2,        // (x): to 22 bits, and with no subnormal results

  // Hopper's. A barrier is an i64 in local memory. Its phase ends, and the next begins, when all
  // have arrived and all the bytes that they expect are there.
  init_barrier,         // (barrier, arrivals)
  arrive,               // (barrier)
  arrive_expecting,     // (barrier, bytes)
  arrive_after_copies,  // (barrier), once this work-item's asynchronous copies are done
  await_phase,          // (barrier, parity): the latest of that parity; at first, 1 has ended
  fence_async_proxy,    // shows what was stored in local memory to bulk copies and warpgroups
  // (128 zero bytes of local memory, the first element, the lines of a box, each axis's extent,
  // the stride in bytes of each but the first). A box's lines are 128 bytes, and swizzled.
  draft_tensor_map,
  publish_tensor_map,  // (global address, draft), by a whole warp
  copy_box,            // (local address, tensor map, barrier, the box's start on each axis)
  // (local address, 16-byte vectors past it, bytes between the 128-byte pieces of a line): an i64
  describe_matrix,
  begin_products,  // after other work on their registers
  // (a zero of the factors' type, address of the sums in registers, columns, whether it adds to
  // them, whether each factor is transposed, 64 rows, the columns), by a warpgroup. A factor is
  // described, or else the rows are in registers as for multiply_matrices.
  multiply_tiles,
  commit_products,  // ends a batch of those
  await_products,   // (how many batches may remain)
  hold_registers,   // (address, count): the driver's compiler moves no use of them past this
};

struct Number {
  // What it is to the user's graph, and so whether a kernel may take it as an argument.
  enum class Role { none, literal, offset };
  Scalar value;
  Role role = Role::none;
};
struct Use {
  int variable;
};
// Passes reason about these two, until lower_indices turns them into Arithmetic. Their loop and
// data atoms are variables.
struct Affine {
  IndexExpr index;
};
struct Holds {
  Guard guard;
};
// As in a stage. A select with a scalar condition evaluates only the side that it takes.
struct Apply {
  Op op;
};
// On indices, which never overflow or divide what is negative. `and` and `or` short-circuit.
struct Arithmetic {
  Op op;
};
struct Call {
  Intrinsic intrinsic;
};
// Of the element at the sum of the operands. One that depends on the lane has several lanes.
struct Address {
  int array;
};
// (address, [condition]). It gives zero where the condition fails. From one address it loads a
// vector of neighbours.
struct Load {
  bool is_aligned = true;  // to the vector's size
  // Of one global element. The driver must not join it with others into a gather instruction. On
  // some of Intel's cores that takes over ten times as long after a store past the caches.
  bool stays_scalar = false;
};
// Consecutive lanes of the operand.
struct Extract {
  Index first;
};
// The operands side by side, or one in every lane.
struct Pack {};

using Content =
    std::variant<Number, Use, Affine, Holds, Apply, Arithmetic, Call, Address, Load, Extract, Pack>;

struct ExprNode;
using Expr = std::shared_ptr<const ExprNode>;

struct ExprNode {
  Content content;
  Type type;
  std::vector<Expr> operands;

  template <class F>
  [[nodiscard]] const F* as() const {
    return std::get_if<F>(&content);
  }
  [[nodiscard]] bool is(Op) const;  // an Apply of it
  [[nodiscard]] bool is(Intrinsic) const;
};

DType index_type(Index largest);  // i32 if that holds it, or else i64

Expr make(Content, Type, std::vector<Expr> operands = {});
Expr number(DType, Scalar, Number::Role = Number::Role::none);
Expr integer(Index);
Expr zero(Type);
Expr index(const IndexExpr&);  // in a type that holds every partial sum
Expr holds(const Guard&);
Expr condition(const Guard&);  // the same, but null if it always holds
Expr apply(Op, Type, std::vector<Expr> operands);
Expr cast(DType, const Expr&);
Expr select(const Expr& condition, const Expr& yes, const Expr& no);
Expr arithmetic(Op, const Expr&, const Expr& = nullptr);
Expr call(Intrinsic, Type, std::vector<Expr> operands = {});
Expr address(int array, const IndexExpr&);
Expr load(Type, const Expr& address, const Expr& condition = nullptr);
Expr extract(const Expr& vector, Index first, Index lanes = 1);
Expr pack(std::vector<Expr> scalars);
Expr broadcast(const Expr&, Index lanes);  // a vector stays as it is

// Gives `rule` each node, after its operands. A rule that returns null keeps the node.
using Rule = std::function<Expr(const Expr&)>;
Expr rewrite(const Expr&, const Rule&);
Expr with_operands(const Expr&, std::vector<Expr>);
void for_each_node(const Expr&, const std::function<void(const ExprNode&)>& visit);

}  // namespace tilewright::detail::ir
