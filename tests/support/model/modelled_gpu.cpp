#include "tests/support/model/modelled_gpu.hpp"

#include <dlfcn.h>
#include <fmt/format.h>
#include <boost/algorithm/string/replace.hpp>
#include <boost/test/unit_test.hpp>

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <memory>
#include <regex>
#include <sstream>
#include <vector>

#include "codegen/driver.hpp"
#include "codegen/padded_rows.hpp"
#include "codegen/passes/quirks.hpp"
#include "codegen/print/hopper_lines.hpp"
#include "codegen/print/printer.hpp"
#include "codegen/shard_module.hpp"
#include "graph/base/dtype.hpp"
#include "mapping/devices/places.hpp"
#include "tests/support/checks.hpp"
#include "tests/support/model/ptx_model.hpp"

namespace tilewright::testing {
namespace {

// What the kernels need of OpenCL's library.
constexpr const char* host_library = R"(#pragma OPENCL EXTENSION cl_khr_fp16 : enable
void ptx(constant char*, ulong*);
void note_root(int is_normal);
static uint special(constant char* move) { ulong x; ptx(move, &x); return x; }
#define kernel
#define reqd_work_group_size(...) used
#define get_local_id(axis) special("mov.u32 %0, %%tid.x;")
#define get_group_id(axis) special("mov.u32 %0, %%ctaid.x;")
#define barrier(fences) ptx("bar.sync 0;", 0)
#define vload_half(at, from) (float)(from)[at]
#define vstore_half_rte(x, at, to) (to)[at] = (x)
#define convert_ushort(x) (ushort)(x)
#define upsample(high, low) ((ulong)(high) << 32 | (uint)(low))
#define atomic_or(to, x) *(to) |= (x)
#define min __builtin_elementwise_min
#define max __builtin_elementwise_max
#define fmax __builtin_elementwise_max
#define fabs __builtin_elementwise_abs
#define fma __builtin_elementwise_fma
#define sqrt(x) (note_root(__builtin_isnormal(x)), __builtin_elementwise_sqrt(x))
#define exp __builtin_expf
#define exp2 __builtin_exp2f
#define log __builtin_logf
#define tanh __builtin_tanhf
#define erf __builtin_erff
)";

constexpr const char* host_hook = R"(void (*hook)(const char*, unsigned long*);
void ptx(const char* text, unsigned long* operands) { hook(text, operands); }
long slow_roots;
void note_root(int is_normal) { slow_roots += !is_normal; }
)";

std::size_t closing_bracket(const std::string& text, std::size_t opening) {
  for (std::size_t at = opening, depth = 0;; ++at) {
    if (text[at] == '"') at = text.find('"', at + 1);
    if (text[at] == '(') ++depth;
    if (text[at] == ')' && --depth == 0) return at;
  }
}

// From what is between the brackets of an asm statement.
std::string call_of_model(const std::string& statement) {
  std::size_t at = 0;
  for (; at < statement.size() && statement[at] != ':'; ++at) {
    if (statement[at] == '"') at = statement.find('"', at + 1);
  }
  const std::string instructions = statement.substr(0, at);
  std::string before, after;
  for (int number = 0; (at = statement.find("\"(", at)) != std::string::npos; ++number) {
    const char kind = statement[at - 1], use = statement[at - 2];
    const std::size_t end = closing_bracket(statement, at + 1);
    const std::string operand = statement.substr(at + 1, end - at);
    const char* to_bits = kind == 'f'   ? "as_uint"
                          : kind == 'd' ? "as_ulong"
                          : kind == 'r' ? "(uint)"
                                        : "(ulong)";
    before += use == '=' ? "0, " : to_bits + operand + ", ";
    if (use != '"') {
      after += fmt::format("{} = {}(({})bits[{}]); ", operand,
                           kind == 'f'   ? "as_float"
                           : kind == 'd' ? "as_double"
                                         : "",
                           kind == 'd' || kind == 'l' ? "ulong" : "uint", number);
    }
    at = end;
  }
  return fmt::format("{{ ulong bits[] = {{{}0}}; ptx({}, bits); {}}}", before, instructions, after);
}

std::string with_calls_of_model(std::string source) {
  for (const char* spelling : {"__asm__ volatile(", "asm volatile("})
    boost::replace_all(source, spelling, "asm(");
  for (std::size_t at = 0; (at = source.find("asm(", at)) != std::string::npos;) {
    const std::size_t end = closing_bracket(source, at + 3);
    source.replace(at, end + 1 - at, call_of_model(source.substr(at + 4, end - at - 4)));
  }
  return source;
}

