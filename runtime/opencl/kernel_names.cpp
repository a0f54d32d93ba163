#include "runtime/opencl/kernel_names.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <utility>

namespace tilewright::detail {
namespace {

int array_behind(const DeviceCode& code, int written) {
  const auto alias = code.swapped_into.find(written);
  return alias == code.swapped_into.end() ? written : alias->second;
}

std::string arrays_text(const DeviceCode& code, const Launch& launch) {
  std::array<std::string, 2> names;  // read, and written
  for (const int array : launch.arrays) {
    const NodePtr& storage = code.arrays[array].storage;
    if (storage && storage->as<Constant>()) continue;  // they have no names of the user's
    const bool is_written = launch.written.contains(array);
    std::string& list = names[is_written ? 1 : 0];
    if (!list.empty()) list += ", ";
    list += code.arrays[is_written ? array_behind(code, array) : array].name;
  }
  return names[0].empty() ? names[1] : names[1] + " <- " + names[0];
}

// Traces a launch back to its stages: those that store what it writes, and those fused into them.
class StageTracer {
 public:
  StageTracer(const std::vector<Stage>& stages, const std::vector<Launch>& launches) {
    for (const Stage& stage : stages) storing_[stage.store.buffer].push_back(&stage);
    for (const Launch& launch : launches) kept_.insert(launch.arrays.begin(), launch.arrays.end());
  }

  std::vector<std::string> formulas_in(const DeviceCode& code, const Launch& launch) {
    std::vector<std::string> names;
    std::vector<int> arrays;
    for (const int array : launch.written)
      arrays.push_back(storing_.contains(array) ? array : array_behind(code, array));
    for (std::size_t next = 0; next < arrays.size(); ++next) {
      for (const Stage* stage : storing_[arrays[next]]) {
        for (const std::string& name : stage->names) add_once(names, name);
        for_each_access(*stage, [&](const Access& access) {
          if (!kept_.contains(access.buffer)) add_once(arrays, access.buffer);
        });
      }
    }
    return names;
  }

 private:
  static void add_once(auto& list, const auto& item) {
    if (std::ranges::count(list, item) == 0) list.push_back(item);
  }

  std::map<int, std::vector<const Stage*>> storing_;  // [array]
  std::set<int> kept_;                                // arrays that fusion has left
};

}  // namespace

std::vector<std::string> kernel_names(const Module& module, const DeviceCode& code, int routine) {
  const std::vector<Launch>& launches = code.routines[routine];
  int source = routine;
  for (const auto& [steps, blocked] : code.blocked) {
    if (blocked.routine == routine) source = steps;
  }
  const std::vector<Stage> none;
  StageTracer tracer(std::cmp_less(source, module.routines.size()) ? module.routines[source] : none,
                     launches);
  std::vector<std::string> names;
  for (const Launch& launch : launches) {
    const std::vector<std::string> formulas = tracer.formulas_in(code, launch);
    names.push_back(fmt::format("{}{}{}", fmt::join(formulas, ", "), formulas.empty() ? "" : ": ",
                                arrays_text(code, launch)));
  }
  return names;
}

}  // namespace tilewright::detail
