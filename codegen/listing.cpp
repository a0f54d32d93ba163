// The generated program for people to read, with its launches in a comment above it.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "codegen/driver.hpp"
#include "codegen/padded_rows.hpp"
#include "codegen/print/printer.hpp"
#include "codegen/shard_module.hpp"
#include "graph/base/error.hpp"
#include "graph/base/json.hpp"
#include "mapping/devices/places.hpp"

namespace tilewright {
namespace detail {
namespace {

void list_launches(const std::vector<Launch>& launches, const DeviceCode& code,
                   const std::string& indent, std::string& text) {
  for (const Launch& launch : launches) {
    std::string arguments;
    for (const int array : launch.arrays) {
      arguments += (arguments.empty() ? "" : ", ") + json_string(code.arrays[array].name);
    }
    text += launch.is_swap ? fmt::format("{}swap({})\n", indent, arguments)
                           : fmt::format("{}{}({}) in {} groups of {}\n", indent,
                                         ir::kernel_name(launch.number), arguments, launch.groups,
                                         launch.kernel.group_size);
  }
}

void list_steps(const std::vector<Step>& steps, const DeviceCode& code, const std::string& indent,
                std::string& text) {
  for (const Step& step : steps) {
    const bool has_moved = step.kind == Step::Kind::repeat && is_one_block(step.body) &&
                           code.routines[step.body[0].block].empty();
    if (has_moved) continue;
    const std::string buffer = step.buffer < 0 ? "" : code.arrays[step.buffer].name;
    if (step.kind == Step::Kind::from_host) {
      text += fmt::format("{}receive {} as {}\n", indent, buffer, json_string(step.stream));
    }
    if (const auto blocked = code.blocked.find(step.block); blocked != code.blocked.end()) {
      const auto [routine, together, prologue] = blocked->second;
      const auto list = [&](const std::string& title, int listed) {
        text += indent + title + ":\n";
        list_launches(code.routines[listed], code, indent + "  ", text);
      };
      if (prologue >= 0) list("before the first step", prologue);
      list(prologue >= 0 ? "each step" : fmt::format("{} steps at a time", together), routine);
      list(prologue >= 0 ? "a step on its own" : "each step that is left", step.block);
    } else if (step.block >= 0) {
      list_launches(code.routines[step.block], code, indent, text);
    }
    if (step.kind == Step::Kind::to_host) {
      text += fmt::format("{}send {} as {}\n", indent, buffer, json_string(step.stream));
    }
    if (step.kind == Step::Kind::repeat) text += fmt::format("{}repeat {}:\n", indent, step.times);
    if (step.kind == Step::Kind::while_loop) text += fmt::format("{}while {}:\n", indent, buffer);
    if (step.kind == Step::Kind::if_else) text += fmt::format("{}if {}:\n", indent, buffer);
    if (step.callee != nullptr) {
      text += fmt::format("{}run {} {} time{}\n", indent, json_string(step.callee->name),
                          step.times, step.times == 1 ? "" : "s");
    }
    list_steps(step.body, code, indent + "  ", text);
    if (!step.otherwise.empty()) text += indent + "else:\n";
    list_steps(step.otherwise, code, indent + "  ", text);
  }
}

DeviceCode code_of(const Plan& plan, const Graph& graph, const Schedule& schedule,
                   const Observer& ended = {}) {
  Module module = module_of(plan, tiles_to_follow(graph, schedule));
  return generate(with_padded_rows(std::move(module), {}, schedule), {}, schedule, true, ended);
}

}  // namespace
}  // namespace detail

std::string opencl_source(const Graph& graph, const Schedule& schedule) {
  using namespace detail;
  const Plan plan = plan_for_one_device(dataflow_of(graph));
  const DeviceCode code = code_of(plan, graph, schedule);
  const std::string fault = unused_choice(schedule, code.decisions);
  if (!fault.empty() && !is_from_another_compiler(schedule)) fail("schedule: {}", fault);
  std::string text;
  for (const auto& [name, steps] : plan.programs) {
    text += fmt::format("// program {}:\n", json_string(name));
    list_steps(steps, code, "//   ", text);
  }
  return text + code.source;
}

std::vector<std::string> compiler_passes() { return detail::pass_names(); }

std::string printed_after(std::string_view pass, const Graph& graph, const Schedule& schedule) {
  using namespace detail;
  if (const auto names = pass_names(); std::ranges::count(names, pass) == 0)
    fail("printed_after: there is no pass '{}'; choose from {}", pass, fmt::join(names, ", "));
  std::optional<std::string> printed;
  const Observer keep = [&](std::string_view ended, const std::function<std::string()>& form) {
    if (ended == pass) printed = form();
  };
  const Plan plan = plan_for_one_device(dataflow_of(graph), keep);
  if (!printed) code_of(plan, graph, schedule, keep);
  return printed.value_or("");
}

}  // namespace tilewright
