#include <algorithm>

#include "codegen/stream_forms.hpp"
#include "graph/error.hpp"

namespace tilewright::detail {
namespace {

constexpr Index cache_bytes = 320 << 10;  // for the planes, within a core's second-level cache

// Which fields keep their planes in a ring. The others pass in registers, or are inputs that are
// loaded where they are tapped.
std::vector<bool> find_rings(const Pipeline& pipeline, const Timing& timing) {
  std::vector<bool> has_ring(pipeline.fields.size());
  for (std::size_t at = 0; at < pipeline.fields.size(); ++at) {
    for (const Tap& tap : pipeline.fields[at].taps) {
      const bool is_input = pipeline.fields[tap.field].is_input;
      if (is_input ? tap.offset[axis_z] != 0 : timing.depth[tap.field] != timing.depth[at]) {
        has_ring[tap.field] = true;
      }
    }
  }
  return has_ring;
}

// Whether every index is affine along z, and none is data that may vary along it.
bool can_use_lanes(const Pipeline& pipeline) {
  const auto is_plain = [](const Access& access) {
    const auto divides = [](const IndexExpr& index) { return divides_loop(index, axis_z); };
    return std::ranges::none_of(access.index, divides) &&
           std::ranges::none_of(access.guard.conditions(), divides);
  };
  return std::ranges::all_of(pipeline.fields, [&](const Field& field) {
    return std::ranges::all_of(field.outputs, is_plain) &&
           std::ranges::all_of(field.body.values(), [&](const Value& value) {
             return is_plain(value.access) && value.op != Op::checked;
           });
  });
}

class CpuStream {
 public:
  CpuStream(const StreamPart& part, const PatchShape& shape, const std::map<int, int>& destinations,
            const Setting& setting)
      : fields_(part.pipeline.fields),
        shape_(shape),
        timing_(timing_of(part.pipeline, 0)),
        has_ring_(find_rings(part.pipeline, timing_)),
        writer_(setting),
        march_(part.pipeline, part.region, shape, destinations, writer_),
        rim_columns_(rim_columns(timing_.rim, shape.width)) {
    for (const auto& [array, destination] : destinations)
      writer_.uncached_arrays.insert(destination);
  }

  Launch write() {
    march_.begin();
    march_.store_scalars(0);
    if (shape_.width > 1) lane_ = writer_.use_lanes(shape_.width);
    time_ = writer_.open_loop("t", shape_.planes + timing_.warm_up);
    for (int depth = 0; depth <= std::ranges::max(timing_.depth); ++depth) write_depth(depth);
    return writer_.finish(march_.groups(), 1);
  }

 private:
  // One loop over the patch computes all the fields of one depth.
  void write_depth(int depth) {
    std::vector<int> members;
    Reach reach;
    for (int field = 0; field < std::ssize(fields_); ++field) {
      const bool is_needed = depth > 0 || has_ring_[field] || !fields_[field].outputs.empty();
      if (timing_.depth[field] != depth || !is_needed) continue;
      members.push_back(field);
      reach.include(timing_.reach[field]);
    }
    if (members.empty()) return;

    Guard is_due;
    if (depth > 0) {
      is_due.require_within(plane_of(members[0]), reach.low[axis_x],
                            shape_.planes + reach.high[axis_x]);
    }
    writer_.open(fmt::format("if ({})", writer_.text(is_due)));
    const Bounds columns = rim_columns(reach, shape_.width);
    row_ = writer_.open_loop("row", shape_.rows + reach.span(axis_y)) + reach.low[axis_y];
    column_ = writer_.open_loop("column", shape_.columns + columns.max - columns.min) + columns.min;

    std::map<int, int> values;
    for (const int field : members) {
      const IndexExpr plane = plane_of(field);
      std::vector<Store> stores;
      values[field] = march_.evaluate(
          field, march_.point(plane, row_, column_, lane_),
          [&](const Tap& tap) {
            return timing_.depth[tap.field] == depth ? values.at(tap.field) : fetch(field, tap);
          },
          march_.owns(plane, row_, column_), stores);
      writer_.store(stores);
      if (!has_ring_[field]) continue;
      writer_.line(
          fmt::format("{} = {};", ring_element(field, 0, {}), writer_.vector_text(values[field])));
    }
    for (int loop = 0; loop < 3; ++loop) writer_.close();
  }

  [[nodiscard]] IndexExpr plane_of(int field) const {
    return time_ + (timing_.start - timing_.lag[field]);
  }

  int fetch(int field, const Tap& tap) {
    if (has_ring_[tap.field]) {
      return writer_.constant(fields_[tap.field].type(),
                              ring_element(tap.field, timing_.age(field, tap), tap.offset), true);
    }
    std::vector<Store> unused;
    return march_.evaluate(tap.field,
                           march_.point(plane_of(field) + tap.offset[axis_x],
                                        row_ + tap.offset[axis_y], column_, lane_),
                           {}, {}, unused);
  }

