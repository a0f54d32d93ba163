#include "runtime/tune/tuning_harness.hpp"

#include <algorithm>
#include <cmath>
#include <random>

#include "codegen/nest/nest.hpp"
#include "graph/base/dtype.hpp"

namespace tilewright::detail {
namespace {

constexpr Index pattern_length = 65521;  // a prime, so that no two rows of an array are alike
constexpr Index windows = 61, window_length = 4096;  // that are compared, of a large array
constexpr Index steps_of_a_loop = 12;                // a whole number of passes of 1 to 4 steps
constexpr double worthwhile = 0.98;

std::set<int> arrays_of(const std::vector<Stage>& routine) {
  std::set<int> arrays;
  for (const Stage& stage : routine) {
    arrays.insert(stage.store.buffer);
    for (const Value& value : stage.body) {
      if (value.op == Op::load) arrays.insert(value.access.buffer);
    }
  }
  return arrays;
}

Index numbers_in(const Buffer& array) { return array.stored_size() * parts_of(array); }

// What lies between padded rows differs from one candidate to the next.
bool is_in_gap(const Buffer& array, Index number) {
  return array.row_pitch > 0 && number / parts_of(array) % array.row_pitch >= array.shape.back();
}

}  // namespace

TuningHarness::TuningHarness(const OpenClDevice& device, const Module& module,
                             const std::string& name, DeviceOptions options)
    : device_(device),
      queue_(make_queue(device, {})),
      options_(for_one_run(std::move(options))),
      module_(module) {
  may_round_ = !options_.exact;
  module_.while_loops.clear();
  module_.sequences.clear();
  // Launches are what is tuned, so no loop counts as long.
  for (BlockLoop& loop : module_.block_loops) loop = {loop.body, 2};
  module_.wanted.clear();  // whole arrays are compared
  const auto writes_it = [&](const Stage& stage) {
    return module.arrays[stage.store.buffer].name == name;
  };
  for (int routine = 0; routine < std::ssize(module.routines); ++routine) {
    if (std::ranges::any_of(module.routines[routine], writes_it)) continue;
    for (const int array : arrays_of(module.routines[routine])) module_.is_visible[array] = true;
    module_.routines[routine].clear();
    module_.repeated.erase(routine);
  }
  for (const auto& routine : module_.routines) {
    used_.merge(arrays_of(routine));
    for (const Stage& stage : routine) {
      if (module_.is_visible[stage.store.buffer]) written_.insert(stage.store.buffer);
      may_round_ = may_round_ || stage.combiner || std::ranges::any_of(stage.body, [](auto& value) {
                     return (is_math_function(value.op) && value.op != Op::sqrt) ||
                            value.op == Op::prefix || value.op == Op::fourier;
                   });
    }
  }
  std::erase_if(used_, [&](int array) { return !module_.is_visible[array]; });
  module_.is_visible.assign(module.arrays.size(), false);
  for (const int array : used_) module_.is_visible[array] = true;
  // Steps let rounding differences grow, but a temporally blocked kernel runs only for several.
  if (!may_round_ ||
      code_for(options_.schedule).decisions[name].outcomes.contains("steps_per_pass"))
    steps_ = steps_of_a_loop;

  module_.owns_all_arrays = false;  // the candidates share them
  best_ = std::make_unique<Executable>(device, queue_, module_, options_);
  memory_.resize(module.arrays.size());
  for (const int array : used_) memory_[array] = best_->memory(array);
  expected_ = results_of(*best_);
  best_seconds_ = seconds_of(*best_, [&] { run(*best_); });
}

DeviceCode TuningHarness::code_for(const Schedule& schedule) const {
  return generate(module_, device_.traits, schedule, options_.exact);
}

void TuningHarness::run(Executable& executable) const {
  for (int routine = 0; routine < std::ssize(module_.routines); ++routine) {
    executable.run(routine, module_.repeated.contains(routine) ? steps_ : 1);
  }
}

// Reals are positive and integers are 0 or 1, which suits most divisors, roots and indices.
void TuningHarness::fill(int array) {
  const DType dtype = part_of(module_.arrays[array].dtype);
  const Index total = numbers_in(module_.arrays[array]) * size_of(dtype);
  std::vector<std::byte> pattern(std::min(total, pattern_length * size_of(dtype)));
  std::minstd_rand random(array + 1);
  for (std::size_t at = 0; at < pattern.size(); at += size_of(dtype)) {
    const auto draw = static_cast<Index>(random() % 4096);
    store_scalar(kind_of(dtype) == Kind::real
                     ? Scalar{.real = static_cast<double>(draw + 512) / 8192}
                     : Scalar{.integer = draw % 2},
                 dtype, &pattern[at]);
  }
  if (pattern.empty()) return;
  const cl::Buffer& buffer = *memory_[array];
  queue_.enqueueWriteBuffer(buffer, CL_TRUE, 0, pattern.size(), pattern.data());
  for (Index filled = std::ssize(pattern); filled < total; filled *= 2) {
    queue_.enqueueCopyBuffer(buffer, buffer, 0, filled, std::min(filled, total - filled));
  }
}

TuningHarness::Samples TuningHarness::results_of(Executable& executable) {
  for (const int array : used_) fill(array);
  run(executable);
  static_cast<void>(executable.finish());  // made-up indices may be out of range
  Samples samples;
  for (const int array : written_) {
    const DType dtype = part_of(module_.arrays[array].dtype);
    const Index count = numbers_in(module_.arrays[array]);
    const bool is_whole = count <= windows * window_length;
    const Index length = is_whole ? count : window_length;
    std::vector<std::byte> bytes(length * size_of(dtype));
    std::vector<double>& numbers = samples.emplace_back();
    for (Index window = 0; window < (is_whole ? 1 : windows) && count > 0; ++window) {
      const Index first = (count - length) * window / (windows - 1);
      queue_.enqueueReadBuffer(*memory_[array], CL_TRUE, first * size_of(dtype), bytes.size(),
                               bytes.data());
      for (std::size_t at = 0; at < bytes.size(); at += size_of(dtype)) {
        if (is_in_gap(module_.arrays[array], first + static_cast<Index>(at) / size_of(dtype)))
          continue;
        const Scalar value = load_scalar(dtype, &bytes[at]);
        numbers.push_back(kind_of(dtype) == Kind::real ? value.real
                                                       : static_cast<double>(value.integer));
      }
    }
  }
  return samples;
}

bool TuningHarness::agrees(const Samples& samples) const {
  auto array = written_.begin();
  for (std::size_t at = 0; at < samples.size(); ++at) {
    const DType dtype = part_of(module_.arrays[*array++].dtype);
    double largest = 0;
    for (const double value : expected_[at]) {
      if (std::isfinite(value)) largest = std::max(largest, std::abs(value));
    }
    const double rounding = size_of(dtype) == 2 ? 2e-2 : 1e-3;
    const double tolerance = may_round_ && kind_of(dtype) == Kind::real ? largest * rounding : 0;
    const auto is_close = [&](double a, double b) {
      return a == b || std::abs(a - b) <= tolerance || (std::isnan(a) && std::isnan(b));
    };
    if (!std::ranges::equal(samples[at], expected_[at], is_close)) return false;
  }
  return true;
}

TuningHarness::Outcome TuningHarness::try_candidate(const Schedule& schedule) {
  options_.schedule = schedule;
  auto candidate = std::make_unique<Executable>(device_, queue_, module_, options_, memory_);
  if (!agrees(results_of(*candidate))) return {Verdict::wrong};
  const auto time = [&](Executable& timed) { return seconds_of(timed, [&] { run(timed); }); };
  const double seconds = time(*candidate);
  // A winner must win twice, and against a fresh time, in case the computer's load has changed.
  if (seconds > worthwhile * best_seconds_) return {Verdict::slower, seconds};
  best_seconds_ = time(*best_);
  const double again = time(*candidate);
  if (std::max(seconds, again) > worthwhile * best_seconds_) return {Verdict::slower, again};
  best_ = std::move(candidate);
  best_seconds_ = again;
  return {Verdict::faster, again};
}

}  // namespace tilewright::detail
