#include "codegen/emit/combine.hpp"

#include <algorithm>

#include "graph/base/error.hpp"

namespace tilewright::detail {
namespace {

constexpr Index longest_chain = 64;

int combine(Body& body, Op combiner, int a, int b) { return body.op(combiner, body[a].type, a, b); }

// One round through local memory: members that differ in one digit, of base `radix`, combine.
void combine_digit(KernelBuilder& builder, std::span<Partial> partials, const Team& team,
                   Index unit, Index radix, Index room) {
  if (std::ssize(partials) > room) {
    combine_digit(builder, partials.first(room), team, unit, radix, room);
    combine_digit(builder, partials.subspan(room), team, unit, radix, room);
    return;
  }
  std::vector<int> slots;
  for (const Partial& partial : partials) {
    const DType type = builder.body[partial.value].type;
    slots.push_back(builder.array({fmt::format("{}_slots{}", name_of(type), slots.size()),
                                   ir::Space::local,
                                   {type},
                                   team.group_size}));
    builder.store(slots.back(), team.thread, builder.expr(partial.value));
  }
  builder.barrier();
  const IndexExpr first = team.thread - team.member / unit % radix * (unit * team.stride);
  for (std::size_t at = 0; at < partials.size(); ++at) {
    std::vector<int> values;
    for (Index k = 0; k < radix; ++k)
      values.push_back(
          builder.constant(builder.element(slots[at], first + k * unit * team.stride)));
    partials[at].value = combine_all(builder.body, partials[at].combiner, std::move(values));
  }
  builder.barrier();
}

// The rounds through local memory, from the digit of that `unit` up.
void combine_digits(KernelBuilder& builder, std::span<Partial> partials, const Team& team,
                    Index unit, Index room) {
  while (unit < team.members) {
    const Index left = team.members / unit;
    const Index radix = left <= 16 ? left : 8;
    combine_digit(builder, partials, team, unit, radix, room);
    unit *= radix;
  }
}

// For many values of one kind. At each step within a warp, two members deal their values between
// them, so few are left to pass through local memory. The results return the same way.
void combine_dealt(KernelBuilder& builder, std::span<Partial> partials, const Team& team,
                   Index unit, Index room) {
  const Index distance = unit * team.stride;
  if (distance >= ptx_warp) return combine_digits(builder, partials, team, unit, room);
  Body& body = builder.body;
  Guard is_odd;
  is_odd.require(team.member / unit % 2 - 1);
  const auto other_of = [&](std::size_t at) { return std::min(at + 1, partials.size() - 1); };
  Partials kept;
  for (std::size_t at = 0; at < partials.size(); at += 2) {
    const auto [combiner, even] = partials[at];
    const int odd = partials[other_of(at)].value;
    const int given = shuffled(builder, body.select(is_odd, even, odd), distance);
    kept.push_back({combiner, combine(body, combiner, body.select(is_odd, odd, even), given)});
  }
  combine_dealt(builder, kept, team, unit * 2, room);
  for (std::size_t at = 0; at < partials.size(); at += 2) {
    const int own = kept[at / 2].value;
    const int given = other_of(at) == at ? own : shuffled(builder, own, distance);
    partials[other_of(at)].value = body.select(is_odd, own, given);
    partials[at].value = body.select(is_odd, given, own);
  }
}

// Each iteration of a loop takes `stride` steps, through the loops within it.
Partials combine_range(KernelBuilder& builder, const ir::Expr& begin, const ir::Expr& end,
                       Index stride, Index steps, const Partials& identities, bool varies,
                       const std::function<Partials(const IndexExpr&)>& step) {
  Partials sums = identities;
  for (Partial& sum : sums) sum.value = builder.accumulator(sum.value, varies);
  const IndexExpr first = builder.open_loop("k", begin, end, {.step = stride, .extent = steps});
  ir::Expr inner_end = ir::index(first + stride);
  if (steps % stride != 0) inner_end = ir::arithmetic(Op::minimum, inner_end, ir::integer(steps));
  const Partials parts =
      stride == 1 ? step(first)
                  : combine_range(builder, ir::index(first), inner_end, stride / longest_chain,
                                  steps, identities, varies, step);
  for (std::size_t at = 0; at < sums.size(); ++at) {
    builder.update(sums[at].value,
                   combine(builder.body, sums[at].combiner, sums[at].value, parts[at].value));
  }
  builder.close();
  return sums;
}

}  // namespace

int shuffled(KernelBuilder& builder, int value, Index distance) {
  const ir::Expr own = builder.expr(value);
  return builder.constant(
      ir::call(ir::Intrinsic::shuffle_xor, own->type, {own, ir::integer(distance)}));
}

int combine_all(Body& body, Op combiner, std::vector<int> values) {
  for (std::size_t gap = 1; gap < values.size(); gap *= 2) {
    for (std::size_t at = 0; at + gap < values.size(); at += 2 * gap) {
      values[at] = combine(body, combiner, values[at], values[at + gap]);
    }
  }
  return values[0];
}

int combine_lanes(KernelBuilder& builder, Partial partial) {
  ir::Expr vector = builder.vector(partial.value);
  for (Index half = vector->type.lanes / 2; half > 0; half /= 2) {
    vector = builder.let(
        "v", ir::apply(partial.combiner, {vector->type.element, half},
                       {ir::extract(vector, 0, half), ir::extract(vector, half, half)}));
  }
  return builder.named(vector);
}

void combine_team(KernelBuilder& builder, std::span<Partial> partials, const Team& team,
                  const DeviceTraits& device) {
  constexpr Index bytes_of_all_types = 32;
  const Index room =
      std::clamp<Index>(device.local_bytes / (team.group_size * bytes_of_all_types), 1, 4);
  const auto is_like_the_first = [&](const Partial& partial) {
    return partial.combiner == partials[0].combiner &&
           builder.body[partial.value].type == builder.body[partials[0].value].type;
  };
  Index unit = 1;
  if (device.has_ptx() && team.group_size % ptx_warp == 0) {
    if (std::ssize(partials) > room && team.members * team.stride > ptx_warp &&
        std::ranges::all_of(partials, is_like_the_first))
      return combine_dealt(builder, partials, team, unit, room);
    for (; unit < team.members && unit * team.stride < ptx_warp; unit *= 2) {
      for (auto& [combiner, value] : partials) {
        value =
            combine(builder.body, combiner, value, shuffled(builder, value, unit * team.stride));
      }
    }
  }
  combine_digits(builder, partials, team, unit, room);
}

Partials combine_steps(KernelBuilder& builder, Index steps, const Partials& identities, bool varies,
                       const std::function<Partials(const IndexExpr&)>& step) {
  if (steps == 1) return step(0);
  const bool rounds = std::ranges::any_of(identities, [&](const Partial& sum) {
    return sum.combiner == Op::add && kind_of(builder.body[sum.value].type) == Kind::real;
  });
  Index stride = 1;
  while (rounds && stride * longest_chain < steps) stride *= longest_chain;
  return combine_range(builder, ir::integer(0), ir::integer(steps), stride, steps, identities,
                       varies, step);
}

}  // namespace tilewright::detail
