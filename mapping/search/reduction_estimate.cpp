#include "mapping/search/reduction_estimate.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "mapping/cost/chunks.hpp"
#include "mapping/cost/exchange_cost.hpp"
#include "mapping/layout/owned_boxes.hpp"
#include "mapping/partition/alignment.hpp"
#include "mapping/partition/split_reduction.hpp"
#include "mapping/search/mesh_square.hpp"
#include "mapping/search/strip_mining.hpp"
#include "mapping/search/tilings.hpp"

namespace tilewright::detail {
namespace {

constexpr Index most_estimated_slices = 64;

double real(Index count) { return static_cast<double>(count); }

// The fraction of a box whose owners are on other chips, from a sample of its elements.
double fraction_off_chip(const Distribution& owners, const Box& box, Index chip,
                         const Hardware& hardware) {
  constexpr int samples = 32;
  int away = 0;
  for (int sample = 1; sample <= samples; ++sample) {
    Index offset = 0;
    for (std::size_t axis = 0; axis < box.rank(); ++axis) {
      // Multiples of irrational numbers spread evenly over any grid.
      const double along =
          std::fmod(sample * std::sqrt(real(2 + 3 * static_cast<Index>(axis))), 1.0);
      offset = offset * owners.shape()[axis] + box.begin[axis] +
               static_cast<Index>(along * real(box.end[axis] - box.begin[axis]));
    }
    away += owners.run_at(offset).place / hardware.tiles_per_device == chip ? 0 : 1;
  }
  return real(away) / samples;
}

class SplitEstimator {
 public:
  SplitEstimator(std::span<const Stage> stages, const Plan& plan, const Hardware& hardware,
                 Index room)
      : stage_(stages.front()),
        plan_(plan),
        hardware_(hardware),
        fabric_(hardware.fabric),
        room_(room),
        must_stream_(touches_dram(stage_, plan.buffers)),
        cost_(stage_, plan.buffers, hardware.core),
        partial_type_(stage_.body[stage_.results.front()].type),
        point_cycles_(cost_.cycles(Box::whole(stage_.extents)) / real(product(stage_.extents))) {
    for_each_access(stage_, [&](const Access& access) { operands_.push_back(operand_of(access)); });
    result_ = std::move(operands_.back());
    operands_.pop_back();
    if (must_stream_ || (fabric_.overlaps && cost_.contracts())) {
      for (const Stage& stage : stages)
        alone_.push_back({stage, {}, identity_projection(stage.extents.size())});
      stream_.emplace(alone_, plan);
    }
  }

  std::vector<ReductionSplit> run() const {
    std::vector<ReductionSplit> splits;
    if (const Distribution owners = beside(result_)) {
      splits.push_back(estimated(owners, true));
      splits.back().loops = {};
    }
    for (const Operand& operand : operands_) {
      if (const Distribution loops = beside(operand)) splits.push_back(estimated(loops, false));
    }
    if (!stays_on_its_grid()) add_tilings(splits);
    std::ranges::stable_sort(splits, {}, [&](const ReductionSplit& split) {
      return std::pair(std::max(split.bytes, room_), split.cycles);
    });
    return splits;
  }

 private:
  // No closed form sees how links fill when every operand moves across a large mesh, and the cost
  // model is too slow there to try several ways. Operands on the result's grid need only move along
  // its lines.
  [[nodiscard]] bool stays_on_its_grid() const {
    if (!fabric_.has_routes() || !cost_.contracts() || !result_.owners ||
        !is_blocked(result_.owners) || result_.owners.spread().places < large_mesh)
      return false;
    const auto steps = [](const GridAxis& axis) {
      return std::pair(axis.parts, axis.place_stride);
    };
    return std::ranges::all_of(operands_, [&](const Operand& operand) {
      return operand.owners && is_blocked(operand.owners) &&
             std::ranges::is_permutation(operand.owners.grid()->axes, result_.owners.grid()->axes,
                                         {}, steps, steps);
    });
  }

  void add_tilings(std::vector<ReductionSplit>& splits) const {
    constexpr double busy_cycles = 2000;
    const auto rank = [this](const Shape& block, const Shape& parts) {
      return rough_cycles(block, parts);
    };
    const std::size_t shortlist = hardware_.devices > 1 ? 6 : stream_ ? 12 : 24;
    for (const Distribution& loops :
         tilings({stage_.extents, 1, busy_cycles / point_cycles_, rank, shortlist}, hardware_)) {
      splits.push_back(estimated(loops, false));
    }
  }

