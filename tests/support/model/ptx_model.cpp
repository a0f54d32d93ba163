// The scheduler, the parser and the simple instructions.
#include <boost/algorithm/string.hpp>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdlib>
#include <numeric>
#include <random>
#include <utility>

#include "graph/base/dtype.hpp"
#include "tests/support/model/ptx_machine.hpp"

namespace tilewright::testing::ptx {
namespace {

struct Instruction {
  std::vector<std::string> opcode, operands;
};

Group* current_group = nullptr;
const std::function<void()>* current_kernel = nullptr;
std::map<const char*, std::vector<Instruction>> parsed_texts;

std::vector<std::string> words_of(const std::string& text, const char* separators) {
  std::vector<std::string> words;
  boost::split(words, text, boost::is_any_of(separators));
  std::erase(words, "");
  return words;
}

std::vector<Instruction> parse(const char* text) {
  std::vector<Instruction> instructions;
  for (const std::string& statement : words_of(text, ";")) {
    const std::vector<std::string> words = words_of(statement, " \n,{}[]");
    if (words.empty() || words[0] == ".reg") continue;
    instructions.push_back({words_of(words[0], "."), {words.begin() + 1, words.end()}});
  }
  return instructions;
}

float real_in(Word bits) { return std::bit_cast<float>(static_cast<std::uint32_t>(bits)); }

bool run_simple_instruction(Group& group, const Step& step) {
  const std::string& name = step.opcode[0];
  if (name == "mov") {
    step[0] = step[1];
  } else if (name == "setp" && step.has("eq")) {
    step[0] = step[1] == step[2] ? 1 : 0;
  } else if (name == "atom" && step.has("inc")) {
    auto& count = *std::bit_cast<std::uint32_t*>(step[1]);
    step[0] = std::exchange(count, count >= step[2] ? 0 : count + 1);
  } else if (name == "selp") {
    step[0] = step[3] != 0 ? step[1] : step[2];
  } else if (name == "ex2") {
    step[0] = std::bit_cast<std::uint32_t>(std::exp2(real_in(step[1])));
  } else if ((name == "add" || name == "sub" || name == "mul") && step.has("f16")) {
    const float a = detail::f16_to_float(step[1]), b = detail::f16_to_float(step[2]);
    step[0] = detail::float_to_f16(name == "add" ? a + b : name == "sub" ? a - b : a * b);
  } else if (name == "rcp" && step.has("f64")) {
    constexpr Word upper_half = ~Word{0} << 32;  // all that it reads and writes
    step[0] = std::bit_cast<Word>(1 / std::bit_cast<double>(step[1] & upper_half)) & upper_half;
  } else if (name == "rcp" && step.has("ftz")) {
    const auto flushed = [](float x) { return std::isless(std::abs(x), 0x1p-126F) ? x * 0 : x; };
    step[0] = std::bit_cast<std::uint32_t>(flushed(1 / flushed(real_in(step[1]))));
  } else if (name == "min" && step.has("NaN") && !step.has("xorsign")) {
    const float a = real_in(step[1]), b = real_in(step[2]);
    step[0] = std::bit_cast<std::uint32_t>(std::isnan(a) || a < b ? a : b);
  } else if (name == "rcp") {
    step[0] = std::bit_cast<std::uint32_t>(1 / real_in(step[1]));
  } else if (name == "min" && step.has("xorsign")) {
    const float x = real_in(step[1]), limit = real_in(step[2]);
    step[0] = std::bit_cast<std::uint32_t>(std::abs(x) > limit ? std::copysign(limit, x) : x);
  } else if (name == "cvt" && step.has("bf16")) {
    std::array<std::byte, 2> bits{};
    detail::store_scalar({.real = real_in(step[1])}, bf16, bits.data());
    step[0] = std::bit_cast<std::uint16_t>(bits);
  } else if (name == "cvt") {
    std::array<std::byte, 4> pair{};
    const DType type = step.has("f16x2") ? f16 : bf16;
    detail::store_scalar({.real = real_in(step[2])}, type, pair.data());
    detail::store_scalar({.real = real_in(step[1])}, type, &pair[2]);
    step[0] = std::bit_cast<std::uint32_t>(pair);
  } else if (name == "shfl" && step.has("bfly")) {
    group.in_warp(step, [](const Warp& warp) {
      std::array<Word, 32> given{};
      for (std::size_t lane = 0; lane < 32; ++lane) given[lane] = (*warp[lane])[1];
      for (std::size_t lane = 0; lane < 32; ++lane)
        (*warp[lane])[0] = given[lane ^ (*warp[lane])[2]];
    });
  } else if (name == "shfl" && step.has("idx")) {
    group.in_warp(step, [](const Warp& warp) {
      for (const Step* lane : warp) (*lane)[0] = (*warp[(*lane)[2]])[1];
    });
  } else if (name == "bar" && step.has("warp")) {
    group.in_warp(step, [](const Warp&) {});
  } else if (name == "bar") {
    const std::size_t passed = group.barriers_passed;
    if (++group.at_barrier == group.items.size()) group.at_barrier = 0, ++group.barriers_passed;
    group.wait_until([&] { return group.barriers_passed > passed; });
  } else {
    return false;
  }
  return true;
}

void run_item() {
  (*current_kernel)();
  current_group->item().is_done = true;
}

// Says whether any of its work-items could go on.
bool advance_warp(Group& group, std::size_t warp) {
  bool has_moved = false;
  for (std::size_t at = warp * 32; at < std::min(warp * 32 + 32, group.items.size()); ++at) {
    WorkItem& item = group.items[group.running = at];
    if (item.is_done || (item.may_go_on && !item.may_go_on()) || !group.fault.empty()) continue;
    swapcontext(&group.scheduler, &item.context);
    has_moved = true;
  }
  return has_moved;
}

void run_group(Group& group, std::mt19937& lots) {
  std::vector<std::size_t> order(group.warps.size());
  std::iota(order.begin(), order.end(), 0);
  const auto advances = [&](std::size_t warp) {
    bool has_moved = false;
    while (advance_warp(group, warp)) has_moved = true;
    return has_moved;
  };
  do {
    std::ranges::shuffle(order, lots);
  } while (std::ranges::any_of(order, advances));
  if (group.fault.empty() && !std::ranges::all_of(group.items, &WorkItem::is_done))
    group.fault = "the group hangs";
}

}  // namespace

bool Step::has(std::string_view qualifier) const {
  return std::ranges::count(opcode, qualifier) > 0;
}

void Group::require(bool holds, std::string_view otherwise) {
  if (holds) return;
  if (fault.empty()) fault = otherwise;
  setcontext(&scheduler);
}

void Group::wait_until(std::function<bool()> condition) {
  if (condition()) return;
  item().may_go_on = std::move(condition);
  swapcontext(&item().context, &scheduler);
  item().may_go_on = nullptr;
}

void Group::in_warp(const Step& step, const std::function<void(const Warp&)>& work) {
  WarpState& state = warp();
  const int meetings = state.meetings;
  state.steps[running % 32] = &step;
  if (++state.waiting == 32) {
    for (const Step* other : state.steps)
      require(&other->opcode == &step.opcode, "a warp diverges");
    work(state.steps);
    state.waiting = 0;
    ++state.meetings;
  }
  wait_until([&] { return state.meetings > meetings; });
}

std::byte* shared_memory() {
  static auto* const memory =
      static_cast<std::byte*>(std::aligned_alloc(shared_bytes, shared_bytes));
  return memory;
}

void execute(const char* text, Word* operands) {
  Group& group = *current_group;
  const auto [entry, is_new] = parsed_texts.try_emplace(text);
  if (is_new) entry->second = parse(text);
  for (const Instruction& instruction : entry->second) {
    Step step{instruction.opcode, {}};
    std::deque<Word> numbers;
    for (const std::string& word : instruction.operands) {
      step.operands.push_back(word == "p"           ? &group.item().predicate
                              : word == "%%tid.x"   ? &numbers.emplace_back(group.running)
                              : word == "%%ctaid.x" ? &numbers.emplace_back(group.number)
                              : word[0] == '%'
                                  ? &operands[std::strtol(&word[1], nullptr, 10)]
                                  : &numbers.emplace_back(std::strtol(word.c_str(), nullptr, 10)));
    }
    if (!run_simple_instruction(group, step) && !run_matrix_instruction(group, step) &&
        !run_copy_instruction(group, step))
      group.require(false, std::string("the model lacks ") + text);
  }
}

std::string run(const Grid& grid, const std::function<void()>& kernel) {
  constexpr std::size_t stack_bytes = 1 << 19;
  const auto size = static_cast<std::size_t>(grid.group_size);
  const auto stacks = std::make_unique_for_overwrite<std::byte[]>(size * stack_bytes);
  std::mt19937 lots(grid.groups);
  parsed_texts.clear();
  current_kernel = &kernel;
  for (std::int64_t number = 0; number < grid.groups; ++number) {
    Group group{grid, number, std::vector<WorkItem>(size),
                std::vector<WarpState>((size + 31) / 32)};
    current_group = &group;
    std::fill_n(shared_memory(), shared_bytes, std::byte{0xff});
    for (std::size_t at = 0; at < size; ++at) {
      ucontext_t& context = group.items[at].context;
      getcontext(&context);
      context.uc_stack = {
          .ss_sp = &stacks[at * stack_bytes], .ss_flags = 0, .ss_size = stack_bytes};
      context.uc_link = &group.scheduler;
      makecontext(&context, run_item, 0);
    }
    run_group(group, lots);
    current_group = nullptr;
    if (!group.fault.empty()) return group.fault;
  }
  return "";
}

}  // namespace tilewright::testing::ptx
