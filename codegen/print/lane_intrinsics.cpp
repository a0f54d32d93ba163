// Strided loads and stores of some of a vector's lanes. Their functions are inlined, and the
// driver's compiler keeps the one case that applies.
#include "codegen/print/intrinsics.hpp"
#include "graph/base/error.hpp"

namespace tilewright::detail::ir {
namespace {

// In the templates below, {0} is the element's type and {1} the number of lanes.

// With AVX-512, part of a register takes one instruction, where a call would spill all the other
// registers. The `statement` has the `words` in memory and their `mask`.
std::string part_with_avx512(Type vector, const std::string& statement) {
  const Index words = size_of(vector.element) / 4;
  if (words * vector.lanes != 16) return "";
  return fmt::format(R"(#ifdef __AVX512F__
  if (stride == 1 && (begin > 0 || end < {1}) && begin < {1} && end > 0) {{
    const ushort mask = 0xffff << (begin > 0 ? begin * {0} : 0) & 0xffff >> (end < {1} ? 16 - end * {0} : 0);
    float* const words = (float*)(size_t)(p + at);
    {2}
  }}
#endif
)",
                     words, vector.lanes, statement);
}

// A vector that lies among the first `size` elements is loaded whole, whichever lanes are wanted.
// AVX2's masked loads would need no size, but take several times as long on AMD's cores.
// Elements that lie apart are volatile, for the reason that Load::stays_scalar gives.
std::string lane_loader(Type vector, Prelude& prelude) {
  return prelude.need("load_" + type_name(vector), [&] {
    std::string forward, backward, numbers;
    for (Index lane = 0; lane < vector.lanes; ++lane) {
      forward += fmt::format("{}apart[at + {} * stride]", lane == 0 ? "" : ", ", lane);
      numbers += fmt::format("{}{}", lane == 0 ? "" : ", ", lane);
      backward += fmt::format("{:x}", vector.lanes - 1 - lane);
    }
    const Index bytes = size_of(vector.element);
    const char* const mask = bytes == 1   ? "char"
                             : bytes == 2 ? "short"
                             : bytes == 4 ? "int"
                                          : "long";
    return fmt::format(
        R"(__attribute__((noinline))
{0}{1} gather_{0}{1}(global const {0}* p, long at, long stride, long begin, long end, long size) {{
  const {5}{1} lane = ({5}{1})({6});
  const {5} from = begin > 0 ? begin : 0, to = end < {1} ? end : {1};
  const {5}{1} wanted = lane >= from && lane < to;
  if (stride == 0 && begin < end) return wanted ? ({0}{1})(p[at]) : ({0}{1})(0);
  if (stride == 1 && at >= 0 && at + {1} <= size)
    return wanted ? ((global const {2}*)(p + at))->lanes : ({0}{1})(0);
  {0}{1} x = 0;
#pragma nounroll
  for (long k = max(begin, 0L); k < min(end, {1}L); ++k) (({0}*)&x)[k] = p[at + k * stride];
  return x;
}}
__attribute__((always_inline))
{0}{1} load_{0}{1}(global const {0}* p, long at, long stride, long begin, long end, long size) {{
  if (begin >= {1} || end <= 0) return ({0}{1})(0);
{7}  if (begin > 0 || end < {1}) return gather_{0}{1}(p, at, stride, begin, end, size);
  global const {2}* first = (global const {2}*)(p + at);
  if (stride == 1) return first->lanes;
  if (stride == -1) return ((global const {2}*)(p + (at + 1 - {1})))->lanes.s{4};
  if (stride == 2) {{
    return ({0}{1})(first->lanes.even, ((global const {2}*)(p + (at + {1} - 1)))->lanes.odd);
  }}
  if (stride == 0) return ({0}{1})(p[at]);
  global const volatile {0}* const apart = p;
  return ({0}{1})({3});
}}
)",
        type_name({vector.element}), vector.lanes, unaligned_type(vector, prelude), forward,
        backward, mask, numbers,
        part_with_avx512(
            vector,
            fmt::format("return as_{}(__builtin_ia32_loadups512_mask(words, (float16)(0), mask));",
                        type_name(vector))));
  });
}

