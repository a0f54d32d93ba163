#include "codegen/passes/ptx_extremes.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <map>
#include <set>
#include <unordered_map>

#include "codegen/passes/ptx_flow.hpp"

namespace tilewright::detail {
namespace {

// Wider integers and reals take other instructions.
bool is_on_narrow_integers(std::string_view opcode) {
  return std::ranges::any_of(std::array{".s32", ".u32", ".s16", ".u16", ".s16x2", ".u16x2"},
                             [&](const char* type) { return opcode.ends_with(type); });
}

// Since x < 5 is x <= 4, a number stands for its neighbours too.
bool are_alike(std::string_view a, std::string_view b) {
  const auto parse = [](std::string_view word, long long& number) {
    return std::from_chars(word.data(), word.data() + word.size(), number).ec == std::errc();
  };
  long long x = 0, y = 0;
  return a == b || (parse(a, x) && parse(b, y) &&
                    static_cast<unsigned>(x) - static_cast<unsigned>(y) + 1 <= 2);
}

// The assembler also takes a comparison for a minimum or a maximum, if a select or two moves then
// choose between the values compared.
class PtxChoices {
 public:
  explicit PtxChoices(const PtxFunction& function) {
    for (const PtxInstruction& instruction : function.instructions) {
      for (const std::string_view to : instruction.destinations)
        writers_[to].push_back(&instruction);
    }
    for (const PtxInstruction& instruction : function.instructions) {
      if (!is_copy(instruction)) continue;
      for (const std::string_view from : instruction.sources)
        takers_[original(from)].insert(instruction.destinations[0]);
    }
  }

  // The registers that may end up with either of the comparison's operands.
  std::vector<std::string_view> after(const PtxInstruction& comparison) {
    const std::string_view a = original(comparison.sources[0]), b = original(comparison.sources[1]);
    std::set<std::string_view> candidates{a, b};
    for (const std::string_view operand : {a, b})
      candidates.insert(takers_[operand].begin(), takers_[operand].end());
    std::vector<std::string_view> results;
    std::ranges::copy_if(candidates, std::back_inserter(results), [&](std::string_view result) {
      if (result == a || result == b) return takes(result, result == a ? b : a, &comparison);
      return takes(result, a) && takes(result, b);
    });
    return results;
  }

 private:
  static bool is_copy(const PtxInstruction& instruction) {
    return instruction.opcode.starts_with("mov.") || instruction.opcode.starts_with("selp.");
  }

  std::string_view original(std::string_view word) {
    for (std::size_t steps = 0; steps < writers_.size(); ++steps) {
      const auto& all = writers_[word];
      if (all.size() != 1 || !all[0]->opcode.starts_with("mov.") || all[0]->sources.size() != 1)
        break;
      word = all[0]->sources[0];
    }
    return word;
  }

  bool takes(std::string_view result, std::string_view value,
             const PtxInstruction* since = nullptr) {
    return std::ranges::any_of(writers_[result], [&](const PtxInstruction* builder) {
      return (since == nullptr || builder > since) && is_copy(*builder) &&
             std::ranges::any_of(builder->sources, [&](std::string_view from) {
               return are_alike(original(from), value);
             });
    });
  }

  std::unordered_map<std::string_view, std::vector<const PtxInstruction*>> writers_;
  std::unordered_map<std::string_view, std::set<std::string_view>> takers_;
};

bool is_ordering(std::string_view opcode) {
  return opcode.starts_with("setp.") && !opcode.starts_with("setp.eq") &&
         !opcode.starts_with("setp.ne");
}

// For each minimum or maximum that another of its kind may feed, the operands through which.
std::map<const PtxInstruction*, std::set<std::string_view>> chains_in(const PtxFunction& function) {
  struct Extremes {
    std::vector<const PtxInstruction*> instructions;
    std::vector<std::string_view> results;
  } minima, maxima;
  PtxChoices choices(function);
  for (const PtxInstruction& instruction : function.instructions) {
    if (!is_on_narrow_integers(instruction.opcode)) continue;
    const auto add = [&](Extremes& kind, const std::vector<std::string_view>& results) {
      if (!results.empty()) kind.instructions.push_back(&instruction);
      kind.results.insert(kind.results.end(), results.begin(), results.end());
    };
    if (instruction.opcode.starts_with("min.")) add(minima, instruction.destinations);
    if (instruction.opcode.starts_with("max.")) add(maxima, instruction.destinations);
    if (!is_ordering(instruction.opcode)) continue;
    for (Extremes* either : {&minima, &maxima}) add(*either, choices.after(instruction));
  }

  std::map<const PtxInstruction*, std::set<std::string_view>> chains;
  for (const Extremes* kind : {&minima, &maxima}) {
    if (kind->instructions.empty()) continue;
    const auto reached = reached_from(kind->results, function);
    for (const PtxInstruction* instruction : kind->instructions) {
      for (const std::string_view operand : {instruction->sources[0], instruction->sources[1]}) {
        if (reached.contains(operand)) chains[instruction].insert(operand);
      }
    }
  }
  return chains;
}

// Launches have one axis, so %ctaid.z is zero, but the assembler cannot know.
std::string with_hidden(const PtxInstruction& instruction,
                        const std::set<std::string_view>& hidden) {
  const int bits = instruction.opcode.ends_with("16") ? 16 : 32;
  std::string before, after;
  const char* copied = instruction.text.data();
  for (const int at : {0, 1}) {
    const std::string_view operand = instruction.sources[at];
    if (!hidden.contains(operand)) continue;
    before += fmt::format(
        ".reg .b{0} hidden{1}; cvt.u{0}.u32 hidden{1}, %ctaid.z; xor.b{0} hidden{1}, hidden{1}, "
        "{2}; ",
        bits, at, operand);
    after.append(copied, operand.data()).append(fmt::format("hidden{}", at));
    copied = operand.data() + operand.size();
  }
  after.append(copied, instruction.text.data() + instruction.text.size());
  return fmt::format("{{ {}{}; }}", before, after);
}

}  // namespace

std::optional<std::string> unchain_extremes(std::string_view ptx) {
  std::string mended;
  const char* copied = ptx.data();
  for (const PtxFunction& function : functions_in(ptx)) {
    for (const auto& [instruction, operands] : chains_in(function)) {
      mended.append(copied, instruction->text.data()).append(with_hidden(*instruction, operands));
      copied = instruction->text.data() + instruction->text.size() + 1;  // past the semicolon
    }
  }
  if (mended.empty()) return std::nullopt;
  return mended.append(copied, ptx.data() + ptx.size());
}

}  // namespace tilewright::detail