  struct Operand {
    const Access* access;
    Distribution owners;
    double element_bytes, owned_elements;
    std::vector<Shape> steps;  // [axis][loop]; none for an axis that data indexes
    std::vector<bool> uses;    // [loop]
  };

  [[nodiscard]] const Shape& shape_of(const Access& access) const {
    return plan_.buffers[access.buffer].shape;
  }

  [[nodiscard]] bool is_off_chip(const Operand& operand) const {
    return plan_.buffers[operand.access->buffer].is_off_chip();
  }

  [[nodiscard]] Operand operand_of(const Access& access) const {
    const Distribution& owners = plan_.distributions[access.buffer];
    const Index owned = owners ? owners.spread().peak : product(shape_of(access)) / plan_.places;
    Operand operand{&access, owners, real(size_of(plan_.buffers[access.buffer].dtype)),
                    real(std::max<Index>(owned, 1))};
    operand.uses.resize(stage_.extents.size());
    for (const IndexExpr& index : access.index) {
      Shape& steps = operand.steps.emplace_back(stage_.extents.size());
      bool has_data = false;
      index.for_each_leaf([&](const Atom& leaf) {
        has_data |= leaf.kind == Atom::Kind::data;
        if (leaf.kind != Atom::Kind::loop) return;
        steps[leaf.id] = std::max<Index>(std::abs(index.coefficient(leaf.id)), 1);
        operand.uses[leaf.id] = true;
      });
      if (has_data) steps.clear();
    }
    return operand;
  }

  // The loops, each where the element that it touches is, so that the operand does not move.
  [[nodiscard]] Distribution beside(const Operand& operand) const {
    const auto projection = as_projection(operand.access->index);
    if (plan_.buffers[operand.access->buffer].memory == Residence::dram || !operand.owners ||
        !projection || !has_distinct_sources(*projection))
      return {};
    return operand.owners.pull_back(stage_.extents, *projection);
  }

  [[nodiscard]] double rough_cycles(const Shape& block, const Shape& parts) const {
    double bytes = 0, results = 1;
    for (const Operand& operand : operands_) {
      double elements = 1;
      for (std::size_t axis = 0; axis < operand.steps.size(); ++axis) {
        const Shape& steps = operand.steps[axis];
        Index span = steps.empty() ? shape_of(*operand.access)[axis] : 1;
        for (std::size_t loop = 0; loop < steps.size(); ++loop)
          span += steps[loop] * (block[loop] - 1);
        elements *= real(std::min(span, shape_of(*operand.access)[axis]));
      }
      bytes += elements * operand.element_bytes;
    }
    for (int loop = 0; loop < stage_.parallel; ++loop) results *= real(block[loop]);
    const bool is_split =
        std::any_of(parts.begin() + stage_.parallel, parts.end(), [](Index n) { return n > 1; });
    const double partial = results * real(size_of(partial_type_));
    double computing = point_cycles_ * real(product(block));
    if (cost_.has_matrix_unit())
      computing = std::min(cost_.on_matrix_unit(block).total, cost_.least_on_vector_unit(block));
    const double fetching = port_cycles(fabric_, bytes, 0);
    constexpr double hidden = 0.9;  // of the shorter, in a stream
    const double cycles = computing + fetching -
                          (stream_ ? hidden * std::min(computing, fetching) : 0) +
                          (is_split ? combining_cycles(results, 2) : 0);
    if (must_stream_ && !is_split) return cycles;
    constexpr double unfit = 1e6;
    return (is_split ? 2 : 1) * partial > real(room_) ? cycles * unfit : cycles;
  }

  [[nodiscard]] double exchange_cycles(double bytes, double messages) const {
    return bytes > 0 ? cycles_on_chip(fabric_, port_cycles(fabric_, bytes, messages)).total() : 0;
  }

  // A tile has `results` partial results, and `slots` tiles have some for the same elements.
  [[nodiscard]] double combining_cycles(double results, Index slots) const {
    const Core& core = hardware_.core;
    const auto step = [&](double terms, double senders) {
      const double bytes = terms * real(size_of(partial_type_));
      return exchange_cycles(bytes, senders) + core.stage_cycles +
             std::max(terms / core.vector_ops[partial_type_], bytes / core.load_bytes_per_cycle) /
                 core.efficiency;
    };
    double cycles = 0;
    const Index slots_in_all = slots;
    for (; combines_in_a_tree(slots, static_cast<Index>(results));
         slots = ceil_div(slots, tile_fan_in)) {
      cycles += step(results * tile_fan_in, tile_fan_in);
    }
    cycles += step(std::max(results, real(slots)), real(slots));
    if (!fabric_.combining_cycles) return cycles;
    return std::min(cycles, step(results, 1) + cycles_along_route(fabric_, 0, real(slots_in_all)));
  }

