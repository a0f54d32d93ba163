#include "sim/exec/routine.hpp"

#include <algorithm>
#include <array>
#include <map>
#include <numeric>
#include <utility>

#include "graph/base/error.hpp"
#include "graph/stage/carried.hpp"
#include "graph/stage/cloner.hpp"
#include "graph/stage/loops.hpp"
#include "sim/exec/chains.hpp"

namespace tilewright::detail {
namespace {

// Only neighbours merge, so the points keep their order. Two loops remain, as a batch needs.
void merge_loops(Routine& routine) {
  std::vector<Corner*> functions;
  for (Instruction& instruction : routine.instructions) {
    if (!instruction.strides.empty()) functions.push_back(&instruction.strides);
  }
  Shape extents = routine.extents;
  const auto can_merge = [&](int outer, int inner) {
    return inner == outer + 1 && std::ranges::all_of(functions, [&](const Corner* strides) {
             return steps_evenly((*strides)[outer], (*strides)[inner], extents[inner]);
           });
  };
  simplify_loops(extents, can_merge, [&](int outer, int inner) {
    if (inner >= 0) extents[inner] *= extents[outer];
    extents.erase(extents.begin() + outer);
    for (Corner* strides : functions) strides->erase(strides->begin() + outer);
  });
  while (extents.size() < 2) {
    extents.insert(extents.begin(), 1);
    for (Corner* strides : functions) strides->insert(strides->begin(), 0);
  }
  routine.extents = extents;
}

// Renumbers the registers so that a long body needs only as many as it has live values.
void reuse_registers(Routine& routine) {
  std::vector<std::size_t> last_use(routine.registers, 0);
  for (std::size_t at = 0; at < routine.instructions.size(); ++at) {
    for (const int in : routine.instructions[at].in) {
      if (in >= 0) last_use[in] = at;
    }
  }
  last_use[Routine::reduced] = routine.instructions.size();
  if (routine.result >= 0) last_use[routine.result] = routine.instructions.size();

  std::vector<int> renamed(routine.registers, Routine::reduced), spare;
  routine.registers = 1;
  for (std::size_t at = 0; at < routine.instructions.size(); ++at) {
    Instruction& instruction = routine.instructions[at];
    if (instruction.out >= 0) {
      if (spare.empty()) spare.push_back(routine.registers++);
      instruction.out = renamed[instruction.out] = spare.back();
      spare.pop_back();
    }
    for (int& in : instruction.in) {
      if (in < 0) continue;
      if (last_use[in] == at) {
        spare.push_back(renamed[in]);
        last_use[in] = 0;  // an operand may be named twice
      }
      in = renamed[in];
    }
  }
  if (routine.result >= 0) routine.result = renamed[routine.result];
}

class Translator {
 public:
  // The routine runs the stage's first `loops` loops, rotated so that `outermost` comes first.
  Translator(const Stage& stage, std::span<const LocalArray> arrays, int loops, int outermost)
      : stage_(stage), arrays_(arrays), order_(loops), points_(Box::whole(stage.extents)) {
    std::iota(order_.begin(), order_.end(), 0);
    std::ranges::rotate(order_, order_.begin() + outermost);
    routine_.extents.assign(padding, 1);
    for (const int loop : order_) routine_.extents.push_back(stage.extents[loop]);
  }

  void body() {
    values_.assign(stage_.body.size(), -1);
    for (int at = 0; at < std::ssize(values_); ++at) {
      if (open_(stage_.body, at) == 0) values_[at] = translate(at);
    }
  }
  [[nodiscard]] int result(int part) const { return values_[stage_.results[part]]; }

  int load(const Access& access, int part) {
    const MemoryKernels kernels = memory_kernels(part_of(arrays_[access.buffer].dtype));
    return emit(address(access, part, kernels.load, kernels.gather, kernels.load_where));
  }

  void store(const Access& access, int part, int value) {
    const MemoryKernels kernels = memory_kernels(part_of(arrays_[access.buffer].dtype));
    Instruction instruction = address(access, part, kernels.store, kernels.scatter);
    instruction.in[2] = value;
    routine_.instructions.push_back(std::move(instruction));
  }

  int emit(Instruction instruction) {
    instruction.out = routine_.registers++;
    return routine_.instructions.emplace_back(std::move(instruction)).out;
  }

  Routine finish(int result = -1) {
    routine_.result = result;
    merge_loops(routine_);
    if (states_.empty()) {  // these take each register to be set once
      form_chains(routine_);
      reuse_registers(routine_);
    }
    // Copying drops the vectors' spare capacity, which adds up over thousands of tiles.
    return routine_;
  }

 private:
  static constexpr int padding = 2;  // loops that run once, since a batch needs two

  int apply(Op op, DType type, int a, int b = -1, int c = -1) {
    return emit({.kernel = arithmetic_kernel(op, type, type), .in = {a, b, c}});
  }
  int copy(int from, DType type) { return apply(Op::bitcast, type, from); }
  void overwrite(int to, int from, DType type) {
    routine_.instructions.push_back(
        {arithmetic_kernel(Op::bitcast, type, type), to, {from, -1, -1}});
  }

