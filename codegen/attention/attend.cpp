#include "codegen/attention/attend.hpp"

#include <algorithm>
#include <iterator>

#include "codegen/attention/online_softmax.hpp"
#include "codegen/map_reduce/nest_kernel.hpp"

namespace tilewright::detail {
namespace {

// The values of the parameter "attention".
enum AttentionForm : Index { in_parts, portable, on_tensor_cores, on_warpgroups };

// Scores past this size, or past an eighth of the device's memory, are never stored by default.
constexpr double most_score_bytes = 0x1p32;

// With fewer, long tiles would waste too much at their end, and at the edge of a mask.
constexpr Index many_keys = 1024;

// A CPU's vectors lie along the queries, and a few would leave them empty.
constexpr Index fewest_cpu_queries = 4;

// Whether the portable kernel is quicker than two products on tensor cores with a softmax between.
// Times are for one score, in those of an f32 product.
bool beats_tensor_cores(const Attention& attention, double scores, const DeviceTraits& device) {
  constexpr double share_of_peak = 0.7;  // that the softmax leaves to the products
  constexpr double round_trips = 2.5;    // of the scores and the weights, as partial sums
  constexpr double launches_saved = 2, smallest_tile = 16;
  const auto products = static_cast<double>(attention.depth.size() + attention.columns.size());
  const auto queries = static_cast<double>(attention.queries.size());
  const GpuTraits& gpu = device.gpu;

  // A mask that is computed from a query and a key is mostly the causal one, which halves the work.
  const auto values =
      needed_values(attention.nest.body.values(), {std::max(attention.is_masked, 0)});
  const bool is_causal =
      attention.is_masked >= 0 && queries > 1 && std::ranges::any_of(values, [&](int value) {
        return uses_loop(attention.nest.body[value].access, attention.queries.loops.back());
      });
  const double fused = products * (is_causal ? 0.5 : 1) / share_of_peak;
  const double apart =
      products / gpu.tensor_core_speedup + round_trips * gpu.products_per_partial_sum +
      launches_saved * gpu.launch_products * static_cast<double>(device.compute_units) / scores;
  // With few queries, both wait for the keys and values.
  return queries < smallest_tile || fused < apart;
}

bool fuses_by_default(const Attention& attention, const Context& context) {
  const DeviceTraits& device = context.device;
  const auto scores = static_cast<double>(attention.batch.size() * attention.queries.size()) *
                      static_cast<double>(attention.keys.size());
  const double room = std::min(most_score_bytes, static_cast<double>(device.spare_bytes) / 8);
  if (scores * static_cast<double>(size_of(attention.type())) > room) return true;
  if (device.kind == DeviceKind::cpu)
    return attention.queries.size() >= fewest_cpu_queries &&
           attention.suits_lanes(attention.queries);
  const bool has_tensor_cores =
      device.compute_capability >= 80 &&
      narrow_type(attention.nest.body.values(), {attention.query, attention.key}, context.arrays);
  return !has_tensor_cores || beats_tensor_cores(attention, scores, device);
}

AttentionForm choose_form(const Attention& attention, const Context& context, Tunables& tunables) {
  const DeviceTraits& device = context.device;
  const auto fits = [&](bool uses_warpgroups) {
    return fit_tensor_core_tile(attention, device,
                                {.queries = 128, .uses_warpgroups = uses_warpgroups})
        .has_value();
  };
  AttentionForm last = portable;
  if (device.kind == DeviceKind::gpu && device.compute_capability >= 80 &&
      tensor_type_of(attention, context.arrays) && fits(false))
    last = device.has_warpgroups() && fits(true) ? on_warpgroups : on_tensor_cores;
  AttentionForm usual = last;
  // A warpgroup takes 64 queries at a time.
  if (attention.queries.size() <= 32) usual = std::min(usual, on_tensor_cores);
  if (usual == portable && !fuses_by_default(attention, context)) usual = in_parts;
  const Index form = tunables.choose("attention", usual,
                                     {last, std::min(last, on_tensor_cores), portable, in_parts});
  if (form <= last) return static_cast<AttentionForm>(form);
  tunables.refuse("attention",
                  last == on_tensor_cores
                      ? "warpgroups need Hopper, with a driver that builds them"
                      : "tensor cores take f16 or bf16, with heads of 16, 32, ... 128, in the GPU "
                        "form, on an NVIDIA GPU of compute capability 8 or more",
                  last);
  return last;
}

std::optional<AttentionTile> choose_attention_tile(const Attention& attention, AttentionForm form,
                                                   const Context& context, Tunables& tunables) {
  const DeviceTraits& device = context.device;
  const bool on_gpu = device.kind == DeviceKind::gpu;
  const auto fit = [&](Index queries, Index keys) {
    if (form == portable)
      return (on_gpu ? fit_gpu_tile : fit_cpu_tile)(attention, device, {queries, keys});
    return fit_tensor_core_tile(attention, device,
                                {.queries = queries,
                                 .keys = keys,
                                 .tensor_type = tensor_type_of(attention, context.arrays),
                                 .uses_warpgroups = form == on_warpgroups});
  };
  const auto groups = [&](Index queries) {
    return attention.batch.size() * ceil_div(attention.queries.size(), queries);
  };
  // With narrow heads a compute unit holds several groups, of which some multiply while others
  // weigh.
  const bool is_alone = form == on_warpgroups && attention.columns.size() > 64;
  Index queries = !on_gpu ? 192 : form == on_tensor_cores || is_alone ? 128 : 64;
  while (queries > 32 && groups(queries) < (on_gpu ? 1 : 4) * device.compute_units) queries /= 2;
  const std::optional<AttentionTile> usual =
      fit(queries, !on_gpu                                                       ? 96
                   : form == on_warpgroups && attention.keys.size() >= many_keys ? 128
                                                                                 : 64);
  if (!usual) return std::nullopt;

  const auto choose = [&](std::string_view parameter, Index size) {
    return tunables.choose(parameter, size, {ceil_div(size, 2), size * 2});
  };
  const AttentionTile wanted{choose("tile_queries", usual->queries),
                             choose("tile_keys", usual->keys)};
  AttentionTile tile = fit(wanted.queries, wanted.keys).value_or(*usual);
  constexpr std::string_view fault = "a tile is made of whole blocks, and fits local memory";
  if (tile.queries != wanted.queries) tunables.refuse("tile_queries", fault, tile.queries);
  if (tile.keys != wanted.keys) tunables.refuse("tile_keys", fault, tile.keys);

  // A split costs a launch, which takes about as long as a few tiles of keys.
  const Index key_tiles = ceil_div(attention.keys.size(), tile.keys);
  const Index to_fill = (on_gpu ? 2 : 1) * device.compute_units / groups(tile.queries);
  const Index splits =
      choose("key_split", key_tiles > 4 && to_fill > 2 ? std::min(to_fill, key_tiles) : 1);
  tile.splits = ceil_div(key_tiles, ceil_div(key_tiles, splits));
  return tile;
}

// Sends the result to a new array, and gives the nest that copies it to its place.
Nest through_scratch(Nest& nest, Context& context) {
  Store& store = nest.stores[0];
  Nest copy{.extents = nest.extents,
            .is_reduced = std::vector<bool>(nest.extents.size()),
            .takes_choices = false};
  for (int loop = 0; loop < nest.loops(); ++loop) {
    if (nest.is_reduced[loop]) copy.extents[loop] = 1;
  }
  const int array =
      context.add_scratch(context.arrays[store.access.buffer].dtype, nest.volume(false));
  const Access element{array, {partial_address(nest, 0, loop_indices(nest.extents))}, {}};
  copy.stores = {{store.access, copy.body.load(element, nest.body[store.value].type)}};
  store.access = element;
  return copy;
}

// Whether the scores or the values come from the array that the result goes to.
bool overwrites_an_input(const Attention& attention) {
  std::vector<int> roots = {attention.score, attention.value, attention.total_gate,
                            attention.mix_gate};
  std::erase(roots, -1);
  const Body& body = attention.nest.body;
  return std::ranges::any_of(needed_values(body.values(), roots), [&](int value) {
    return body[value].access.buffer == attention.nest.stores[0].access.buffer;
  });
}

// One group must then be done with it in less time than a launch takes.
bool can_join_its_splits(const Attention& attention, const AttentionTile& tile,
                         const DeviceTraits& device) {
  constexpr Index most_terms = 4096;
  return device.kind == DeviceKind::gpu && device.compute_capability >= 70 &&
         !tile.uses_warpgroups && attention.queries.size() <= tile.queries &&
         !overwrites_an_input(attention) &&
         attention.queries.size() * attention.columns.size() * tile.splits <= most_terms;
}

}  // namespace

std::optional<std::vector<Launch>> schedule_attention(const AttentionStages& found,
                                                      Context& context) {
  Attention attention = found.attention;
  Tunables tunables = context.tunables_for(attention.nest.written());
  if (tunables.given("follow_tiles") == 1) return std::nullopt;
  const AttentionForm form = choose_form(attention, context, tunables);
  if (form == in_parts) return std::nullopt;
  std::optional<AttentionTile> tile = choose_attention_tile(attention, form, context, tunables);
  if (!tile) {
    tunables.refuse("attention", "the heads are too wide for the device", 0);
    return std::nullopt;
  }

  std::optional<Nest> last;
  if (tile->splits > 1) {
    for (int& array : tile->partials)
      array = context.add_scratch(attention.type(), tile->splits * attention.nest.volume(false));
    if (can_join_its_splits(attention, *tile, context.device)) {
      tile->arrivals = context.add_scratch(u32, attention.batch.size());
    } else {
      last = joining_nest(attention, *tile);
    }
  } else if (overwrites_an_input(attention)) {
    last = through_scratch(attention.nest, context);
  }
  const auto build = tile->tensor_type                        ? build_tensor_core_attention
                     : context.device.kind == DeviceKind::gpu ? build_gpu_attention
                                                              : build_cpu_attention;
  std::vector<Launch> launches = {build(attention, *tile, context)};
  if (last) std::ranges::move(schedule_nest(*last, context), std::back_inserter(launches));
  return launches;
}

}  // namespace tilewright::detail
