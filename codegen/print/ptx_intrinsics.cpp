// The intrinsics that are inline PTX.
#include "codegen/print/intrinsics.hpp"
#include "graph/base/error.hpp"

namespace tilewright::detail::ir {
namespace {

std::string special_register(std::string_view name, Prelude& prelude) {
  return prelude.need(fmt::format("{}_x", name), [&] {
    return fmt::format(R"(int {0}_x(void) {{
  int x;
  asm("mov.u32 %0, %%{0}.x;" : "=r"(x));
  return x;
}}
)",
                       name);
  }) + "()";
}

std::string mover(Type type, Prelude& prelude) {
  return prelude.need("moved_" + type_name(type), [&] {
    const Index bits = 8 * size_of(type.element);
    return fmt::format(R"({0} moved_{0}({0} x) {{
  {0} y;
  asm("mov.b{1} %0, %1;" : "={2}"(y) : "{2}"(x));
  return y;
}}
)",
                       type_name(type), bits, bits == 64 ? 'l' : 'r');
  });
}

constexpr const char* reduce_float = R"(void reduce_float(global float* p, float x) {
  asm volatile("red.global.add.f32 [%0], %1;" : : "l"(p), "f"(x) : "memory");
}
)";

constexpr const char* fetch_to_l2 = R"(void fetch_to_l2(global const void* p) {
  asm volatile("prefetch.global.L2 [%0];" :: "l"(p));
}
)";

constexpr const char* arrives_last = R"(int arrives_last(global uint* count, int groups) {
  int earlier;
  asm volatile("atom.acq_rel.gpu.global.inc.u32 %0, [%1], %2;" : "=r"(earlier) : "l"(count), "r"(groups - 1) : "memory");
  return earlier == groups - 1;
}
)";

constexpr const char* shuffles = R"(uint shuffle_uint(uint x, int distance) {
  __asm__ volatile("shfl.sync.bfly.b32 %0, %0, %1, 31, -1;" : "+r"(x) : "r"(distance));
  return x;
}
ulong shuffle_ulong(ulong x, int distance) {
  return upsample(shuffle_uint(x >> 32, distance), shuffle_uint(x, distance));
}
)";

constexpr const char* uniform_in_warp = R"(int uniform_in_warp(int x) {
  __asm__ volatile("shfl.sync.idx.b32 %0, %0, 0, 31, -1;" : "+r"(x));
  return x;
}
)";

// Eight votes are quicker than match.any, which takes a turn for each distinct value.
constexpr const char* match_byte = R"(uint match_byte(int x) {
  uint peers = ~0u;
#pragma unroll
  for (int bit = 1; bit < 256; bit *= 2) {
    uint same;
    asm volatile("{ .reg .pred p; setp.ne.s32 p, %1, 0; vote.sync.ballot.b32 %0, p, -1; "
                 "@!p not.b32 %0, %0; }" : "=r"(same) : "r"(x & bit));
    peers &= same;
  }
  return peers;
}
)";

// What does not exist is filled with zeros, and none of its bytes is read.
std::string async_copier(Index bytes, bool is_guarded, bool by_size, Prelude& prelude) {
  const std::string name = fmt::format("copy_async{}{}", bytes, is_guarded ? "_or_zero" : "");
  return prelude.need(name, [&] {
    // Short runs of neighbouring work-items and of later tiles share cache lines, so they pass L1.
    std::string copy =
        fmt::format("cp.async.{}.shared.global [%0], [%1], {}", bytes == 16 ? "cg" : "ca", bytes);
    copy = !is_guarded ? copy + ";"
           : by_size   ? copy + ", %2;"
                       : "{ .reg .pred p; setp.eq.s32 p, %2, 0; " + copy + ", p; }";
    return fmt::format(R"(void {}(local void* to, {}) {{
  __asm__ volatile("{}"
               :: "r"((uint)(size_t)to), "l"(from){} : "memory");
}}
)",
                       name, is_guarded ? "size_t from, int exists" : "global const void* from",
                       copy,
                       is_guarded ? fmt::format(", \"r\"(exists * {})", by_size ? bytes : 1) : "");
  });
}

std::string matrix_loader(bool transposes, Prelude& prelude) {
  const std::string name = transposes ? "load_transposed_matrices" : "load_matrices";
  return prelude.need(name, [&] {
    return fmt::format(R"(uint4 {}(local const ushort* row) {{
  uint a, b, c, d;
  __asm__ volatile("ldmatrix.sync.aligned.m8n8.x4{}.shared.b16 {{%0, %1, %2, %3}}, [%4];"
               : "=r"(a), "=r"(b), "=r"(c), "=r"(d) : "r"((uint)(size_t)row) : "memory");
  return (uint4)(a, b, c, d);
}}
)",
                       name, transposes ? ".trans" : "");
  });
}