  [[nodiscard]] ReductionSplit estimated(const Distribution& loops, bool on_owners) const {
    const Index tile = typical_place(loops);
    const OwnedBoxes boxes(loops, tile);
    Box points = boxes[0];  // the largest; a cyclic rule's first is
    for (Index k = 1; k < boxes.size() && !boxes.is_cyclic(); ++k) {
      if (boxes[k].volume() > points.volume()) points = boxes[k];
    }
    const double times = is_blocked(loops) ? 1 : real(loops.spread().peak) / real(points.volume());
    double copied = 0, received = 0, messages = 0, joins = 0;
    for (const Operand& operand : operands_) {
      const auto box = touched_box(*operand.access, shape_of(*operand.access), points);
      const double elements = box ? real(box->volume()) : 0,
                   lacking = box ? elements - at_hand(operand, *box, tile) : 0;
      if (lacking <= 0) continue;
      copied += times * elements * operand.element_bytes;
      received += times * lacking * operand.element_bytes;
      const double senders = times * std::ceil(lacking / operand.owned_elements);
      messages += senders;
      if (is_shared(operand, points)) joins += senders;
    }

    double results = 1;
    Index slots = loops.grid() ? 1 : loops.spread().places;
    for (int loop = 0; loop < std::ssize(stage_.extents); ++loop) {
      if (loop < stage_.parallel)
        results *=
            real(loops.grid() ? points.end[loop] - points.begin[loop] : stage_.extents[loop]);
      if (loop >= stage_.parallel && loops.grid()) slots *= loops.grid()->axes[loop].parts;
    }
    const bool is_direct = on_owners || (slots == 1 && (!result_.owners || is_off_chip(result_)));
    const double partial = on_owners ? 0 : results * real(size_of(partial_type_));

    const auto [serial, length] = serial_loop(stage_, on_owners ? nullptr : &loops);
    const double spare = std::max(real(room_) - (is_direct ? 0 : partial), 1.0);
    const double deepest = std::floor(real(length) * std::min(spare / std::max(copied, 1.0), 1.0));
    const Index depth =
        std::max(static_cast<Index>(deepest), ceil_div(length, most_estimated_slices));
    ReductionSplit split{loops, ceil_div(length, depth)};
    Box slice = points;
    if (split.slices > 1)
      slice.end[serial] = slice.begin[serial] + ceil_div(points.extents()[serial], split.slices);
    const double slices = real(split.slices),
                 fraction = real(slice.volume()) / real(points.volume());
    split.bytes = static_cast<Index>(std::min(
        is_direct ? copied * fraction : partial + std::max(copied * fraction, partial), 1e18));
    split.cycles = times * cost_.cycles(slice) / fraction + joins * fabric_.route_cycles +
                   slices * (hardware_.core.stage_cycles +
                             exchange_cycles(received / slices, messages / slices));
    if (stream_ && (must_stream_ || received > 0)) {
      const Chunking chunking =
          streamed(points, tile, is_direct, static_cast<Index>(std::min(spare, 1e18)));
      if (must_stream_ || split.slices > 1 || times * chunking.cycles < split.cycles) {
        const auto kept = static_cast<Index>(is_direct ? 0 : partial);
        split = {loops, 1, times * chunking.cycles, kept + std::max(chunking.bytes, kept),
                 static_cast<Index>(std::min(spare, 1e18))};
      }
    }
    // Results that are combined on tiles leave them in a stream of their own.
    if (!is_direct && is_off_chip(result_)) split.cycles += exchange_cycles(partial, 1);
    split.cycles += (is_direct ? 0 : combining_cycles(results, slots)) +
                    crossing_cycles(loops, tile, is_direct ? 0 : partial, real(split.slices));
    return split;
  }

  [[nodiscard]] Chunking streamed(const Box& points, Index tile, bool is_direct, Index room) const {
    std::vector<bool> is_at_hand;
    const auto is_near = [&](const StreamPort& port) {
      const Buffer& array = plan_.buffers[port.buffer];
      const Distribution& owners = plan_.distributions[port.buffer];
      const std::optional<Box> box = stream_.value().box_of(port, points);
      if (!box || (port.is_written && !is_direct)) return true;
      if (array.is_off_chip()) return false;
      if (port.buffer == stage_.store.buffer) return true;
      return owners ? OwnedBoxes(owners, tile).containing(*box, 0).has_value()
                    : port.is_written || box->volume() * plan_.places <= product(array.shape);
    };
    std::ranges::transform(stream_.value().ports(), std::back_inserter(is_at_hand), is_near);
    return best_chunking(*stream_, cost_, points.extents(), is_at_hand, room, hardware_);
  }

