#include <fmt/core.h>

#include "mapping/partition/plan.hpp"
#include "mapping/partition/streams.hpp"

namespace tilewright::detail {
namespace {

void append_indented(std::string& out, std::string_view lines, int depth) {
  while (!lines.empty()) {
    const std::size_t length = std::min(lines.find('\n'), lines.size());
    out.append(std::size_t{2} * depth, ' ').append(lines.substr(0, length)).push_back('\n');
    lines.remove_prefix(std::min(length + 1, lines.size()));
  }
}

std::string heading(const Step& step, const Plan& plan) {
  const std::string buffer = step.buffer < 0 ? "" : plan.buffers[step.buffer].name;
  switch (step.kind) {
    case Step::Kind::repeat:
      return fmt::format("repeat {} times", step.times);
    case Step::Kind::while_loop:
      return fmt::format("while block {} makes {} true", step.block, buffer);
    case Step::Kind::if_else:
      return fmt::format("if block {} makes {} true", step.block, buffer);
    case Step::Kind::to_host:
      return fmt::format("block {}, then {} to stream '{}'", step.block, buffer, step.stream);
    case Step::Kind::from_host:
      return fmt::format("stream '{}' to {}, then block {}", step.stream, buffer, step.block);
    case Step::Kind::call:
      return fmt::format("run '{}'{}", step.callee->name,
                         step.times == 1 ? "" : fmt::format(" {} times", step.times));
    case Step::Kind::compute:
      break;
  }
  return fmt::format("block {}", step.block);
}

void append_steps(std::string& out, const std::vector<Step>& steps, const Plan& plan, int depth) {
  for (const Step& step : steps) {
    append_indented(out, heading(step, plan), depth);
    append_steps(out, step.body, plan, depth + 1);
    if (!step.otherwise.empty()) append_indented(out, "else", depth);
    append_steps(out, step.otherwise, plan, depth + 1);
  }
}

}  // namespace

std::string text(const Plan& plan) {
  std::string out = fmt::format("plan for {} place{}\n", plan.places, plan.places == 1 ? "" : "s");
  for (std::size_t at = 0; at < plan.buffers.size(); ++at) {
    const Buffer& buffer = plan.buffers[at];
    out += fmt::format("  {}: {}{}, {}\n", label_of(buffer), name_of(buffer.dtype),
                       text(buffer.shape), placement_text(plan, static_cast<int>(at)));
  }
  for (std::size_t block = 0; block < plan.blocks.size(); ++block) {
    for (std::size_t phase = 0; phase < plan.blocks[block].size(); ++phase) {
      out += fmt::format("block {}, phase {}{}\n", block, phase,
                         is_streamed(plan.blocks[block][phase], plan) ? ", streamed" : "");
      for (const PlacedStage& placed : plan.blocks[block][phase]) {
        if (placed.is_split) out += fmt::format("  split as {}\n", placed.compute_owners.text());
        append_indented(out, text(placed.stage, plan.buffers), 1);
      }
    }
  }
  for (const auto& [name, steps] : plan.programs) {
    out += fmt::format("program '{}'\n", name);
    append_steps(out, steps, plan, 1);
  }
  return out;
}

}  // namespace tilewright::detail
