#include "codegen/nest/recompute.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <ranges>

#include "codegen/nest/inlining.hpp"
#include "codegen/nest/run_work.hpp"
#include "codegen/nest/sink_choices.hpp"
#include "graph/stage/carried.hpp"
#include "graph/stage/local_stage.hpp"

namespace tilewright::detail {
namespace {

constexpr std::size_t most_values = 1000, most_arrays = 28;  // as lowering allows a stage

bool is_plain_map(const Stage& stage) {
  return stage.parallel > 0 && !stage.combiner && !stage.has_serial_loops() &&
         !has_loops(stage.body) && std::ranges::none_of(stage.body, [](const Value& value) {
           return value.op == Op::checked || value.is_owners_only || has_data(value.access);
         });
}

std::set<int> arrays_read(const Stage& stage) {
  std::set<int> arrays;
  for (const Access* load : loads_of(stage)) arrays.insert(load->buffer);
  return arrays;
}

// At how many positions along the loop the stage reads one array, at most.
std::size_t width_along(const Stage& stage, int loop) {
  std::map<int, std::set<IndexExpr>> positions;
  std::size_t most = 0;
  for (const Access* load : loads_of(stage)) {
    for (const IndexExpr& index : load->index) {
      if (index.uses_loop(loop)) positions[load->buffer].insert(index);
    }
    most = std::max(most, positions[load->buffer].size());
  }
  return most;
}

int widest_loop(const Stage& stage) {
  return std::ranges::max(std::views::iota(0, stage.parallel), {},
                          [&](int loop) { return width_along(stage, loop); });
}

bool reads_neighbours(const Stage& stage, int array) {
  std::set<Indices> points;
  for (const Access* load : loads_of(stage)) {
    if (load->buffer == array) points.insert(load->index);
  }
  return points.size() > 1;
}

std::vector<int> all_values(const Stage& stage) {
  std::vector<int> all(stage.body.size());
  std::iota(all.begin(), all.end(), 0);
  return all;
}

bool is_long_stencil(const Stage& stage) {
  return product(stage.extents) >= fewest_swept_points && is_plain_map(stage) &&
         is_long_formula(stage.body, all_values(stage)) &&
         width_along(stage, widest_loop(stage)) > 1;
}

class Recomputer {
 public:
  Recomputer(std::span<const Stage> stages, const std::set<int>& results, Context& context)
      : stages_(stages), results_(results), context_(context) {
    for (std::size_t at = 0; at < stages.size(); ++at) {
      for (const int array : arrays_read(stages[at])) readers_[array].insert(at);
      writers_[stages[at].store.buffer].insert(at);
      if (!is_gpu() || !is_long_stencil(stages[at])) continue;
      long_.insert(at);
      rewritten_[at] = with_choices_sunk(stages[at]);
    }
  }

  // Short formulas move into the long ones, last first, and then long ones into their readers.
  RewrittenStages rewrite() && {
    for (const std::size_t at : feeding_long_stencils()) unpad(at);
    const std::set<std::size_t> were_long = long_;
    for (std::size_t at = stages_.size(); at-- > 0;) {
      const bool is_gone = rewritten_.contains(at) && !rewritten_.at(at);
      if (!is_gone && !were_long.contains(at)) consider(at);
    }
    for (const std::size_t at : were_long) consider(at);
    return std::move(rewritten_);
  }

 private:
  using Readers = std::map<std::size_t, Stage>;

  [[nodiscard]] bool is_gpu() const { return context_.device.kind == DeviceKind::gpu; }

  [[nodiscard]] const Stage& stage(std::size_t at) const {
    const auto found = rewritten_.find(at);
    return found == rewritten_.end() ? stages_[at] : found->second.value();
  }

  // The schedule's choice for the stage. Without one, it is for the costs to decide.
  [[nodiscard]] std::optional<bool> wish(std::size_t at) const {
    const Tunables tunables = context_.tunables_for({stage(at).store.buffer});
    if (tunables.given("recompute")) return tunables.given("recompute") == 1;
    if (long_.empty() || tunables.given("fuse") == 0 || tunables.given("follow_tiles") == 1)
      return false;
    return std::nullopt;
  }

  // Whether the stage alone makes a whole temporary, for maps that come after it.
  bool makes_a_temporary(std::size_t at) {
    const Stage& writer = stage(at);
    const int array = writer.store.buffer;
    const std::set<std::size_t>& readers = readers_[array];
    return !results_.contains(array) && !readers.empty() && *readers.begin() > at &&
           writers_[array].size() == 1 && is_plain_map(writer) && writer.store.guard.always() &&
           writer.extents == context_.arrays[array].shape &&
           writer.store.index == loop_indices(writer.extents) &&
           std::ranges::all_of(readers, [&](std::size_t one) { return is_plain_map(stage(one)); });
  }

  // Whether what the stage reads is still there, unchanged, when the later one has ended.
  [[nodiscard]] bool inputs_last(std::size_t at, std::size_t later) const {
    const std::set<int> inputs = arrays_read(stage(at));
    return std::ranges::none_of(stages_.subspan(at + 1, later - at), [&](const Stage& between) {
      // A copy may become a swap, which takes its source away.
      return inputs.contains(between.store.buffer) ||
             inputs.contains(copied_array(between, context_.arrays).value_or(-1));
    });
  }