  // Within a loop's pass.
  int in_pass(int value) {
    const auto is_done = [&](int at) { return values_[at] >= 0; };
    for (const int at : needed_values(stage_.body, {value}, is_done)) {
      if ((open_(stage_.body, at) & ~levels_) == 0) values_[at] = translate(at);
    }
    return values_[value];
  }

  // `pass` translates the loop's body, on the registers of its state.
  void with_state(int loop, const std::vector<Carried>& all, const std::function<void()>& pass) {
    const auto outside = std::tuple(values_, indices_, levels_, active_);
    levels_ |= level_bit(stage_.body, loop);
    for (const Carried& carried : all) {
      if (carried.state >= 0) values_[carried.state] = states_.at({loop, carried.slot});
    }
    pass();
    std::tie(values_, indices_, levels_, active_) = outside;
  }

  // All lanes pass together, and those that have ended keep their state.
  void iterate(int loop) {
    const Value& value = stage_.body[loop];
    const std::vector<Carried> all = carried_by(stage_.body, loop);
    for (const Carried& carried : all)
      states_[{loop, carried.slot}] =
          copy(values_[carried.initial], stage_.body[carried.initial].type);
    const int active = holds_if_active(value.access.guard), left = literal(value.literal, i64);
    const int zero = literal({}, i64), one = literal({.integer = 1}, i64),
              never = literal({}, boolean);
    std::vector<Instruction>& code = routine_.instructions;
    with_state(loop, all, [&] {
      const Index top = std::ssize(code);
      active_ = active;
      overwrite(active, apply(Op::bit_and, boolean, active, apply(Op::less, i64, zero, left)),
                boolean);
      overwrite(active, apply(Op::bit_and, boolean, active, in_pass(value.operands[1])), boolean);
      const Index test = std::ssize(code);
      code.push_back({jump_unless_any, -1, {active, -1, -1}});
      advance(loop, all, active);
      overwrite(left, apply(Op::subtract, i64, left, one), i64);
      code.push_back({jump_unless_any, -1, {never, -1, -1}, top - std::ssize(code) - 1});
      code[test].constant = std::ssize(code) - test - 1;
    });
  }

  void advance(int loop, const std::vector<Carried>& all, int active) {
    std::vector<int> next;
    for (const Carried& carried : all) {
      next.push_back(apply(Op::select, stage_.body[carried.next].type, active,
                           in_pass(carried.next), states_.at({loop, carried.slot})));
    }
    for (std::size_t at = 0; at < all.size(); ++at)
      overwrite(states_.at({loop, all[at].slot}), next[at], stage_.body[all[at].next].type);
  }

  // A routine runs one step of each line, and its registers last until the next.
  int carried_along_line(int line, int slot, int initial) {
    const DType type = stage_.body[initial].type;
    Guard is_first;
    is_first.require(loop_indices(stage_.extents).back() * -1);
    const int state = states_[{line, slot}] = routine_.registers++;
    overwrite(state, apply(Op::select, type, holds(is_first), values_[initial], state), type);
    return state;
  }

  void scan(int line) {
    const Value& value = stage_.body[line];
    if (value.op == Op::prefix) {
      const int total = carried_along_line(line, 0, value.operands[1]);
      return overwrite(total, apply(value.combiner, value.type, total, values_[value.operands[0]]),
                       value.type);
    }
    const std::vector<Carried> all = carried_by(stage_.body, line);
    for (const Carried& carried : all) carried_along_line(line, carried.slot, carried.initial);
    with_state(line, all, [&] { advance(line, all, holds({})); });
  }

  int holds_if_active(const Guard& guard) {
    return active_ < 0 ? holds(guard) : apply(Op::bit_and, boolean, active_, holds(guard));
  }

  int translate(int at) {
    const Value& value = stage_.body[at];
    std::array<int, 3> in = {-1, -1, -1};
    DType operand_type = value.type;
    for (std::size_t i = 0; i < in.size() && value.operands[i] >= 0; ++i) {
      in[i] = values_[value.operands[i]];
      operand_type = stage_.body[value.operands[i]].type;
    }
    switch (value.op) {
      case Op::literal:
        return literal(value.literal, value.type);
      case Op::index:
        return index(value.access.index[0]);
      case Op::holds:
        return holds(value.access.guard);
      case Op::load:
        return load(value.access, value.part);
      case Op::iterate:
      case Op::scan:
      case Op::prefix:
        value.op == Op::iterate ? iterate(at) : scan(at);
        return Routine::reduced;  // its results have the registers
      case Op::result:
        return states_.at({value.operands[0], value.slot});
      case Op::checked:
        return emit({.kernel = check_index,
                     .in = {in[0], holds_if_active(value.access.guard), -1},
                     .constant = value.literal.integer});
      default:
        return emit({.kernel = arithmetic_kernel(value.op, operand_type, value.type), .in = in});
    }
  }

