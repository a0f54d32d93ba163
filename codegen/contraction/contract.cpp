#include "codegen/contraction/contract.hpp"

#include <algorithm>
#include <span>

#include "codegen/contraction/k_tile_loader.hpp"
#include "codegen/contraction/winograd.hpp"
#include "codegen/lines/lines.hpp"
#include "codegen/map_reduce/nest_kernel.hpp"

namespace tilewright::detail {
namespace {

// The values of the parameter "contraction".
enum Algorithm : Index { reduction, tiled, tensor_cores, warpgroups };

// Below these, tiles would be mostly empty, or a launch takes longer than the products.
constexpr Index fewest_products = 1 << 15, fewest_sums = 64, least_k = 4;
// The GPU form writes out the epilogue for each of a work-item's sums.
constexpr Index longest_epilogue = 96;
// A factor's copy pays for itself when each element is used this often.
constexpr Index least_reuse = 2048;

int unwidened(const Body& body, int value) {
  return body[value].op == Op::cast && body[value].type == i64 ? body[value].operands[0] : value;
}

// What tensor cores would multiply.
std::optional<DType> tensor_type_of(const Contraction& contraction, const Context& context) {
  const DeviceTraits& device = context.device;
  if (device.kind != DeviceKind::gpu || device.compute_capability < 80) return std::nullopt;
  if (contraction.type() == f64 && device.compute_capability >= 90) return f64;
  const Body& body = contraction.nest.body;
  const std::array factors = {contraction.factors[0].value, contraction.factors[1].value};
  for (const DType type : {i8, u8}) {
    const auto is_byte = [&](int factor) {
      const Value& load = body[unwidened(body, factor)];
      return load.op == Op::load && context.arrays[load.access.buffer].dtype == type;
    };
    if (std::ranges::all_of(factors, is_byte)) return type;
  }
  return narrow_type(body.values(), factors, context.arrays);
}

Algorithm choose_algorithm(const Contraction& contraction, std::optional<DType> tensor_type,
                           const DeviceTraits& device, Tunables& tunables) {
  const bool is_small = product(contraction.nest.extents) < fewest_products ||
                        contraction.size(0) * contraction.size(1) < fewest_sums ||
                        contraction.k.size() < least_k;
  const Algorithm last = !tensor_type                                    ? tiled
                         : tensor_type != f64 && device.has_warpgroups() ? warpgroups
                                                                         : tensor_cores;
  Index algorithm = tunables.choose("contraction", is_small ? reduction : last,
                                    {last, std::min(last, tensor_cores), tiled});
  if (algorithm > last) {
    algorithm = tunables.refuse(
        "contraction",
        tensor_type ? "warpgroups take f16, bf16, i8 or u8 factors, on Hopper with a driver that "
                      "builds them"
                    : "tensor cores take f16 or bf16, i8 or u8 factors, in the GPU form, on an "
                      "NVIDIA GPU of compute capability 8 or more; f64 needs 9",
        last);
  }
  return static_cast<Algorithm>(algorithm);
}

bool should_pack(const Contraction& contraction, int side, std::optional<DType> tensor_type,
                 bool needs_vectors, const Context& context, Tunables& tunables) {
  if (!is_packable(contraction, side, context.arrays)) return false;
  const Index reuse = contraction.size(1 - side);
  bool by_default = false;
  if (tensor_type) {
    by_default = (needs_vectors || reuse >= least_reuse / 8) &&
                 !comes_in_vectors(contraction, side, *tensor_type, context.arrays);
  } else if (reuse >= least_reuse) {
    const Index full = widest_access / size_of(contraction.type());
    by_default = runs_along_k(contraction, side, context.arrays) ||
                 chunk_length(contraction, side, false, full) < full;
  }
  return tunables.choose(side == 0 ? "pack_rows" : "pack_columns", by_default ? 1 : 0, {0, 1}) != 0;
}

// Gives the nests that make the copies.
std::vector<Nest> pack_factors(Contraction& contraction, std::optional<DType> tensor_type,
                               Algorithm algorithm, Context& context, Tunables& tunables) {
  // Once k follows an image's channels, it no longer follows the filters.
  const bool needs_vectors =
      (tensor_type && follow_channels(contraction, context.arrays)) || algorithm == warpgroups;
  std::array<bool, 2> packs{};
  bool can_reorder = true;
  for (const int side : {0, 1}) {
    packs[side] = should_pack(contraction, side, tensor_type, needs_vectors, context, tunables);
    can_reorder &= packs[side] || !runs_along_k(contraction, side, context.arrays);
  }
  if (can_reorder) contraction = with_taps_outside_k_tiles(std::move(contraction));
  std::vector<Nest> nests;
  for (const int side : {0, 1}) {
    if (!packs[side]) continue;
    nests.push_back(pack(contraction, side, tensor_type.value_or(contraction.type()), context));
  }
  return nests;
}

std::optional<Blocking> choose_blocking(const Contraction& contraction, Algorithm algorithm,
                                        std::optional<DType> tensor_type, const Context& context,
                                        Tunables& tunables) {
  if (context.device.kind == DeviceKind::cpu)
    return choose_cpu_blocking(contraction, context.device, tunables);
  if (algorithm == warpgroups) {
    if (auto blocking = choose_warpgroup_blocking(contraction, *tensor_type, context, tunables))
      return blocking;
    tunables.refuse("contraction",
                    "warpgroups need factors that lie in memory as aligned runs of 16 bytes",
                    tensor_cores);
  }
  return choose_gpu_blocking(contraction, tensor_type, context, tunables);
}

bool is_constant(const Buffer& array) { return array.storage && array.storage->as<Constant>(); }

bool reads_only_constants(const Nest& nest, const std::vector<Buffer>& arrays) {
  return std::ranges::all_of(nest.loads(), [&](const Access& load) {
    return is_constant(arrays[load.buffer]) && !has_data(load);
  });
}

// A CPU's kernel copies each panel as it goes. Those of a large constant are better made once, if
// they take no more room than it does, and all constants would fit several times.
bool should_pack_panels(const Contraction& contraction, const Context& context,
                        Tunables& tunables) {
  constexpr Index fewest_rows = 16, fewest_elements = 1 << 15, room_for_constants = 8;
  if (!is_packable(contraction, 1, context.arrays)) return false;
  const Value& factor = contraction.nest.body[contraction.factors[1].value];
  Index constant_bytes = 0;
  for (const Buffer& array : context.arrays)
    constant_bytes += is_constant(array) ? product(array.shape) * size_of(array.dtype) : 0;
  const bool by_default = factor.op == Op::load && !has_data(factor.access) &&
                          is_constant(context.arrays[factor.access.buffer]) &&
                          context.arrays[factor.access.buffer].dtype == contraction.type() &&
                          contraction.size(0) >= fewest_rows &&
                          contraction.size(1) * contraction.k.size() >= fewest_elements &&
                          constant_bytes <= context.device.spare_bytes / room_for_constants;
  return tunables.choose("pack_columns", by_default ? 1 : 0, {0, 1}) != 0;
}

void append_nest(const Nest& nest, Context& context, Launches& launches) {
  std::ranges::move(schedule_nest(nest, context), std::back_inserter(launches));
}

// For nests that prepare factors. Those of constants run once.
Launches launches_for_factors(std::span<const Nest> nests, Context& context) {
  Launches launches;
  for (const Nest& nest : nests) {
    const std::size_t first = launches.size();
    append_nest(nest, context, launches);
    for (Launch& launch : std::span(launches).subspan(first))
      launch.runs_once = reads_only_constants(nest, context.arrays);
  }
  return launches;
}

std::optional<Launches> schedule_products(const Nest& nest, Context& context, Tunables& tunables);

Launches schedule_winograd(const WinogradNests& nests, Context& context, Tunables& tunables) {
  Launches launches = launches_for_factors(nests.factors, context);
  if (std::optional<Launches> tiled = schedule_products(nests.products, context, tunables)) {
    std::ranges::move(*tiled, std::back_inserter(launches));
  } else {
    append_nest(nests.products, context, launches);
  }
  append_nest(nests.result, context, launches);
  return launches;
}

std::optional<Launches> schedule_products(const Nest& nest, Context& context, Tunables& tunables) {
  std::optional<Contraction> contraction = find_contraction(nest, context.arrays);
  if (!contraction) return std::nullopt;
  const bool on_gpu = context.device.kind == DeviceKind::gpu;
  std::optional<DType> tensor_type = tensor_type_of(*contraction, context);
  const Algorithm algorithm = choose_algorithm(*contraction, tensor_type, context.device, tunables);
  if (algorithm == reduction) return std::nullopt;
  if (algorithm == tiled) tensor_type.reset();
  if (const auto nests =
          tensor_type ? std::nullopt : winograd_nests(*contraction, context, tunables))
    return schedule_winograd(*nests, context, tunables);
  if (tensor_type && size_of(*tensor_type) == 1) {
    for (Factor& factor : contraction->factors)
      factor.value = unwidened(contraction->nest.body, factor.value);
  }
  std::vector<Nest> packings =
      on_gpu ? pack_factors(*contraction, tensor_type, algorithm, context, tunables)
             : std::vector<Nest>();
  std::optional<Blocking> blocking =
      choose_blocking(*contraction, algorithm, tensor_type, context, tunables);
  if (!blocking) {
    tunables.refuse("contraction", "the device has no room for a tile", reduction);
    return std::nullopt;
  }

  if (!on_gpu && should_pack_panels(*contraction, context, tunables))
    packings.push_back(pack_panels(*contraction, *blocking, context));

  Launches launches = launches_for_factors(packings, context);
  const bool finishes_apart =
      blocking->splits > 1 || (on_gpu && epilogue_length(*contraction) > longest_epilogue);
  const int partials = finishes_apart ? context.add_scratch(contraction->type(),
                                                            blocking->splits * nest.volume(false))
                                      : -1;
  launches.push_back(blocking->uses_warpgroups
                         ? build_warpgroup_contraction(*contraction, *blocking, partials, context)
                     : on_gpu ? build_gpu_contraction(*contraction, *blocking, partials, context)
                              : build_cpu_contraction(*contraction, *blocking, partials, context));
  if (finishes_apart)
    append_nest(finishing_nest(contraction->nest, blocking->splits, {partials}), context, launches);
  return launches;
}

}  // namespace

std::optional<std::vector<Launch>> schedule_contraction(const Nest& nest, Context& context) {
  if (nest.stores.empty()) return std::nullopt;
  Tunables tunables = context.tunables_for(nest.written());
  if (tunables.given("follow_tiles") == 1) return std::nullopt;
  return schedule_products(nest, context, tunables);
}

}  // namespace tilewright::detail