  std::set<std::size_t> feeding_long_stencils() {
    std::set<std::size_t> feeding;
    const auto takes = [&](std::size_t at) { return long_.contains(at) || feeding.contains(at); };
    for (std::size_t at = stages_.size(); at-- > 0;) {
      const bool feeds = std::ranges::all_of(readers_[stage(at).store.buffer], takes);
      if (!long_.contains(at) && wish(at).value_or(feeds) && makes_a_temporary(at))
        feeding.insert(at);
    }
    return feeding;
  }

  // Nothing if one would be too large.
  std::optional<Readers> readers_with(const Stage& writer) {
    Readers readers;
    for (const std::size_t one : readers_[writer.store.buffer]) {
      const Stage& reader = readers[one] = inlined(writer, stage(one));
      if (reader.body.size() > most_values || arrays_read(reader).size() > most_arrays)
        return std::nullopt;
    }
    return readers;
  }

  void replace(std::size_t at, std::optional<Stage> by) {
    for (const int input : arrays_read(stage(at))) readers_[input].erase(at);
    for (const int input : by ? arrays_read(*by) : std::set<int>()) readers_[input].insert(at);
    rewritten_[at] = std::move(by);
    times_.erase(at);
  }

  // Each axis has ghost cells of its own. Without them, one pressure serves the fluxes of all.
  void unpad(std::size_t at) {
    std::optional<Unpadded> parts = unpadded(stage(at), context_.arrays);
    if (!parts) return;
    const auto same = std::ranges::find_if(cores_, [&](std::size_t core) {
      return compute_the_same(stage(core), parts->core) && inputs_last(core, at);
    });
    const bool is_new = same == cores_.end();
    parts->pass_through(is_new ? context_.add_scratch_like(parts->like)
                               : stage(*same).store.buffer);
    std::optional<Readers> readers = readers_with(parts->padding);
    if (!readers) return;
    for (auto& [one, reader] : *readers) replace(one, std::move(reader));
    replace(at, is_new ? std::optional(parts->core) : std::nullopt);
    if (!is_new) return;
    writers_[parts->core.store.buffer] = {at};
    cores_.push_back(at);
  }

  // What is read only at its own point stays in registers by fusion, unless its reader moves away.
  bool may_gain(std::size_t at) {
    const int array = stage(at).store.buffer;
    const std::set<std::size_t>& readers = readers_[array];
    if (!long_.contains(at)) {
      return std::ranges::includes(long_, readers) &&
             std::ranges::any_of(
                 readers, [&](std::size_t one) { return reads_neighbours(stage(one), array); });
    }
    return readers.size() == 1 && reads_neighbours(stage(*readers.begin()), array) &&
           std::ranges::none_of(arrays_read(stage(at)), [&](int input) {
             return !writers_[input].empty() && !results_.contains(input) &&
                    product(context_.arrays[input].shape) > 1 &&
                    !reads_neighbours(stage(at), input);
           });
  }

  // In instructions. Arithmetic and memory overlap, but not wholly.
  [[nodiscard]] double time_of(const Stage& of) const {
    const Index points = product(of.extents);
    Index bytes = points * size_of(context_.arrays[of.store.buffer].dtype);
    for (const int array : arrays_read(of)) {
      const Buffer& buffer = context_.arrays[array];
      bytes += std::min(points, product(buffer.shape)) * size_of(buffer.dtype);
    }
    const double ops = ops_in_run(of.body, all_values(of), of.extents, widest_loop(of));
    return std::hypot(ops * static_cast<double>(points),
                      context_.device.gpu.instructions_per_byte / 2 * static_cast<double>(bytes));
  }

  double time_of(std::size_t at) {
    const auto [entry, is_new] = times_.try_emplace(at);
    if (is_new) entry->second = time_of(stage(at));
    return entry->second;
  }

  void consider(std::size_t at) {
    const std::optional<bool> is_asked = wish(at);
    const int array = stage(at).store.buffer;
    if (!(is_asked ? *is_asked : may_gain(at)) || !makes_a_temporary(at) ||
        !inputs_last(at, *readers_[array].rbegin()))
      return;
    std::optional<Readers> readers = readers_with(stage(at));
    if (!readers) return;

    std::map<std::size_t, double> times;
    if (!is_asked) {
      // Short writers often share a kernel and their loads, so not all of their time is saved.
      double gain = 0.75 * time_of(at);
      for (const auto& [one, reader] : *readers) {
        times[one] = time_of(reader);
        gain -= times[one] - time_of(one);
        if (gain < 0) return;
      }
    }
    context_.tunables_for({array}).choose("recompute", 1);
    for (auto& [one, reader] : *readers) {
      if (long_.contains(at)) long_.insert(one);
      replace(one, std::move(reader));
    }
    replace(at, std::nullopt);
    times_.merge(times);
  }

  std::span<const Stage> stages_;
  const std::set<int>& results_;
  Context& context_;
  std::map<int, std::set<std::size_t>> readers_, writers_;  // [array]: stages
  std::set<std::size_t> long_;
  std::vector<std::size_t> cores_;  // what is left of unpadded stages
  std::map<std::size_t, double> times_;
  RewrittenStages rewritten_;
};

}  // namespace

RewrittenStages recompute_temporaries(std::span<const Stage> stages, const std::set<int>& results,
                                      Context& context) {
  return Recomputer(stages, results, context).rewrite();
}

}  // namespace tilewright::detail
