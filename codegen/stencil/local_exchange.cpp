#include "codegen/stencil/local_exchange.hpp"

#include <algorithm>

#include "codegen/stencil/input_copies.hpp"

namespace tilewright::detail {

LocalExchange::LocalExchange(const StencilPart& part, const StencilTile& shape,
                             const std::vector<Buffer>& arrays)
    : is_copied(copied_inputs(part, shape, arrays)),
      timing(timing_of(part.pipeline, 1, is_copied)),
      rows(shape.rows_each),
      width(shape.width),
      phase(part.pipeline.fields.size()) {
  const Pipeline& pipeline = part.pipeline;
  std::set<std::tuple<HeldPoint, Index, Index>> reads;
  for (int field = 0; field < std::ssize(pipeline.fields); ++field) {
    std::vector<TapSource> sources;
    for (const Tap& tap : pipeline.fields[field].taps) {
      for (Index cell = 0; cell < rows * width; ++cell) sources.push_back(source(field, tap, cell));
    }
    const auto ready = [&](const TapSource& from) {
      return from.held.age > 0 ? 0 : phase[from.held.field];
    };
    for (const TapSource& from : sources) {
      phase[field] = std::max(phase[field], ready(from) + (from.is_own() ? 0 : 1));
    }
    last_phase = std::max(last_phase, phase[field]);
    for (const TapSource& from : sources) {
      if (from.is_own()) continue;
      SharedSlot& slot = shared[from.held];
      slot = {ready(from), std::max(slot.last_read, phase[field])};
      reads.emplace(from.held, from.rows_away, from.columns_away);
      farthest_row = std::max(farthest_row, std::abs(from.rows_away));
      farthest_column = std::max(farthest_column, std::abs(from.columns_away));
    }
  }
  local_accesses = std::ssize(reads) + std::ssize(shared);
}

}  // namespace tilewright::detail
