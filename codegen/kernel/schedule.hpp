// The parameters that a Schedule may name, and its file.
#pragma once

#include <tilewright/schedule.hpp>

namespace tilewright::detail {

using Choices = Schedule::Choices;

// Goes up in each release that fuses or schedules differently.
constexpr int compiler_revision = 2;

inline bool is_from_another_compiler(const Schedule& schedule) {
  return schedule.revision != 0 && schedule.revision != compiler_revision;
}

// Refuses unknown parameters and values that are out of range, whatever the kernel.
void check(const Schedule&);

bool is_in_range(std::string_view parameter, Index value);

Schedule parse_schedule(std::string origin, std::string_view json);
std::string text(const Choices&);  // group_size 256, unroll 2

}  // namespace tilewright::detail
