#include "mapping/network/tile_lowering.hpp"

#include <memory>

#include "graph/base/error.hpp"
#include "graph/lower/materialise.hpp"
#include "graph/lower/scopes.hpp"
#include "mapping/cost/exchange_cost.hpp"
#include "mapping/network/round_products.hpp"

namespace tilewright::detail {
namespace {

TargetCosts costs_of(const Hardware& hardware, Saving saving) {
  const Core& core = hardware.core;
  const auto tiles = static_cast<double>(hardware.tiles());
  const double ops_a_cycle = core.vector_ops[f32] * core.efficiency;
  const auto word = static_cast<double>(size_of(f32));
  constexpr double table_share = 16;
  TargetCosts costs;
  costs.tiles = {.count = tiles,
                 .stage_start = (core.stage_cycles + hardware.fabric.sync_cycles) * ops_a_cycle,
                 .fetched_byte = port_cycles(hardware.fabric, 1, 0) * ops_a_cycle,
                 .table_bytes = static_cast<double>(core.bytes) / table_share,
                 .streams = hardware.has_dram()};
  if (saving == Saving::memory) return costs;
  costs.ops = tile_op_costs(core.function_ops);
  costs.ops.conversion = 0;  // most are between reals, which a load or a store converts
  // A load or a store shares its cycles with arithmetic about half the time.
  costs.memory_access = word / core.load_bytes_per_cycle * core.vector_ops[f32] / 2;
  costs.negligible = 1;
  return costs;
}

}  // namespace

Lowered lower_for_tiles(const Dataflow& dataflow, const Hardware& hardware, Saving saving) {
  FormulaProgram program = lower_to_formulas(dataflow);
  for (const FormulaGroup& group : program.groups) {
    for (const Formula& formula : group.formulas) {
      for (const Annotation& said : formula.placements) {
        if (!said.tiles || said.tiles->end() <= hardware.tiles()) continue;
        fail("on_tiles: {} is put on {}, but '{}' has {} tiles; give it fewer, or more devices",
             formula_text(formula.name, formula.node->dtype, formula.node->shape),
             text(*said.tiles), hardware.name, hardware.tiles());
      }
    }
  }
  materialise(program, costs_of(hardware, saving));
  Lowered lowered = build_stages(std::move(program));
  // A stream finishes each chunk of its sums at once, and a few sums are not worth a stage.
  constexpr Index fewest_on_a_tile = 32;
  if (!hardware.has_dram() && hardware.core.matrix_ops[f16] > 0)
    round_products(lowered, fewest_on_a_tile * hardware.tiles());
  return lowered;
}

Layouts pinned_layouts(const MappedGraph& graph, const std::vector<Buffer>& buffers,
                       const Hardware& hardware) {
  Layouts pinned;
  for (const Buffer& buffer : buffers) {
    Distribution& layout = pinned.emplace_back();
    const auto& [name, tiles, rule, stops_gradient] = buffer.annotation;
    if (buffer.storage) {
      layout = buffer.storage->size() > 0 ? graph.pinned(*buffer.storage)
                                          : Distribution::on_one_place(buffer.shape, 0);
    } else if (rule && product(buffer.shape) > 0) {
      const std::string op = "with_layout: " + formula_text(name, buffer.dtype, buffer.shape);
      layout = apply_layout(op, Internals::wrap<Layout>(std::make_shared<const LayoutRule>(*rule)),
                            buffer.shape, hardware.tiles());
      const std::optional<TileRange> used = tiles_under(layout);
      if (!tiles || !used || tiles->contains(*used)) continue;
      fail("{}: the layout {} uses {}, but on_tiles keeps the formula to {}; change one of them",
           op, text(*rule), text(*used), text(*tiles));
    }
  }
  return pinned;
}

std::optional<TileRange> tiles_under(const Distribution& layout) {
  const std::vector<Index> places = layout ? layout.places() : std::vector<Index>();
  if (places.empty() || places.front() < 0) return std::nullopt;
  return TileRange{places.front(), places.back() - places.front() + 1};
}

}  // namespace tilewright::detail
