// The kernel IR's statements. Schedules build a Kernel, passes rewrite it, and the printer alone
// makes text of it. A comment in brackets lists a statement's operands.
#pragma once

#include "codegen/ir/expr.hpp"

namespace tilewright::detail::ir {

// (value). A loop carries state in mutable variables that are declared before it.
struct Let {
  int variable;
};
// (value)
struct Assign {
  int variable;
};
// (address, value)
struct Store {
  bool is_aligned = true;  // to the vector's size
};
// (a call, for its effect)
struct Perform {};
// (begin, end)
struct Loop {
  int counter = -1;
  Index step = 1;
  Index extent = 0;          // that the counter stays under
  bool is_peeled = false;    // by peel_loops, if that rids its middle of guards
  bool peels_rows = false;   // it is worth a third copy there, whatever else the kernel holds
  bool is_unrolled = false;  // by unroll_loops; its ends are numbers
  Index driver_unrolls = 0;  // so many iterations at a time; 0 leaves it to the driver
};
// With a condition, it is a branch.
struct Scope {};
struct Barrier {
  bool fences_local = true, fences_global = false;
};
struct Break {};
struct Return {};

using Action = std::variant<Let, Assign, Store, Perform, Loop, Scope, Barrier, Break, Return>;

struct Stmt;
using Block = std::vector<Stmt>;

struct Stmt {
  Action action;
  std::vector<Expr> operands = {};
  Expr condition = nullptr;  // under which it runs; a Let has none
  Block body = {};           // of a Loop or a Scope

  template <class A>
  [[nodiscard]] const A* as() const {
    return std::get_if<A>(&action);
  }
};

struct Variable {
  std::string name;  // of the schedule's choosing, never the user's. The printer makes it unique
  Type type;
  bool is_mutable = false;
  bool is_lane = false;  // it is never declared, and counts the lanes of a vector
  Expr use = nullptr;    // made once, by Kernel::add
};

enum class Space { global, local, registers };

struct Array {
  std::string name;
  Space space;
  Type type;
  Index size = 0;       // of a global one, in real numbers, and 0 if it is unknown
  Index alignment = 0;  // in bytes, if more than its type's
  bool starts_as_zero = false;
  bool is_written = false;  // these four are for global arrays
  bool may_alias = false;
  bool is_pooled = false;        // its parameter is an offset into the pool
  bool bypasses_caches = false;  // when whole vectors are stored to it
};

struct Argument {
  int variable;
  std::optional<Scalar> value;  // unless it changes from one launch to the next
};

// Which numbers become arguments, so that similar launches share one kernel.
enum class Lifting { none, literals_and_one_offset_per_array, all };

struct Kernel {
  std::vector<Variable> variables;
  std::vector<Array> arrays;
  // The parameters, in this order.
  std::vector<int> pointers;  // global arrays
  std::vector<Argument> arguments;
  Block body;

  Index group_size = 1;
  Lifting lifting = Lifting::none;
  bool has_wide_addresses = false;  // even where 32 bits would do
  bool keeps_opencl_ids = false;    // see quirks.cpp

  int add(Variable);
  int add(Array);
  [[nodiscard]] Expr use(int variable) const { return variables[variable].use; }
  [[nodiscard]] bool has_barriers() const;
  [[nodiscard]] Index local_bytes() const;
  // The pool is then a last parameter: first to read, and then to write.
  [[nodiscard]] bool uses_pool(bool to_write) const;
};

void for_each_stmt(const Block&, const std::function<void(const Stmt&)>& visit);
void for_each_node(const Block&, const std::function<void(const ExprNode&)>& visit);
void rewrite(Block&, const Rule&);  // every expression

}  // namespace tilewright::detail::ir