  [[nodiscard]] bool is_shared(const Operand& operand, const Box& points) const {
    for (std::size_t loop = 0; loop < points.rank(); ++loop) {
      if (!operand.uses[loop] && points.end[loop] - points.begin[loop] < stage_.extents[loop])
        return true;
    }
    return false;
  }

  [[nodiscard]] static double at_hand(const Operand& operand, const Box& box, Index tile) {
    if (!operand.owners) return std::min(real(box.volume()), 1.25 * operand.owned_elements);
    double elements = 0;
    const OwnedBoxes owned(operand.owners, tile);
    if (owned.is_cyclic()) {
      for_each_owner_alike(operand.owners, box, [&](Index owner, const Box& part, Index count) {
        if (owner == tile) elements += real(part.volume() * count);
      });
      return elements;
    }
    for (Index k = 0; k < owned.size(); ++k) elements += real(intersect(owned[k], box).volume());
    return elements;
  }

  // An operand enters a chip once, whatever the number of tiles that need it. Partial results leave
  // from every tile.
  [[nodiscard]] double crossing_cycles(const Distribution& loops, Index tile, double partial,
                                       double slices) const {
    if (hardware_.devices == 1) return 0;
    const Index chip = tile / hardware_.tiles_per_device;
    Box points = Box::whole(stage_.extents);
    Shape chips(points.rank(), 1);
    double tiles = is_blocked(loops) ? 1 : real(hardware_.tiles_per_device);
    const Shape parts =
        is_blocked(loops) ? loops.grid()->parts_at(tile).value_or(Shape()) : Shape();
    for (std::size_t loop = 0; loop < parts.size(); ++loop) {
      const GridAxis& axis = loops.grid()->axes[loop];
      const Index on_chip = parts_on_a_chip(axis, hardware_),
                  first = parts[loop] - parts[loop] % on_chip;
      points.begin[loop] = axis.cuts[first];
      points.end[loop] = axis.cuts[std::min(first + on_chip, axis.parts)];
      chips[loop] = ceil_div(axis.parts, on_chip);
      tiles *= real(on_chip);
    }
    const auto fraction_away = [&](const Operand& operand, const Box& box) {
      if (operand.owners) return fraction_off_chip(operand.owners, box, chip, hardware_);
      double sharers = 1;
      for (std::size_t loop = 0; loop < chips.size(); ++loop)
        sharers *= operand.uses[loop] ? 1 : real(chips[loop]);
      return 1 - 1 / sharers;
    };
    const auto cycles = [&](double bytes, double exchanges) {
      if (bytes == 0) return 0.0;
      return exchanges * cycles_between_chips(hardware_.chip_links, bytes / exchanges).total();
    };
    double entering = 0, leaving = 0;
    for (const Operand& operand : operands_) {
      const auto box = touched_box(*operand.access, shape_of(*operand.access), points);
      if (box)
        entering += real(box->volume()) * operand.element_bytes * fraction_away(operand, *box);
    }
    if (const auto box = touched_box(stage_.store, shape_of(stage_.store), points))
      leaving = tiles * partial * fraction_away(result_, *box);
    return cycles(entering, slices) + cycles(leaving, 1);
  }

  const Stage& stage_;
  const Plan& plan_;
  const Hardware& hardware_;
  const Fabric& fabric_;
  Index room_;
  bool must_stream_;
  StageCost cost_;
  DType partial_type_;
  double point_cycles_;
  std::vector<Operand> operands_;
  Operand result_ = {};
  Phase alone_;
  std::optional<ChunkStream> stream_;
};

}  // namespace

std::string ReductionSplit::text() const {
  return (loops ? "loops as " + loops.text() : "each result on its owner") +
         (slices > 1 ? fmt::format(", in {} slices", slices) : "") +
         (stream_bytes > 0 ? ", streamed" : "");
}

std::vector<ReductionSplit> estimate_splits(std::span<const Stage> stages, const Plan& plan,
                                            const Hardware& hardware, Index room) {
  return SplitEstimator(stages, plan, hardware, room).run();
}

}  // namespace tilewright::detail
