#include "codegen/kernel/schedule.hpp"

#include <algorithm>
#include <bit>

#include "graph/base/error.hpp"
#include "graph/base/files.hpp"
#include "graph/base/json.hpp"

namespace tilewright {
namespace detail {
namespace {

constexpr std::string_view format_name = "tilewright-schedule";

struct Parameter {
  std::string_view name;
  Index min, max;
  bool is_power_of_two = false;
};

// docs/schedules.md says what each one means.
constexpr Parameter parameters[] = {
    // Map and reduce.
    {"fuse", 0, 1},
    {"recompute", 0, 1},
    {"merge_loops", 0, 1},
    {"sort_loops", 0, 1},
    {"inner_loop", 0, 63},
    {"parallel_loops", 0, 64},
    {"vector_width", 1, 16, true},
    {"unroll", 1, 16, true},
    {"group_size", 1, 1024, true},
    {"team_size", 1, 1024, true},
    {"split", 1, 65536},
    {"box_points", 1, 16384, true},
    {"sweep", 0, 1},
    {"register_blocks", 0, 1},
    {"blocks_in_turn", 1, 16},
    {"band_rows", 0, 65536},
    {"bypass_cache", 0, 1},
    {"sort_scatter", 0, 1},
    {"index_bits", 32, 64, true},
    {"atomics", 0, 1},
    {"follow_tiles", 0, 1},
    {"passes_per_launch", 1, 65536},
    {"join_loops", 0, 1},
    // Stencil.
    {"steps_per_pass", 0, 8},
    {"patch_rows", 1, 1024},
    {"patch_columns", 1, 65536},
    {"planes_per_group", 1, 65536},
    {"prefetch_planes", 0, 8},
    {"copied_planes", 0, 8},
    {"pad_rows", 0, 1},
    {"pool_arrays", 0, 1},
    {"sharing", 0, 3},
    // Contract.
    {"contraction", 0, 3},
    {"tile_rows", 1, 4096},
    {"tile_columns", 1, 4096},
    {"tile_depth", 1, 4096},
    {"item_rows", 2, 16, true},
    {"item_columns", 4, 32, true},
    {"stages", 2, 8},
    {"depth_split", 1, 65536},
    {"pack_rows", 0, 1},
    {"pack_columns", 0, 1},
    {"async_copies", 0, 1},
    {"bulk_copies", 0, 1},
    {"channels_last", 0, 1},
    {"winograd", 0, 1},
    // Attention.
    {"attention", 0, 3},
    {"tile_queries", 1, 4096},
    {"tile_keys", 1, 4096},
    {"key_split", 1, 65536},
};

// Empty when there is nothing wrong.
std::string fault_of(std::string_view name, Index value) {
  const auto* const found = std::ranges::find(parameters, name, &Parameter::name);
  if (found == std::end(parameters)) {
    std::string names;
    for (const Parameter& known : parameters) (names += names.empty() ? "" : ", ") += known.name;
    return fmt::format("there is no parameter '{}'; the parameters are {}", name, names);
  }
  if (value >= found->min && value <= found->max &&
      (!found->is_power_of_two || std::has_single_bit(static_cast<std::uint64_t>(value)))) {
    return "";
  }
  return fmt::format("{} {} cannot apply; choose {} from {} to {}", name, value,
                     found->is_power_of_two ? "a power of two" : "a number", found->min,
                     found->max);
}

Choices read_choices(const JsonField& object) {
  Choices choices;
  for (const auto& [name, field] : object.members()) {
    const Index value = choices[name] = field.integer();
    if (const std::string fault = fault_of(name, value); !fault.empty()) object.refuse(fault);
  }
  return choices;
}

// Revision 1 did not sign its files, but each of its kinds of kernel listed one of these sets.
int unsigned_revision(const Schedule& schedule) {
  const std::vector<std::string_view> sets[] = {
      {"follow_tiles", "index_bits"},
      {"contraction", "pack_rows", "pack_columns", "tile_depth"},
      {"patch_rows", "patch_columns", "planes_per_group", "vector_width"}};
  for (const auto& kernel : schedule.kernels) {
    const auto is_listed = [&](std::string_view name) { return kernel.second.contains(name); };
    for (const auto& set : sets) {
      if (std::ranges::all_of(set, is_listed)) return 1;
    }
  }
  return 0;
}

std::string json_of(const Choices& choices) {
  std::string members;
  for (const auto& [name, value] : choices) {
    members += fmt::format("{}{}: {}", members.empty() ? "" : ", ", json_string(name), value);
  }
  return "{" + members + "}";
}

}  // namespace

void check(const Schedule& schedule) {
  const auto check_choices = [](const Choices& choices, const std::string& where) {
    for (const auto& [name, value] : choices) {
      const std::string fault = fault_of(name, value);
      if (!fault.empty()) fail("schedule: {}{}", where, fault);
    }
  };
  check_choices(schedule.all, "");
  for (const auto& [name, choices] : schedule.kernels) {
    check_choices(choices, fmt::format("kernel '{}': ", name));
  }
}

bool is_in_range(std::string_view parameter, Index value) {
  return fault_of(parameter, value).empty();
}

Schedule parse_schedule(std::string origin, std::string_view json) {
  const JsonDocument document(std::move(origin), json);
  const JsonField root = document.root();
  root.expect_format(format_name, 1);
  root.allow_only({"format", "version", "revision", "form", "all", "kernels"});
  Schedule schedule;
  if (const auto form = root.find("form")) {
    schedule.form = static_cast<DeviceKind>(form->one_of({"gpu", "cpu"}));
  }
  if (const auto all = root.find("all")) schedule.all = read_choices(*all);
  if (const auto kernels = root.find("kernels")) {
    for (const auto& [name, field] : kernels->members()) {
      schedule.kernels[name] = read_choices(field);
    }
  }
  const auto revision = root.find("revision");
  schedule.revision =
      revision ? static_cast<int>(revision->integer(0, 1 << 20)) : unsigned_revision(schedule);
  return schedule;
}

std::string text(const Choices& choices) {
  std::string list;
  for (const auto& [name, value] : choices) {
    list += fmt::format("{}{} {}", list.empty() ? "" : ", ", name, value);
  }
  return list;
}

}  // namespace detail

std::string Schedule::json() const {
  using namespace detail;
  std::string text = fmt::format("{{\n  \"format\": \"{}\",\n  \"version\": 1,\n", format_name);
  if (revision != unsigned_revision(*this)) text += fmt::format("  \"revision\": {},\n", revision);
  if (form) text += fmt::format("  \"form\": \"{}\",\n", form == DeviceKind::gpu ? "gpu" : "cpu");
  text += fmt::format("  \"all\": {},\n  \"kernels\": {{", json_of(all));
  for (const auto& [name, choices] : kernels) {
    text += fmt::format("{}\n    {}: {}", text.ends_with('{') ? "" : ",", json_string(name),
                        json_of(choices));
  }
  return text + (kernels.empty() ? "}\n}\n" : "\n  }\n}\n");
}

void Schedule::save(const std::filesystem::path& json) const {
  detail::check(*this);
  detail::write_file("Schedule::save", json, this->json());
}

Schedule Schedule::load(const std::filesystem::path& json) {
  return detail::parse_schedule(fmt::format("Schedule::load: '{}'", json.string()),
                                detail::read_file("Schedule::load", json));
}

}  // namespace tilewright