std::string matrix_multiplier(DType factor, Type sums, Prelude& prelude) {
  const PtxProduct product = ptx_product(factor);
  const bool is_f64 = factor == f64;
  return prelude.need(fmt::format("multiply_{}", product.factor), [&] {
    return fmt::format(
        R"({4}4 multiply_{0}({5}, {4}4 sums) {{
  {4} s0 = sums.s0, s1 = sums.s1, s2 = sums.s2, s3 = sums.s3;
  __asm__ volatile("mma.sync.aligned.m16n8k{2}.row.col.{1}.{0}.{0}.{1} {{%0, %1, %2, %3}}, "
               "{6}, {{%0, %1, %2, %3}};"
               : "+{3}"(s0), "+{3}"(s1), "+{3}"(s2), "+{3}"(s3)
               : {7});
  return ({4}4)(s0, s1, s2, s3);
}}
)",
        product.factor, product.sum, product.depth, product.constraint, type_name({sums.element}),
        is_f64 ? "double2 a, double b" : "uint4 a, uint2 b",
        is_f64 ? "{%4, %5}, {%6}" : "{%4, %5, %6, %7}, {%8, %9}",
        is_f64 ? R"("d"(a.s0), "d"(a.s1), "d"(b))"
               : R"("r"(a.s0), "r"(a.s1), "r"(a.s2), "r"(a.s3), "r"(b.s0), "r"(b.s1))");
  });
}

constexpr const char* narrow_to_bf16 = R"(ushort narrow_to_bf16(float x) {
  ushort result;
  asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(result) : "f"(x));
  return result;
}
)";

// It is volatile so as to stay before the fence of a wgmma that reads the pair.
std::string pair_narrower(DType type, Prelude& prelude) {
  return prelude.need(fmt::format("pair_of_{}", name_of(type)), [&] {
    return fmt::format(R"(uint pair_of_{0}(float low, float high) {{
  uint pair;
  asm volatile("cvt.rn.{0}x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair;
}}
)",
                       name_of(type));
  });
}

// With an explicit rounding it is never fused.
std::string half_operator(Op op, Prelude& prelude) {
  const char* instruction = op == Op::add ? "add" : op == Op::subtract ? "sub" : "mul";
  return prelude.need(fmt::format("{}_halves", instruction), [&] {
    return fmt::format(R"(ushort {0}_halves(ushort a, ushort b) {{
  ushort result;
  asm("{0}.rn.f16 %0, %1, %2;" : "=h"(result) : "h"(a), "h"(b));
  return result;
}}
)",
                       instruction);
  });
}

// A minimax fit, within 4.1e-7 of erf up to where that rounds to 1.
constexpr const char* coarse_erf = R"(float coarse_erf(float x) {
  asm("min.NaN.xorsign.abs.f32 %0, %0, %1;" : "+f"(x) : "f"(2.75f));
  const float s = x * x;
  const float p = fma(fma(fma(6.82032896e-06f, s, 0.000388355285f), s, 0.0394993126f), s, 0.138056219f);
  float q = fma(fma(fma(0.00762435002f, s, 0.0868527666f), s, 0.455693662f), s, 1.0f);
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(q));
  return x * fma(p, s, 1.12837958f) * q;
}
)";

// Each correction gains 19 bits, and a quotient of two f32 is a tie or 2^-49 away from one. No f32
// is subnormal as an f64. Zeros and infinities leave no remainder, or a NaN.
constexpr const char* divide_in_f64 = R"(float divide_in_f64(double a, double b) {
  double inverse;
  asm("rcp.approx.ftz.f64 %0, %1;" : "=d"(inverse) : "d"(b));
  const double rough = a * inverse, rest = fma(-b, rough, a), fine = fma(rest, inverse, rough);
  return (float)(fabs(rest) > 0 ? fma(fma(-b, fine, a), inverse, fine) : rough);
}
)";

constexpr const char* quick_reciprocal = R"(float quick_reciprocal(float x) {
  float inverse;
  asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(inverse) : "f"(x));
  return inverse;
}
)";

constexpr const char* lesser_magnitude = R"(float lesser_magnitude(float a, float b) {
  float lesser;
  asm("min.NaN.f32 %0, %1, %2;" : "=f"(lesser) : "f"(fabs(a)), "f"(fabs(b)));
  return lesser;
}
)";

constexpr const char* quick_exp2 = R"(float quick_exp2(float x) {
  float power;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(power) : "f"(x));
  return power;
}
)";

}  // namespace

std::string ptx_statement(const std::string& instruction) {
  return fmt::format(R"(__asm__ volatile("{};" ::: "memory"))", instruction);
}

