#include "codegen/print/intrinsics.hpp"

#include "graph/base/error.hpp"

namespace tilewright::detail::ir {
namespace {

// A call of a function of `x`.
std::string unary_call(Prelude& prelude, const std::string& stem, Type result, Type parameter,
                       const std::string& body, const std::string& argument) {
  const std::string name = stem + lane_suffix(result.lanes);
  prelude.need(name, [&] {
    return fmt::format("{} {}({} x) {{\n  {}\n}}\n", type_name(result), name, type_name(parameter),
                       body);
  });
  return fmt::format("{}({})", name, argument);
}

// OpenCL converts halves only through a pointer, and has no variables of that type.
std::string half_bits(Index lanes, Prelude& prelude) {
  return prelude.need("half_bits" + lane_suffix(lanes), [&] {
    return fmt::format("typedef ushort{0} __attribute__((may_alias)) half_bits{0};\n",
                       lane_suffix(lanes));
  });
}

std::string widened_text(Type stored, Type to, const std::string& raw, Prelude& prelude) {
  const std::string n = lane_suffix(to.lanes);
  if (stored.element == f16) {
    return unary_call(
        prelude, "half_to_float", to, stored,
        fmt::format("const {} bits = x;\n  return vload_half{}(0, (const half*)&bits);",
                    half_bits(to.lanes, prelude), n),
        raw);
  }
  if (stored.element == bf16)
    return fmt::format("as_float{}({} << 16)", n, conversion_text({u32, to.lanes}, raw));
  return (to.element == boolean && to.lanes > 1 ? "-" : "") + conversion_text(to, raw);
}

std::string narrowed_text(Type from, Type stored, const std::string& value, Prelude& prelude) {
  const std::string n = lane_suffix(from.lanes);
  if (size_of(stored.element) == 2) {
    const bool is_half = stored.element == f16;
    const std::string body =
        is_half ? fmt::format("{} bits;\n  vstore_half{}_rte(x, 0, (half*)&bits);\n  return bits;",
                              half_bits(from.lanes, prelude), n)
                : fmt::format(
                      "const uint{0} bits = as_uint{0}(x);\n  return convert_ushort{0}((x != x "
                      "? bits | 0x400000u : bits + 0x7fffu + (bits >> 16 & 1u)) >> 16);",
                      n);
    return unary_call(prelude, is_half ? "float_to_half" : "float_to_bfloat", stored, from, body,
                      value);
  }
  return conversion_text(stored, from.element == boolean && from.lanes > 1 ? "-" + value : value);
}

// OpenCL 1.2 adds no reals atomically.
constexpr const char* add_float = R"(void add_float(global float* p, float x) {
  for (uint held = 0, seen; ; held = seen) {
    seen = atomic_cmpxchg((global uint*)p, held, as_uint(as_float(held) + x));
    if (seen == held) return;
  }
}
)";

// OpenCL's own prefetch() takes a pointer, and may do nothing.
constexpr const char* fetch_ahead = R"(void fetch_ahead(size_t address) {
#if defined(__x86_64__) || defined(__aarch64__)
  __builtin_prefetch((const void*)address, 0, 2);
#endif
}
)";

// A flag and a value in one word need no fence between them.
constexpr const char* posts = R"(void post(volatile global long* p, uint x) {
  *p = upsample(1, x);
}
uint await_post(volatile global long* p) {
  long seen;
  do seen = *p; while (seen == 0);
  return seen;
}
)";

}  // namespace

std::string unaligned_type(Type vector, Prelude& prelude) {
  const std::string name = type_name(vector);
  return prelude.need("any_" + name, [&] {
    return fmt::format(
        "typedef struct __attribute__((packed, aligned({1}))) {{\n  {0} lanes;\n}} any_{0};\n",
        name, vector.element == boolean ? 4 : size_of(vector.element));
  });
}

std::string call_text(const ExprNode& call, const std::vector<Operand>& operands,
                      Prelude& prelude) {
  const auto text = [&](std::size_t at) -> const std::string& { return operands[at].text; };
  const Type type = call.type;
  switch (call.as<Call>()->intrinsic) {
    case Intrinsic::group_id:
      return "get_group_id(0)";
    case Intrinsic::local_id:
      return "get_local_id(0)";
    case Intrinsic::global_id:
      return "get_global_id(0)";
    case Intrinsic::widen:
      return widened_text(call.operands[0]->type, type, text(0), prelude);
    case Intrinsic::narrow:
      return narrowed_text(call.operands[0]->type, type, text(0), prelude);
    case Intrinsic::multiply_add:
      if (kind_of(type.element) == Kind::real)
        return fmt::format("fma({}, {}, {})", text(0), text(1), text(2));
      return fmt::format("as_{0}(as_u{0}({1}) * as_u{0}({2}) + as_u{0}({3}))", type_name(type),
                         text(0), text(1), text(2));
    case Intrinsic::larger:
      return fmt::format("fmax({}, {})", text(0), text(1));
    case Intrinsic::is_outside:
      return fmt::format("((ulong){} >= (ulong){})", text(0), text(1));
    case Intrinsic::opaque:
      return unary_call(prelude, "opaque_" + type_name({type.element}), type, type,
                        fmt::format("volatile {} kept = x;\n  return kept;", type_name(type)),
                        text(0));
    case Intrinsic::atomic_add:
      return fmt::format("{}({}, {})",
                         operands[0].pointee.element == f32
                             ? prelude.need("add_float", [] { return add_float; })
                             : "atomic_add",
                         text(0), text(1));
    case Intrinsic::atomic_or:
      return fmt::format("atomic_or({}, {})", text(0), text(1));
    case Intrinsic::count_bits:
      return fmt::format("(int)popcount({})", text(0));
    case Intrinsic::post:
    case Intrinsic::await_post:
      prelude.need("post", [] { return posts; });
      return operands.size() > 1 ? fmt::format("post({}, {})", text(0), text(1))
                                 : fmt::format("await_post({})", text(0));
    case Intrinsic::prefetch:
      return fmt::format("{}({})", prelude.need("fetch_ahead", [] { return fetch_ahead; }),
                         operands[0].integer);
    default:
      std::optional<std::string> special = lane_call_text(call, operands, prelude);
      if (!special) special = ptx_call_text(call, operands, prelude);
      if (!special) special = hopper_call_text(call, operands, prelude);
      if (!special) broken();
      return *special;
  }
}

}  // namespace tilewright::detail::ir
