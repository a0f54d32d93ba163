// The intrinsics of NVIDIA's Hopper: barriers in local memory, bulk tensor copies and wgmma.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include "codegen/print/hopper_lines.hpp"
#include "codegen/print/intrinsics.hpp"

namespace tilewright::detail::ir {
namespace {

using Texts = std::vector<std::string>;

// The pattern for each number from `first` on, with commas between.
std::string numbered(std::string_view pattern, Index first, Index count) {
  Texts items;
  for (Index at = first; at < first + count; ++at)
    items.push_back(fmt::format(fmt::runtime(pattern), at));
  return fmt::format("{}", fmt::join(items, ", "));
}

// Calls a function around instructions whose operands are the call's. `kinds` has a letter for each
// of those: s for a local address, g for a global one, and r or l for 32 or 64 bits.
std::string call_of_ptx(const std::string& name, std::string_view kinds, const std::string& ptx,
                        const std::vector<Operand>& operands, Prelude& prelude) {
  Texts parameters, inputs, arguments;
  for (std::size_t at = 0; at < kinds.size(); ++at) {
    const char kind = kinds[at];
    parameters.push_back(fmt::format("{} p{}",
                                     kind == 's'   ? "local void*"
                                     : kind == 'g' ? "global const void*"
                                     : kind == 'l' ? "long"
                                                   : "int",
                                     at));
    inputs.push_back(fmt::format(R"("{}"({}p{}))", kind == 'g' || kind == 'l' ? 'l' : 'r',
                                 kind == 's' ? "(uint)(size_t)" : "", at));
    arguments.push_back(operands[at].text);
  }
  prelude.need(name, [&] {
    return fmt::format(
        "static void {}({}) {{\n  __asm__ volatile(\"{}\"\n    :: {} : \"memory\");\n}}\n", name,
        fmt::join(parameters, ", "), ptx, fmt::join(inputs, ", "));
  });
  return fmt::format("{}({})", name, fmt::join(arguments, ", "));
}

std::string hopper_statement(const std::string& instruction) {
  return fmt::format(R"(__asm__ volatile("{}" ::: "memory"))", hopper_line(instruction));
}

constexpr const char* await_phase = R"(static void await_phase(local void* at, int parity) {
  uint has_ended;
  do {
    __asm__ volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], %2; "
                     "selp.u32 %0, 1, 0, p; }"
                     : "=r"(has_ended) : "r"((uint)(size_t)at), "r"(parity) : "memory");
  } while (!has_ended);
}
)";

// The fields are the address, the leading offset, the 1,024 bytes from eight lines to the next
// eight, and the swizzle. The first three count 16 bytes.
constexpr const char* describe_matrix =
    R"(static long describe_matrix(local void* at, uint vectors, uint leading) {
  const uint start = (leading >> 4) << 16 | ((uint)(size_t)at & 0x3ffff) >> 4;
  return upsample(1u << 30 | 64, start + vectors);
}
)";

std::string tensor_map_draft(const std::vector<Operand>& operands, Prelude& prelude) {
  const Index rank = std::ssize(operands) / 2 - 1, bytes = size_of(operands[1].pointee.element);
  std::string ptx;
  const auto set = [&](std::string_view field, const std::string& value, int bits = 32) {
    ptx += hopper_line(fmt::format("tensormap.replace.tile.{}.shared::cta.b1024.b{} [%0], {}",
                                   field, bits, value)) +
           "\"\n    \"";
  };
  set("global_address", "%1", 64);
  set("rank", std::to_string(rank - 1));
  for (Index axis = 0; axis < rank; ++axis) {
    const std::string box = axis == 0 ? std::to_string(128 / bytes) : axis == 1 ? "%2" : "1";
    set("box_dim", fmt::format("{}, {}", axis, box));
    set("global_dim", fmt::format("{}, %{}", axis, 3 + axis));
    if (axis > 0) set("global_stride", fmt::format("{}, %{}", axis - 1, 2 + rank + axis), 64);
    set("element_stride", fmt::format("{}, 1", axis));
  }
  set("elemtype", bytes == 1 ? "0" : "6");  // a copy needs only the size: that of u8 or f16
  set("interleave_layout", "0");
  set("swizzle_mode", "3");
  set("fill_mode", "0");
  return call_of_ptx(fmt::format("draft_tensor_map{}_of_{}", rank, bytes),
                     "sgr" + std::string(rank, 'r') + std::string(rank - 1, 'l'), ptx, operands,
                     prelude);
}

// Its parameter is an array in registers, so it must be inlined.
std::string function_on_registers(const std::string& name, Type sum, const std::string& parameters,
                                  const std::string& statement, Prelude& prelude) {
  return prelude.need(name, [&] {
    return fmt::format(
        "static __attribute__((always_inline)) void {}({}* d{}) {{\n  __asm__ volatile({});\n}}\n",
        name, type_name(sum), parameters, statement);
  });
}

std::string register_operands(Type sum, Index count, bool are_read = true) {
  return numbered(
      fmt::format(R"("{}{}"(d[{{}}]))", are_read ? '+' : '=', sum.element == f32 ? 'f' : 'r'), 0,
      count);
}