PtxProduct ptx_product(DType factor) {
  if (factor == f64) return {"f64", "f64", 4, 'd'};
  if (size_of(factor) == 1) return {factor == i8 ? "s8" : "u8", "s32", 32, 'r'};
  return {factor == f16 ? "f16" : "bf16", "f32", 16, 'f'};
}

std::optional<std::string> ptx_call_text(const ExprNode& call, const std::vector<Operand>& operands,
                                         Prelude& prelude) {
  const auto text = [&](std::size_t at) -> const std::string& { return operands[at].text; };
  switch (const Intrinsic intrinsic = call.as<Call>()->intrinsic) {
    case Intrinsic::ptx_group_id:
      return special_register("ctaid", prelude);
    case Intrinsic::ptx_local_id:
      return special_register("tid", prelude);
    case Intrinsic::ptx_move:
      return fmt::format("{}({})", mover(call.type, prelude), text(0));
    case Intrinsic::ptx_atomic_add:
      return fmt::format("{}({}, {})", prelude.need("reduce_float", [] { return reduce_float; }),
                         text(0), text(1));
    case Intrinsic::ptx_prefetch:
      return fmt::format("{}({})", prelude.need("fetch_to_l2", [] { return fetch_to_l2; }),
                         text(0));
    case Intrinsic::arrives_last:
      return fmt::format("{}({}, {})", prelude.need("arrives_last", [] { return arrives_last; }),
                         text(0), text(1));
    case Intrinsic::shuffle_xor:
      prelude.need("shuffle_uint", [] { return shuffles; });
      return fmt::format("as_{0}(shuffle_{1}(as_{1}({2}), {3}))", type_name(call.type),
                         size_of(call.type.element) == 8 ? "ulong" : "uint", text(0), text(1));
    case Intrinsic::uniform_in_warp:
      return fmt::format("{}({})", prelude.need("uniform_in_warp", [] { return uniform_in_warp; }),
                         text(0));
    case Intrinsic::match_byte:
      return fmt::format("{}({})", prelude.need("match_byte", [] { return match_byte; }), text(0));
    case Intrinsic::sync_group:
      return ptx_statement("bar.sync 1");
    case Intrinsic::sync_warp:
      return ptx_statement("bar.warp.sync -1");
    case Intrinsic::copy_async:
    case Intrinsic::copy_async_by_size: {
      const bool is_guarded = operands.size() > 3, by_size = intrinsic != Intrinsic::copy_async;
      const Index bytes = call.operands[2]->as<Number>()->value.integer;
      return fmt::format("{}({}, {})", async_copier(bytes, is_guarded, by_size, prelude), text(0),
                         is_guarded ? operands[1].integer + ", " + text(3) : text(1));
    }
    case Intrinsic::commit_copies:
      return ptx_statement("cp.async.commit_group");
    case Intrinsic::await_copies:
      return ptx_statement(operands.empty() ? "cp.async.wait_all"
                                            : "cp.async.wait_group " + text(0));
    case Intrinsic::load_matrices:
    case Intrinsic::load_transposed_matrices:
      return fmt::format("{}({})", matrix_loader(intrinsic != Intrinsic::load_matrices, prelude),
                         text(0));
    case Intrinsic::multiply_matrices:
      return fmt::format("{}({}, {}, {})",
                         matrix_multiplier(call.operands[0]->type.element, call.type, prelude),
                         text(1), text(2), text(3));
    case Intrinsic::narrow_to_bf16:
      return fmt::format("{}({})", prelude.need("narrow_to_bf16", [] { return narrow_to_bf16; }),
                         text(0));
    case Intrinsic::narrow_pair:
      return fmt::format("{}({}, {})", pair_narrower(call.operands[0]->type.element, prelude),
                         text(1), text(2));
    case Intrinsic::half_arithmetic: {
      const auto op = static_cast<Op>(call.operands[0]->as<Number>()->value.integer);
      return fmt::format("{}({}, {})", half_operator(op, prelude), text(1), text(2));
    }
    case Intrinsic::coarse_erf:
      return fmt::format("{}({})", prelude.need("coarse_erf", [] { return coarse_erf; }), text(0));
    case Intrinsic::divide_in_f64:
      return fmt::format("{}({}, {})", prelude.need("divide_in_f64", [] { return divide_in_f64; }),
                         text(0), text(1));
    case Intrinsic::quick_reciprocal:
      return fmt::format(
          "{}({})", prelude.need("quick_reciprocal", [] { return quick_reciprocal; }), text(0));
    case Intrinsic::lesser_magnitude:
      return fmt::format("{}({}, {})",
                         prelude.need("lesser_magnitude", [] { return lesser_magnitude; }), text(0),
                         text(1));
    case Intrinsic::quick_exp2:
      return fmt::format("{}({})", prelude.need("quick_exp2", [] { return quick_exp2; }), text(0));
    default:
      return std::nullopt;
  }
}

}  // namespace tilewright::detail::ir