  // A ring has a spare row at each end: loops cover the reach of a whole depth, and whole runs.
  std::string ring_element(int field, Index age, const Offset& offset) {
    const Index planes = timing_.oldest[field] + 1;
    const Index pitch = (shape_.columns + rim_columns_.max - rim_columns_.min) * shape_.width;
    const Index area = (shape_.rows + timing_.rim.span(axis_y)) * pitch;
    const Index margin = ring_margin(timing_.rim, pitch);
    writer_.declare_at_top(fmt::format("local {} ring{}[{}] __attribute__((aligned(64)));",
                                       register_name(fields_[field].type()), field,
                                       planes * area + 2 * margin));
    const IndexExpr at = (time_ - age) % planes * area +
                         (row_ + (offset[axis_y] - timing_.rim.low[axis_y])) * pitch +
                         (column_ - rim_columns_.min) * shape_.width + (margin + offset[axis_z]);
    if (shape_.width == 1) return fmt::format("ring{}[{}]", field, writer_.text(at));
    const DType type = fields_[field].type() == boolean ? i32 : fields_[field].type();
    return fmt::format("*(local {}*)(ring{} + ({}))",
                       unaligned_name(type, shape_.width, writer_.helpers()), field,
                       writer_.text(at));
  }

 public:
  static Index ring_margin(const Reach& rim, Index pitch) {
    return std::max(-rim.low[axis_y], rim.high[axis_y]) * pitch +
           ceil_div(rim.span(axis_z), 16) * 16;
  }

 private:
  const std::vector<Field>& fields_;
  PatchShape shape_;
  Timing timing_;
  std::vector<bool> has_ring_;
  KernelWriter writer_;
  March march_;
  Bounds rim_columns_;
  IndexExpr lane_, time_, row_, column_;
};

Index even_cut(Index extent, Index most) {
  return ceil_div(extent, ceil_div(extent, std::max<Index>(most, 1)));
}

}  // namespace

std::optional<CostedPatch> choose_cpu_patch(const StreamPart& part, const PatchWishes& wishes,
                                            const Setting& setting) {
  const Pipeline& pipeline = part.pipeline;
  const Timing timing = timing_of(pipeline, 0);
  const std::vector<bool> has_ring = find_rings(pipeline, timing);
  const Shape extents = part.region.extents();
  Index plane_bytes = 0;  // of all the rings, for each point
  Index ring_bytes = 0;
  double taps = 0;
  for (std::size_t at = 0; at < has_ring.size(); ++at) {
    const Index bytes = has_ring[at] ? std::max<Index>(size_of(pipeline.fields[at].type()), 4) : 0;
    plane_bytes += bytes * (timing.oldest[at] + 1);
    ring_bytes += bytes;
    taps += static_cast<double>(pipeline.fields[at].taps.size());
  }

  // A run may pass the end of the grid, but not into another kernel's region, nor wrap.
  PatchShape shape{.width = can_use_lanes(pipeline) ? wishes.width.value_or(16) : 1};
  const bool must_divide =
      pipeline.wraps[axis_z] || part.region.end[axis_z] < pipeline.window.end[axis_z];
  while (shape.width > extents[axis_z] || (must_divide && extents[axis_z] % shape.width != 0))
    shape.width /= 2;
  const Index runs = ceil_div(extents[axis_z], shape.width);
  shape.columns =
      wishes.columns.value_or(even_cut(runs, (extents[axis_y] == 1 ? 2048 : 512) / shape.width));
  const Bounds rim = rim_columns(timing.rim, shape.width);
  const Index pitch = (shape.columns + rim.max - rim.min) * shape.width;
  const Index margins = 2 * ring_bytes * CpuStream::ring_margin(timing.rim, pitch);
  const Index row_bytes = std::max<Index>(plane_bytes * pitch, 1);
  const Index room = std::min(cache_bytes, setting.device.local_bytes - margins);
  shape.rows = wishes.rows.value_or(
      even_cut(extents[axis_y], std::min<Index>(room / row_bytes - timing.rim.span(axis_y), 64)));
  if ((shape.rows + timing.rim.span(axis_y)) * row_bytes + margins + 64 * std::ssize(has_ring) >
      setting.device.local_bytes) {
    return std::nullopt;
  }
  const Index patches = ceil_div(extents[axis_y], shape.rows) * ceil_div(runs, shape.columns);
  const Index chunks = ceil_div(8 * setting.device.compute_units, patches);
  shape.planes = wishes.planes.value_or(
      std::max(ceil_div(extents[axis_x], chunks), std::min(extents[axis_x], 8 * timing.warm_up)));

  const auto real = [](Index value) { return static_cast<double>(value); };
  const double repeated =
      real((shape.rows + timing.rim.span(axis_y)) * pitch * (shape.planes + timing.warm_up)) /
      real(shape.rows * shape.columns * shape.width * shape.planes);
  const Load load = load_of(pipeline, setting.arrays);
  // A store to another buffer first reads its cache line.
  const double memory = load.read_bytes * (1 + repeated) / 2 + 2 * load.written_bytes;
  const double arithmetic =
      (load.ops + taps) * (1 + repeated) / 2 * 2.5 / real(std::min<Index>(shape.width, 8));
  return CostedPatch{shape, (memory + arithmetic) * real(part.region.volume())};
}

Launch write_cpu_stream(const StreamPart& part, const PatchShape& shape,
                        const std::map<int, int>& destinations, const Setting& setting) {
  return CpuStream(part, shape, destinations, setting).write();
}

}  // namespace tilewright::detail