std::string tile_product(const ExprNode& call, const std::vector<Operand>& operands,
                         Prelude& prelude) {
  const auto number = [&](std::size_t at) {
    return call.operands[at]->as<Number>()->value.integer;
  };
  const PtxProduct product = ptx_product(call.operands[0]->type.element);
  const Index columns = number(2), sums = columns / 2, adds = number(3);
  const bool in_registers = call.operands[6]->type.lanes > 1;
  const std::string rows =
      in_registers ? "{" + numbered("%{}", sums, 4) + "}" : numbered("%{}", sums, 1);
  const std::string forms = product.sum == "s32" ? ""
                            : in_registers       ? fmt::format(", 1, 1, {}", number(5))
                                           : fmt::format(", 1, 1, {}, {}", number(4), number(5));
  const std::string ptx = hopper_line(
      fmt::format("wgmma.mma_async.sync.aligned.m64n{0}k{1}.{2}.{3}.{3} {{{4}}}, {5}, %{6}, {7}{8}",
                  columns, product.depth, product.sum, product.factor, numbered("%{}", 0, sums),
                  rows, sums + (in_registers ? 4 : 1), adds, forms));
  const Type sum = operands[1].pointee;
  const std::string function = function_on_registers(
      fmt::format("{}_{}x{}_{}{}", adds != 0 ? "add_product" : "set_product", product.factor,
                  columns, in_registers ? 'r' : "nt"[number(4)], "nt"[number(5)]),
      sum, in_registers ? ", uint4 a, long b" : ", long a, long b",
      fmt::format("\"{}\"\n    : {}\n    : {}, \"l\"(b)", ptx,
                  register_operands(sum, sums, adds != 0),
                  in_registers ? numbered(R"("r"(a.s{}))", 0, 4) : R"("l"(a))"),
      prelude);
  return fmt::format("{}({}, {}, {})", function, operands[1].text, operands[6].text,
                     operands[7].text);
}

}  // namespace

std::optional<std::string> hopper_call_text(const ExprNode& call,
                                            const std::vector<Operand>& operands,
                                            Prelude& prelude) {
  const auto text = [&](std::size_t at) -> const std::string& { return operands[at].text; };
  const auto of_ptx = [&](const std::string& name, std::string_view kinds, const std::string& ptx) {
    return call_of_ptx(name, kinds, ptx, operands, prelude);
  };
  switch (call.as<Call>()->intrinsic) {
    case Intrinsic::init_barrier:
      return of_ptx("init_barrier", "sr", "mbarrier.init.shared::cta.b64 [%0], %1;");
    case Intrinsic::arrive:
      return of_ptx("arrive", "s", "mbarrier.arrive.shared::cta.b64 _, [%0];");
    case Intrinsic::arrive_expecting:
      return of_ptx("arrive_expecting", "sr",
                    "mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;");
    case Intrinsic::arrive_after_copies:
      return of_ptx("arrive_after_copies", "s",
                    "cp.async.mbarrier.arrive.noinc.shared::cta.b64 [%0];");
    case Intrinsic::await_phase:
      return fmt::format("{}({}, {})", prelude.need("await_phase", [] { return await_phase; }),
                         text(0), text(1));
    case Intrinsic::fence_async_proxy:
      return ptx_statement("fence.proxy.async.shared::cta");
    case Intrinsic::draft_tensor_map:
      return tensor_map_draft(operands, prelude);
    case Intrinsic::publish_tensor_map:
      // Some assemblers let a copy pass the acquiring fence, unless something waits between them.
      return of_ptx("publish_tensor_map", "gs",
                    "tensormap.cp_fenceproxy.global.shared::cta.tensormap::generic.release.gpu."
                    "sync.aligned [%0], [%1], 128; fence.proxy.tensormap::generic.acquire.gpu "
                    "[%0], 128; cp.async.bulk.commit_group; cp.async.bulk.wait_group.read 0;");
    case Intrinsic::copy_box: {
      const Index rank = std::ssize(operands) - 3;
      return of_ptx(fmt::format("copy_box{}", rank), "sgs" + std::string(rank, 'r'),
                    fmt::format("cp.async.bulk.tensor.{}d.shared::cluster.global.mbarrier::"
                                "complete_tx::bytes [%0], [%1, {{{}}}], [%2];",
                                rank, numbered("%{}", 3, rank)));
    }
    case Intrinsic::describe_matrix:
      return fmt::format("{}({}, {}, {})",
                         prelude.need("describe_matrix", [] { return describe_matrix; }), text(0),
                         text(1), text(2));
    case Intrinsic::begin_products:
      return hopper_statement("wgmma.fence.sync.aligned");
    case Intrinsic::multiply_tiles:
      return tile_product(call, operands, prelude);
    case Intrinsic::commit_products:
      return hopper_statement("wgmma.commit_group.sync.aligned");
    case Intrinsic::await_products:
      return hopper_statement("wgmma.wait_group.sync.aligned " + text(0));
    case Intrinsic::hold_registers: {
      const Type sum = operands[0].pointee;
      const Index count = call.operands[1]->as<Number>()->value.integer;
      return fmt::format(
          "{}({})",
          function_on_registers(fmt::format("hold_{}_{}s", count, type_name(sum)), sum, "",
                                "\"\" : " + register_operands(sum, count), prelude),
          text(0));
    }
    default:
      return std::nullopt;
  }
}

}  // namespace tilewright::detail::ir
