#include "codegen/contraction/contraction.hpp"

#include <algorithm>
#include <numeric>

#include "codegen/map_reduce/nest_kernel.hpp"
#include "graph/stage/carried.hpp"
#include "graph/stage/sum_of_products.hpp"

namespace tilewright::detail {
namespace {

constexpr Index packed_alignment = 8;  // elements
constexpr Index most_inner_channels = 64, fewest_inner_channels = 8;

std::vector<Access> accesses_of(const Nest& nest, int value, bool loads_only) {
  std::vector<Access> accesses;
  for (const int needed : needed_values(nest.body.values(), {value})) {
    if (!loads_only || nest.body[needed].op == Op::load) {
      accesses.push_back(nest.body[needed].access);
    }
  }
  return accesses;
}

Index elements_of(const Access& access, const std::vector<Buffer>& arrays) {
  return access.buffer < 0 ? 0 : product(arrays[access.buffer].shape);
}

// With no access to an array, the address is constant.
Access largest_of(std::vector<Access> accesses, const std::vector<Buffer>& arrays) {
  accesses.push_back({-1, {0}, {}});
  std::erase_if(accesses, [](const Access& access) { return access.index.empty(); });
  return std::ranges::max(accesses, {},
                          [&](const Access& access) { return elements_of(access, arrays); });
}

// A loop that the address ignores is as far apart as can be.
Index stride_of(const Access& access, int loop) {
  if (!access.index[0].uses_loop(loop)) return Index{1} << 62;
  return std::max<Index>(std::abs(access.index[0].coefficient(loop)), 1);
}

Axis axis_of(const Nest& nest, std::vector<int> loops) {
  Axis axis{std::move(loops), {}};
  for (const int loop : axis.loops) axis.extents.push_back(nest.extents[loop]);
  return axis;
}

Axis axis_along(const Nest& nest, std::vector<int> loops, const Access& access) {
  std::ranges::stable_sort(loops, std::greater{},
                           [&](int loop) { return stride_of(access, loop); });
  return axis_of(nest, std::move(loops));
}

IndexExpr position_on(const Axis& axis, const Indices& point) {
  Indices digits;
  for (const int loop : axis.loops) digits.push_back(point[loop]);
  return flatten(digits, axis.extents);
}

// Whether all that the nest does at each point is to feed its one sum.
bool is_one_sum(const Nest& nest) {
  const std::vector<int> reductions = nest.reductions();
  if (nest.in_order || reductions.size() != 1 || nest.passes() != 1 ||
      has_loops(nest.body.values()))
    return false;
  const Value& sum = nest.body[reductions[0]];
  const bool is_supported =
      sum.type == f32 || sum.type == f64 || sum.type == i32 || sum.type == i64;
  if (!is_supported || !is_sum_of_products(sum.combiner, nest.body[sum.operands[0]])) return false;
  const std::vector<int> summed = needed_values(nest.body.values(), {reductions[0]});
  return std::ranges::all_of(nest.stores, [&](const Store& store) {
    return store.once ||
           (store.access.buffer < 0 && std::ranges::binary_search(summed, store.value));
  });
}

bool is_aligned_run(const std::vector<Access>& chunk) {
  const Index length = std::ssize(chunk);
  const IndexExpr& first = chunk[0].index[0];
  if (std::ranges::count(chunk, chunk[0]) == length) return true;
  for (Index at = 0; at < length; ++at) {
    if (chunk[at] != Access{chunk[0].buffer, {first + at}, chunk[0].guard}) return false;
  }
  return first % length == IndexExpr(0);
}

bool is_exact_in(DType type, const Scalar& number) {
  std::array<std::byte, 8> bytes{};
  store_scalar(number, type, bytes.data());
  return load_scalar(type, bytes.data()).real == number.real;
}

}  // namespace

void Axis::place(const IndexExpr& position, Indices& point) const {
  const Indices digits = unflatten(position, extents);
  for (std::size_t at = 0; at < loops.size(); ++at) point[loops[at]] = digits[at];
}

Indices Contraction::point(int side, const IndexExpr& in_batch, const IndexExpr& in_free,
                           const IndexExpr& in_k) const {
  Indices point(nest.extents.size());
  batch.place(in_batch, point);
  factors[side].free.place(in_free, point);
  k.place(in_k, point);
  return point;
}

std::optional<Contraction> find_contraction(const Nest& given, const std::vector<Buffer>& arrays) {
  if (!is_one_sum(given)) return std::nullopt;
  Contraction found{merge_loops(given)};
  const Nest& nest = found.nest;
  if (!is_one_sum(nest)) return std::nullopt;
  found.sum = nest.reductions()[0];
  const Value& sum = nest.body[found.sum];
  const Value& term = nest.body[sum.operands[0]];
  std::optional<ContractionLoops> loops =
      match_contraction(sum.combiner, term,
                        loops_of_values(nest.body.values(), nest.extents.size()), nest.is_reduced);
  if (!loops) return std::nullopt;

  std::vector<Access> stores;
  for (const Store& store : nest.stores) stores.push_back(store.access);
  const Access store = largest_of(std::move(stores), arrays);
  for (const int side : {0, 1}) {
    found.factors[side] = {term.operands[side], axis_along(nest, loops->free[side], store)};
    found.factors[side].reach = found.size(side);
  }
  auto& [rows, columns] = found.factors;
  if (stride_of(store, rows.free.loops.back()) < stride_of(store, columns.free.loops.back())) {
    std::swap(rows, columns);
  }
  found.batch = axis_along(nest, std::move(loops->batch), store);
  found.k =
      axis_along(nest, std::move(loops->k), largest_of(accesses_of(nest, found.sum, true), arrays));
  return found;
}

bool runs_along_k(const Contraction& contraction, int side, const std::vector<Buffer>& arrays) {
  const Factor& factor = contraction.factors[side];
  const Access load = largest_of(accesses_of(contraction.nest, factor.value, true), arrays);
  const auto density = [&](const Axis& axis) {
    return static_cast<double>(std::min<Index>(axis.extents.back(), 32)) /
           static_cast<double>(stride_of(load, axis.loops.back()));
  };
  return density(contraction.k) > density(factor.free);
}

Index chunk_length(const Contraction& contraction, int side, bool along_k, Index most) {
  const Factor& factor = contraction.factors[side];
  const Index extent = along_k ? contraction.k.size() : factor.reach;
  const IndexExpr batch = IndexExpr::loop(0, contraction.batch.size());
  const IndexExpr across = IndexExpr::loop(1, along_k ? factor.reach : contraction.k.size());
  const std::vector<Access> loads = accesses_of(contraction.nest, factor.value, true);
  for (Index length = std::gcd(extent, most); length > 1; length /= 2) {
    std::vector<std::vector<Access>> runs(loads.size());
    Body body;
    for (Index at = 0; at < length; ++at) {
      const IndexExpr along = IndexExpr::loop(2, extent / length) * length + at;
      Cloner move(contraction.nest.body.values(), body,
                  along_k ? contraction.point(side, batch, across, along)
                          : contraction.point(side, batch, along, across));
      for (std::size_t load = 0; load < loads.size(); ++load)
        runs[load].push_back(move(loads[load]));
    }
    if (std::ranges::all_of(runs, is_aligned_run)) return length;
  }
  return 1;
}

bool is_plain_copy(const Contraction& contraction, int side, bool along_k, Index length, DType type,
                   const std::vector<Buffer>& arrays) {
  const Factor& factor = contraction.factors[side];
  const Value& load = contraction.nest.body[factor.value];
  if (load.op != Op::load || arrays[load.access.buffer].dtype != type) return false;
  const Axis& axis = along_k ? contraction.k : factor.free;
  if (length == 1)
    return std::ranges::any_of(axis.loops,
                               [&](int at) { return load.access.index[0].uses_loop(at); });
  // A run is either consecutive elements, or one element repeated.
  Body body;
  const auto element = [&](Index at) {
    return Cloner(contraction.nest.body.values(), body,
                  contraction.point(side, 0, along_k ? 0 : at, along_k ? at : 0))(load.access);
  };
  return element(0).index != element(1).index;
}

std::optional<DType> narrow_type(const std::vector<Value>& values, std::array<int, 2> factors,
                                 const std::vector<Buffer>& arrays) {
  for (const DType narrow : {f16, bf16}) {
    std::vector<bool> fits;
    for (const Value& value : values) {
      const auto [a, b, c] = value.operands;
      fits.push_back(
          value.op == (narrow == f16 ? Op::round_f16 : Op::round_bf16) ||
          (value.op == Op::load && arrays[value.access.buffer].dtype == narrow) ||
          (value.op == Op::literal && value.type == f32 && is_exact_in(narrow, value.literal)) ||
          (value.op == Op::select && fits[b] && fits[c]) ||
          ((value.op == Op::minimum || value.op == Op::maximum) && fits[a] && fits[b]));
    }
    if (fits[factors[0]] && fits[factors[1]]) return narrow;
  }
  return std::nullopt;
}

Index epilogue_length(const Contraction& contraction) {
  const Nest& nest = contraction.nest;
  return std::ssize(nest.live_values()) -
         std::ssize(needed_values(nest.body.values(), {contraction.sum}));
}

bool is_packable(const Contraction& contraction, int side, const std::vector<Buffer>& arrays) {
  const int value = contraction.factors[side].value;
  const Index read =
      elements_of(largest_of(accesses_of(contraction.nest, value, true), arrays), arrays);
  return contraction.batch.size() * contraction.size(side) * contraction.k.size() <= read;
}

Nest pack(Contraction& contraction, int side, DType dtype, Context& context) {
  Nest& nest = contraction.nest;
  Factor& factor = contraction.factors[side];
  const Index k = contraction.k.size();
  const bool along_k = size_of(dtype) == 1;
  const Index pitch = along_k ? ceil_div(k, widest_access) * widest_access
                              : ceil_div(factor.reach, packed_alignment) * packed_alignment;
  if (!along_k) factor.reach = pitch;
  const Index lines = along_k ? factor.reach : k;
  const int array = context.add_scratch(dtype, contraction.batch.size() * lines * pitch);
  const Indices point = loop_indices(nest.extents);
  IndexExpr line = position_on(contraction.k, point), within = position_on(factor.free, point);
  if (along_k) std::swap(line, within);
  const Access element{
      array, {(position_on(contraction.batch, point) * lines + line) * pitch + within}, {}};

  Nest packing{nest.extents,
               std::vector<bool>(nest.extents.size()),
               false,
               nest.body,
               {{element, factor.value}},
               false};
  for (const int loop : contraction.factors[1 - side].free.loops) packing.extents[loop] = 1;
  factor.value = nest.body.load(element, nest.body[factor.value].type);
  return reindexed(packing, packing.extents, packing.is_reduced, loop_indices(packing.extents));
}

bool follow_channels(Contraction& contraction, const std::vector<Buffer>& arrays) {
  const Nest& nest = contraction.nest;
  for (const int side : {0, 1}) {
    if (is_packable(contraction, side, arrays)) continue;
    Factor& factor = contraction.factors[side];
    const Access load = largest_of(accesses_of(nest, factor.value, true), arrays);
    for (Axis* axis : {&contraction.k, &factor.free}) {
      std::vector<int> loops = axis->loops;
      const auto channels = std::ranges::find_if(loops, [&](int loop) {
        return load.index[0].coefficient(loop) == 1 && nest.extents[loop] % packed_alignment == 0;
      });
      if (channels == loops.end()) continue;
      std::rotate(channels, channels + 1, loops.end());
      if (loops == axis->loops) return false;
      *axis = axis_of(nest, std::move(loops));
      return true;
    }
  }
  return false;
}

Contraction with_taps_outside_k_tiles(Contraction contraction) {
  const Nest& nest = contraction.nest;
  std::vector<int> k = contraction.k.loops;
  const int channels = k.front();
  const Index inner = std::gcd(nest.extents[channels], most_inner_channels);
  if (k.size() == 1 || inner < fewest_inner_channels) return contraction;

  Nest split{nest.extents, nest.is_reduced, false, {}, {}};
  split.extents[channels] /= inner;
  Indices point = loop_indices(split.extents);
  point[channels] = point[channels] * inner + IndexExpr::loop(nest.loops(), inner);
  k.push_back(nest.loops());
  split.extents.push_back(inner);
  split.is_reduced.push_back(true);

  Cloner move(nest.body.values(), split.body, point);
  for (const Store& store : nest.stores) {
    split.stores.push_back({move(store.access), move(store.value), store.once});
  }
  contraction.sum = move(contraction.sum);
  for (Factor& factor : contraction.factors) factor.value = move(factor.value);
  contraction.k = axis_of(split, std::move(k));
  contraction.nest = std::move(split);
  return contraction;
}

std::vector<Store> stores_of(const Contraction& contraction, Body& body, int sum,
                             const Indices& point, const std::array<Guard, 2>& exists, int partials,
                             const IndexExpr& split) {
  const Nest& nest = contraction.nest;
  Guard both = exists[0];
  both.require(exists[1]);
  if (partials >= 0) return {{{partials, {partial_address(nest, split, point)}, both}, sum}};

  // A bias is guarded by its own side alone, and so is loaded once for all of the other.
  std::map<int, Guard> within;
  for (const int side : {0, 1}) {
    for (const int loop : contraction.factors[side].free.loops) within[loop] = exists[side];
  }
  Cloner move(nest.body.values(), body, point, {}, std::move(within));
  move.pin(contraction.sum, sum);
  std::vector<Store> stores;
  for (const Store& store : nest.stores) {
    if (!store.once) continue;
    stores.push_back({move(store.access), move(store.value)});
    stores.back().access.guard.require(both);
  }
  return stores;
}

}  // namespace tilewright::detail