  int literal(Scalar value, DType type) {
    Instruction fill{.kernel = fill_kernel(type)};
    store_scalar(value, type, reinterpret_cast<std::byte*>(&fill.constant));
    return emit(std::move(fill));
  }

  // The part of the expression that is affine in the loops.
  [[nodiscard]] Instruction affine(Kernel kernel, const IndexExpr& expression) const {
    Instruction instruction{.kernel = kernel, .constant = expression.constant()};
    instruction.strides.assign(padding, 0);
    for (const int loop : order_) instruction.strides.push_back(expression.coefficient(loop));
    return instruction;
  }

  int index(const IndexExpr& expression) {
    if (const auto known = indices_.find(expression); known != indices_.end()) return known->second;
    int sum = emit(affine(ramp, expression));
    for (const auto& [coefficient, atom] : expression.terms()) {
      if (atom->kind == Atom::Kind::loop) continue;
      const int term = atom->kind == Atom::Kind::data
                           ? values_[atom->id]
                           : emit({.kernel = atom->kind == Atom::Kind::quotient ? floor_quotient
                                                                                : floor_remainder,
                                   .in = {index(atom->dividend), -1, -1},
                                   .constant = atom->divisor});
      sum = emit({.kernel = add_multiple, .in = {sum, term, -1}, .constant = coefficient});
    }
    return indices_[expression] = sum;
  }

  int holds(const Guard& guard) {
    int so_far = literal({.integer = 1}, boolean);
    for (const IndexExpr& condition : guard.conditions()) {
      Instruction test = condition.is_affine() ? affine(affine_non_negative, condition)
                                               : Instruction{.kernel = non_negative,
                                                             .in = {index(condition), -1, -1}};
      test.in[1] = so_far;
      so_far = emit(std::move(test));
    }
    return so_far;
  }

  // No access leaves its array: unguarded strided ones are checked here, and others as they run.
  Instruction address(const Access& access, int part, Kernel strided, Kernel indexed,
                      Kernel strided_where = nullptr) {
    const LocalArray& array = arrays_[access.buffer];
    const Index parts = kind_of(array.dtype) == Kind::complex ? 2 : 1;
    const Index elements = product(array.shape) * parts;
    const IndexExpr offset = flatten(access.index, array.shape) * parts + part;
    Instruction instruction;
    if (offset.is_affine() && access.guard.always()) {
      const Bounds reach = offset.bounds(points_);
      invariant(reach.min >= 0 && reach.max < elements);
      instruction = affine(strided, offset);
    } else if (offset.is_affine() && strided_where != nullptr &&
               std::ranges::all_of(access.guard.conditions(), &IndexExpr::is_affine)) {
      instruction = affine(strided_where, offset);
      instruction.in[1] = holds(access.guard);
    } else {
      instruction = {.kernel = indexed, .in = {index(offset), holds(access.guard), -1}};
    }
    instruction.array = array.bytes;
    instruction.elements = elements;
    return instruction;
  }

  const Stage& stage_;
  std::span<const LocalArray> arrays_;
  std::vector<int> order_;
  Box points_;
  Routine routine_;
  std::vector<int> values_;  // the register of each value of the body
  std::map<IndexExpr, int> indices_;
  OpenLevels open_;
  std::map<std::pair<int, int>, int> states_;  // [loop, slot]: a register
  std::uint32_t levels_ = 0;                   // of the loops that are being translated
  int active_ = -1;  // the register that says which lanes are still in them
};

}  // namespace

void Routine::run(Batch& batch, Index begin, Index end) const {
  batch.cover(extents, begin, end);
  for (auto next = instructions.begin(); next != instructions.end();
       next += 1 + std::exchange(batch.jump, 0))
    next->kernel(*next, batch);
}

Routine translate_stage(const Stage& stage, std::span<const LocalArray> arrays) {
  Translator translator(stage, arrays, static_cast<int>(stage.extents.size()), stage.parallel);
  translator.body();
  for (int part = 0; part < std::ssize(stage.results); ++part) {
    translator.store(stage.store, part, translator.result(part));
  }
  return translator.finish();
}

Routine translate_terms(const Stage& stage, std::span<const LocalArray> arrays,
                        int outermost_loop) {
  invariant(stage.results.size() == 1);
  Translator translator(stage, arrays, static_cast<int>(stage.extents.size()), outermost_loop);
  translator.body();
  return translator.finish(translator.result(0));
}

Routine translate_reduced_store(const Stage& stage, std::span<const LocalArray> arrays) {
  Translator translator(stage, arrays, stage.parallel, 0);
  int value = Routine::reduced;
  if (stage.accumulates) {
    const DType type = stage.body[stage.results[0]].type;
    value = translator.emit({.kernel = arithmetic_kernel(stage.combiner.value(), type, type),
                             .in = {translator.load(stage.store, 0), value, -1}});
  }
  translator.store(stage.store, 0, value);
  return translator.finish();
}

}  // namespace tilewright::detail