// Each lies in the model's shared memory.
std::string with_local_arrays_placed(const std::string& source) {
  const std::regex declaration(R"(  local (\w+) (\w+)\[(\d+)\](?:.*aligned\((\d+)\).*)?;)");
  const std::map<std::string, std::size_t> sizes = {
      {"char", 1}, {"uchar", 1}, {"ushort", 2}, {"long", 8}, {"double", 8}};
  std::istringstream lines(source);
  std::string placed;
  std::size_t used = 0;
  for (std::string line; std::getline(lines, line); placed += line + "\n") {
    // What does not ask for an alignment does not get it by chance.
    if (line.starts_with("kernel void")) used = 8;
    std::smatch parts;
    if (!line.starts_with("  local") || !std::regex_match(line, parts, declaration)) continue;
    const std::size_t alignment = parts[4].matched ? std::stoul(parts[4]) : 8;
    const std::size_t start = (used + alignment - 1) / alignment * alignment;
    used = start + std::stoul(parts[3]) * (sizes.contains(parts[1]) ? sizes.at(parts[1]) : 4);
    line = fmt::format("local {0}* {1} = (local {0}*){2}UL;", parts.str(1), parts.str(2),
                       static_cast<void*>(ptx::shared_memory() + start));
  }
  return placed;
}

std::string host_source(const detail::DeviceCode& code) {
  std::string source =
      host_library +
      with_local_arrays_placed(with_calls_of_model(detail::ir::with_hopper_lines_on(code.source)));
  for (int number = 0; const detail::Launch& launch : code.routines[0]) {
    if (launch.is_swap) continue;
    const detail::ir::Kernel& kernel = launch.kernel;
    std::string arguments;
    for (std::size_t at = 0; at < kernel.pointers.size(); ++at)
      arguments += fmt::format(", (global void*)arrays[{}]", at);
    for (const auto& [variable, value] : kernel.arguments)
      arguments += ", " + detail::ir::number_text(kernel.variables[variable].type.element, *value);
    source += fmt::format("void launch{}(ulong* arrays) {{ {}({}); }}\n", number++,
                          detail::ir::kernel_name(launch.number), arguments.substr(2));
  }
  return source;
}

using Bytes = std::unique_ptr<std::byte, decltype(&std::free)>;

Index bytes_in(const detail::Buffer& array) {
  return array.stored_size() * detail::size_of(array.dtype);
}

Index offset_of(Index element, const detail::Buffer& array) {
  if (array.row_pitch > 0)
    element += element / array.shape.back() * (array.row_pitch - array.shape.back());
  return element * detail::size_of(array.dtype);
}

// The result is GpuRun::slow_roots.
Index run_launches(const detail::DeviceCode& code, std::vector<Bytes>& memory) {
  const Scratch scratch;
  const std::string library = scratch / "kernels.so";
  const std::string command = fmt::format("clang-19 -w -O0 -shared -fPIC '{}' '{}' -lm -o '{}'",
                                          scratch.file("kernels.cl", host_source(code)).string(),
                                          scratch.file("hook.c", host_hook).string(), library);
  BOOST_TEST_REQUIRE(std::system(command.c_str()) == 0);  // NOLINT(cert-env33-c)
  const std::unique_ptr<void, int (*)(void*)> kernels(dlopen(library.c_str(), RTLD_NOW), dlclose);
  if (!kernels) BOOST_FAIL(dlerror());
  *static_cast<decltype(&ptx::execute)*>(dlsym(kernels.get(), "hook")) = ptx::execute;

  for (int number = 0; const detail::Launch& launch : code.routines[0]) {
    if (launch.is_swap) {
      std::swap(memory[launch.arrays[0]], memory[launch.arrays[1]]);
      continue;
    }
    for (const auto& [array, table] : launch.tables) std::ranges::copy(*table, memory[array].get());
    ptx::Grid grid{launch.groups, launch.kernel.group_size, {}};
    std::vector<void*> pointers;
    for (const int array : launch.arrays) {
      pointers.push_back(memory[array].get());
      grid.arrays.emplace_back(memory[array].get(), bytes_in(code.arrays[array]));
    }
    int index_fault = 0;
    pointers.push_back(&index_fault);
    auto* const kernel = reinterpret_cast<void (*)(void**)>(
        dlsym(kernels.get(), fmt::format("launch{}", number++).c_str()));
    BOOST_TEST_REQUIRE(ptx::run(grid, [&] { kernel(pointers.data()); }) == "");
    BOOST_TEST(index_fault == 0);
  }
  return *static_cast<long*>(dlsym(kernels.get(), "slow_roots"));
}

