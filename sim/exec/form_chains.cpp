#include <algorithm>
#include <cstring>
#include <utility>

#include "sim/exec/chains.hpp"

namespace tilewright::detail {
namespace {

class ChainFormer {
 public:
  explicit ChainFormer(Routine& routine)
      : code_(routine.instructions), uses_(routine.registers), setters_(routine.registers) {
    if (routine.result >= 0) ++uses_[routine.result];
    for (Instruction& instruction : code_) {
      for (const int in : instruction.in) {
        if (in >= 0) ++uses_[in];
      }
      if (instruction.out >= 0) setters_[instruction.out] = &instruction;
    }
  }

  void run() && {
    for (Instruction& instruction : code_) {
      if (is_row(instruction, memory_kernels(f32).store)) join_store(instruction);
      for (const Op op : {Op::add, Op::subtract, Op::multiply, Op::divide}) {
        if (instruction.kernel == arithmetic_kernel(op, f32, f32)) join(op, instruction);
      }
    }
    std::erase_if(code_, [&](const Instruction& one) {
      return one.kernel == nullptr || (is_direct(&one) && uses_[one.out] == 0);
    });
  }

 private:
  static bool is_row(const Instruction& instruction, Kernel kernel) {
    return instruction.kernel == kernel && instruction.strides.back() == 1;
  }

  static bool is_direct(const Instruction* setter) {
    if (setter == nullptr) return false;
    const Kernel load = memory_kernels(f32).load;
    return setter->kernel == fill_kernel(f32) || is_row(*setter, load) ||
           (setter->kernel == load && setter->strides.back() == 0);
  }

  static Link link_at(Action action, const Instruction& access) {
    return {.action = action,
            .first = reinterpret_cast<float*>(access.array) + access.constant,
            .strides = access.strides};
  }

  void append(Instruction& chain, Action action, int operand) {
    const Instruction* setter = setters_[operand];
    if (!is_direct(setter)) {
      const auto slot = std::ranges::find(chain.in, -1);
      *slot = operand;
      chain.links.push_back({.action = action, .slot = static_cast<int>(slot - chain.in.begin())});
      return;
    }
    --uses_[operand];
    if (setter->array != nullptr) return chain.links.push_back(link_at(action, *setter));
    chain.links.push_back({.action = action});
    std::memcpy(&chain.links.back().constant, &setter->constant, sizeof(float));
  }

  [[nodiscard]] bool can_continue(int value) const {
    const Instruction* setter = setters_[value];
    return setter != nullptr && setter->kernel == run_chain && uses_[value] == 1 &&
           setter->in.back() < 0 && setter->links.size() < most_links;
  }

  Instruction chain_to(int value) {
    if (can_continue(value)) return std::exchange(*setters_[value], {});
    Instruction chain{.kernel = run_chain};
    append(chain, Action::set, value);
    return chain;
  }

  void join(Op op, Instruction& user) {
    const bool is_reversed = !can_continue(user.in[0]) && can_continue(user.in[1]);
    Instruction chain = chain_to(user.in[is_reversed ? 1 : 0]);
    append(chain,
           op == Op::add        ? Action::add
           : op == Op::multiply ? Action::multiply
           : op == Op::subtract ? (is_reversed ? Action::subtract_from : Action::subtract)
                                : (is_reversed ? Action::divide_into : Action::divide),
           user.in[is_reversed ? 0 : 1]);
    chain.out = user.out;
    user = std::move(chain);
  }

  // A chain computes some points twice, so it must not read what it stores.
  void join_store(Instruction& store) {
    const auto reads_it = [&](const Instruction& other) {
      return &other != &store && other.array == store.array;
    };
    if (std::ranges::any_of(code_, reads_it)) return;
    Instruction chain = chain_to(store.in[2]);
    chain.links.push_back(link_at(Action::store, store));
    chain.out = -1;
    store = std::move(chain);
  }

  std::vector<Instruction>& code_;
  std::vector<int> uses_;              // [register]
  std::vector<Instruction*> setters_;  // likewise
};

}  // namespace

void form_chains(Routine& routine) {
  if (routine.extents.back() >= float_lanes) ChainFormer(routine).run();
}

}  // namespace tilewright::detail