std::string lane_storer(Type vector, Prelude& prelude) {
  return prelude.need("store_" + type_name(vector), [&] {
    std::string each;
    for (Index lane = 0; lane < vector.lanes; ++lane)
      each += fmt::format(" p[at + {0} * stride] = x.s{0:x};", lane);
    return fmt::format(
        R"(__attribute__((noinline))
void scatter_{0}{1}(global {0}* p, long at, long stride, long begin, long end, {0}{1} x) {{
#pragma nounroll
  for (long k = max(begin, 0L); k < min(end, {1}L); ++k) p[at + k * stride] = (({0}*)&x)[k];
}}
__attribute__((always_inline))
void store_{0}{1}(global {0}* p, long at, long stride, long begin, long end, {0}{1} x) {{
{4}  if (stride == 1 && begin <= 0 && end >= {1}) {{
    ((global {2}*)(p + at))->lanes = x;
  }} else if (begin <= 0 && end >= {1}) {{
   {3}
  }} else if (begin < {1} && end > 0) {{
    scatter_{0}{1}(p, at, stride, begin, end, x);
  }}
}}
)",
        type_name({vector.element}), vector.lanes, unaligned_type(vector, prelude), each,
        part_with_avx512(
            vector, "__builtin_ia32_storeups512_mask(words, as_float16(x), mask);\n    return;"));
  });
}

std::string uncached_storer(Type vector, Prelude& prelude) {
  return prelude.need("stream_" + type_name(vector), [&] {
    return fmt::format(
        R"(static __attribute__((always_inline))
void stream_{0}{1}(global {0}* p, long at, long stride, long begin, long end, {0}{1} x) {{
#ifdef __clang__
  if (stride == 1 && begin <= 0 && end >= {1} && (size_t)(p + at) % sizeof x == 0) {{
    __builtin_nontemporal_store(x, (global {0}{1}*)(p + at));
    return;
  }}
#endif
  {2}(p, at, stride, begin, end, x);
}}
)",
        type_name({vector.element}), vector.lanes, lane_storer(vector, prelude));
  });
}

std::string pair_storer(Type vector, Prelude& prelude) {
  return prelude.need("pairs_" + type_name(vector), [&] {
    std::array<std::string, 2> halves;
    for (Index lane = 0; lane < vector.lanes; ++lane) {
      std::string& half = halves[2 * lane / vector.lanes];
      half += fmt::format("{0}x.s{1:x}, y.s{1:x}", half.empty() ? "" : ", ", lane);
    }
    return fmt::format(
        R"(static __attribute__((always_inline))
void pairs_{0}{1}(global {0}* p, long at, long stride, long begin, long end, {0}{1} x, {0}{1} y) {{
  if (stride == 2 && begin <= 0 && end >= {1}) {{
    {2}(p, at, 1, 0, {1}, ({0}{1})({3}));
    {2}(p, at + {1}, 1, 0, {1}, ({0}{1})({4}));
  }} else {{
    {2}(p, at, stride, begin, end, x);
    {2}(p, at + 1, stride, begin, end, y);
  }}
}}
)",
        type_name({vector.element}), vector.lanes, lane_storer(vector, prelude), halves[0],
        halves[1]);
  });
}

}  // namespace

std::optional<std::string> lane_call_text(const ExprNode& call,
                                          const std::vector<Operand>& operands, Prelude& prelude) {
  std::string text;
  if (call.is(Intrinsic::load_lanes)) {
    text = lane_loader(call.type, prelude);
  } else if (call.is(Intrinsic::store_lanes)) {
    text = lane_storer(call.operands.back()->type, prelude);
  } else if (call.is(Intrinsic::store_lanes_past_caches)) {
    text = uncached_storer(call.operands.back()->type, prelude);
  } else if (call.is(Intrinsic::store_lane_pairs)) {
    text = pair_storer(call.operands.back()->type, prelude);
  } else {
    return std::nullopt;
  }
  text += fmt::format("({}, {}", operands[0].array, operands[0].element);
  for (const Operand& operand : std::span(operands).subspan(1)) text += ", " + operand.text;
  return text + ")";
}

}  // namespace tilewright::detail::ir