GpuRun run_on_engine(const Graph& graph, const Options& options, const Arrays& inputs) {
  Engine engine(graph, options);
  for (const auto& [name, values] : inputs) write(engine, graph.find(name), values);
  engine.run();
  GpuRun run{{}, options.backend == Backend::opencl ? engine.schedule() : Schedule()};
  for (const auto& [name, values] : inputs) run.arrays[name] = read(engine, graph.find(name));
  return run;
}

}  // namespace

bool GpuRun::took(const std::string& parameter, Index value) const {
  return std::ranges::any_of(taken.kernels, [&](const auto& kernel) {
    return kernel.second.contains(parameter) && kernel.second.at(parameter) == value;
  });
}

Tensor RandomInputs::input(DType dtype, const Shape& shape) {
  const std::string name = "in" + text(arrays.size());
  arrays[name] = dice.small_integers(dtype, size_of(shape));
  return graph.variable(name, dtype, shape);
}

void RandomInputs::finish(const Tensor& result) {
  arrays["out"] = Values(result.size(), 1);
  graph.add_program("main", assign(graph.variable("out", result.dtype(), result.shape()), result));
}

GpuRun RandomInputs::check(GpuRunner runner, const Schedule& schedule) const {
  BOOST_TEST_INFO_SCOPE(schedule.json());
  GpuRun run = runner(graph, schedule, arrays);
  for (const auto& [name, expected] : run_on_reference(graph, arrays))
    check_values(run.arrays.at(name), expected, tolerance);
  return run;
}

void for_each_seed(Index count, const std::function<void(Index)>& check) {
  const Index first = setting("TILEWRIGHT_TEST_SEED", 1);
  for (Index seed = first; seed < first + setting("TILEWRIGHT_TEST_COUNT", count); ++seed) {
    BOOST_TEST_CONTEXT("seed " << seed) { check(seed); }
  }
}

detail::DeviceTraits hopper_traits(Index compute_units) {
  return detail::with_unreported_memory(
      {.driver = detail::Driver::nvidia, .compute_capability = 90, .compute_units = compute_units});
}

detail::DeviceCode hopper_code(const Graph& graph, const Schedule& schedule, Index compute_units) {
  using namespace detail;
  const DeviceTraits hopper = hopper_traits(compute_units);
  Module work = module_of(plan_for_one_device(dataflow_of(graph)));
  return generate(with_padded_rows(std::move(work), hopper, schedule), hopper, schedule, true);
}

Arrays run_on_reference(const Graph& graph, const Arrays& inputs) {
  return run_on_engine(graph, options_for(Backend::reference), inputs).arrays;
}

GpuRun run_on_opencl(const Graph& graph, const Schedule& schedule, const Arrays& inputs) {
  Options options = options_for(Backend::opencl);
  options.schedule = schedule;
  return run_on_engine(graph, options, inputs);
}

GpuRun run_on_model(const Graph& graph, const Schedule& schedule, const Arrays& inputs) {
  constexpr Index compute_units = 2, alignment = 256;  // so few that each takes several tiles
  const detail::DeviceCode code = hopper_code(graph, schedule, compute_units);
  std::vector<Bytes> memory;
  for (const detail::Buffer& array : code.arrays) {
    const Index bytes = (bytes_in(array) / alignment + 1) * alignment;
    std::byte* at =
        memory
            .emplace_back(static_cast<std::byte*>(std::aligned_alloc(alignment, bytes)), std::free)
            .get();
    std::fill_n(at, bytes, std::byte{0xff});
    if (!inputs.contains(array.name)) continue;
    const DType part = detail::part_of(array.dtype);
    for (Index element = 0; const Value& value : inputs.at(array.name)) {
      at = memory.back().get() + offset_of(element++, array);
      for (const long double number : {value.re, value.im}) {
        detail::store_scalar({static_cast<Index>(number), static_cast<double>(number)}, part, at);
        at += detail::size_of(part);
        if (part == array.dtype) break;
      }
    }
  }
  const Index slow_roots = run_launches(code, memory);

  GpuRun run{inputs, detail::schedule_taken(schedule, code.decisions), slow_roots};
  for (std::size_t array = 0; array < memory.size(); ++array) {
    if (!inputs.contains(code.arrays[array].name)) continue;
    const DType dtype = code.arrays[array].dtype, part = detail::part_of(dtype);
    const std::byte* at = nullptr;
    const auto next = [&]() -> long double {
      const detail::Scalar number = detail::load_scalar(part, at);
      at += detail::size_of(part);
      return kind_of(part) == Kind::real ? number.real : static_cast<long double>(number.integer);
    };
    for (Index element = 0; Value & value : run.arrays[code.arrays[array].name]) {
      at = memory[array].get() + offset_of(element++, code.arrays[array]);
      value.re = next();
      value.im = part == dtype ? 0 : next();
    }
  }
  return run;
}

}  // namespace tilewright::testing
