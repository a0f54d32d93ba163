#include "codegen/passes/quirks.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "codegen/passes/ptx_abs.hpp"
#include "codegen/passes/ptx_extremes.hpp"
#include "codegen/passes/ptx_selects.hpp"

namespace tilewright::detail {
namespace ir {
namespace {

// Stencils and products keep OpenCL's own calls: with these, some stencils run at half the speed.
void read_ids_in_32_bits(Kernel& kernel) {
  if (kernel.keeps_opencl_ids) return;
  const auto masked = [](Intrinsic id, Index extent) {
    return apply(Op::bit_and, {i32}, {call(id, {i32}), integer(ceil_power(extent) - 1)});
  };
  rewrite(kernel.body, [&](const Expr& expr) -> Expr {
    if (expr->is(Intrinsic::group_id)) return masked(Intrinsic::ptx_group_id, Index{1} << 31);
    return expr->is(Intrinsic::local_id) ? masked(Intrinsic::ptx_local_id, kernel.group_size)
                                         : nullptr;
  });
}

// A multiple of the divisor makes the dividend too large for 16 bits. The result is hidden, so that
// the optimiser takes none of its constants into an address.
void hide_divisions(Kernel& kernel) {
  rewrite(kernel.body, [](const Expr& expr) -> Expr {
    const auto* step = expr->as<Arithmetic>();
    if (!step || (step->op != Op::divide && step->op != Op::remainder)) return nullptr;
    const Index divisor = expr->operands[1]->as<Number>()->value.integer;
    if (expr->type.element != u32 || ceil_power(divisor) == divisor) return nullptr;
    const Index multiple = ceil_div(1 << 16, divisor);
    const Expr raised = arithmetic(Op::add, expr->operands[0], number(u32, {multiple * divisor}));
    const Expr result = arithmetic(step->op, raised, expr->operands[1]);
    const Expr lowered = arithmetic(Op::subtract, result, number(u32, {multiple}));
    return call(Intrinsic::ptx_move, {u32}, {step->op == Op::divide ? lowered : result});
  });
}

void mask_widened_vectors(Kernel& kernel) {
  if (std::ranges::none_of(kernel.variables, &Variable::is_lane)) return;
  rewrite(kernel.body, [](const Expr& expr) -> Expr {
    const Type type = expr->type;
    if (!expr->is(Op::cast) || type.lanes == 1 || type.element != i64 ||
        expr->operands[0]->type.element != u32) {
      return nullptr;
    }
    const Expr extended = cast(i64, apply(Op::bitcast, {i32, type.lanes}, expr->operands));
    return apply(Op::bit_and, type, {extended, broadcast(number(i64, {0xffffffff}), type.lanes)});
  });
}

// The zero becomes an argument, which costs nothing. The maximum of x and +0 is right either way.
void hide_compared_zeros(Kernel& kernel) {
  std::map<std::pair<DType, bool>, Expr> zeros;  // [type, whether it is negative]
  const auto hidden = [&](const Expr& operand) {
    const Expr& scalar =
        operand->as<Pack>() && operand->operands.size() == 1 ? operand->operands[0] : operand;
    const auto* given = scalar->as<Number>();
    if (!given || given->value.real != 0) return operand;
    Expr& zero = zeros[{scalar->type.element, std::signbit(given->value.real)}];
    if (!zero) {
      const int variable = kernel.add(Variable{"zero", scalar->type});
      kernel.arguments.insert(kernel.arguments.begin(), {variable, given->value});
      zero = kernel.use(variable);
    }
    return broadcast(zero, operand->type.lanes);
  };
  rewrite(kernel.body, [&](const Expr& expr) -> Expr {
    const bool orders = expr->is(Op::less) || expr->is(Op::less_equal) || expr->is(Op::minimum) ||
                        expr->is(Op::maximum);
    if (!orders || kind_of(expr->operands[0]->type.element) != Kind::real) return nullptr;
    const Expr &a = expr->operands[0], &b = expr->operands[1];
    const bool is_relu =
        expr->is(Op::maximum) && b->as<Number>() && !std::signbit(b->as<Number>()->value.real);
    return with_operands(expr, {hidden(a), is_relu ? b : hidden(b)});
  });
}

// Hides each result that the optimiser may take for the lesser or greater of two unknown integers.
void hide_integer_extremes(Kernel& kernel) {
  const auto is_integer = [](Type type) {
    return type.lanes == 1 && kind_of(type.element) == Kind::integer && size_of(type.element) >= 4;
  };
  std::set<int> orderings;  // variables that come from ordering two integers
  const auto orders = [&](const Expr& expr) {
    bool found = false;
    for_each_node(expr, [&](const ExprNode& node) {
      found |= (node.is(Op::less) || node.is(Op::less_equal)) && is_integer(node.operands[0]->type);
      found |= node.as<Use>() && orderings.contains(node.as<Use>()->variable);
    });
    return found;
  };
  for_each_stmt(kernel.body, [&](const Stmt& stmt) {
    const Let* let = stmt.as<Let>();
    if (let && std::ranges::any_of(stmt.operands, orders)) orderings.insert(let->variable);
  });
  rewrite(kernel.body, [&](const Expr& expr) -> Expr {
    const bool chooses = expr->is(Op::minimum) || expr->is(Op::maximum) ||
                         (expr->is(Op::select) && orders(expr->operands[0]));
    if (!chooses || !is_integer(expr->type) ||
        std::ranges::any_of(std::span(expr->operands).last(2), &ExprNode::as<Number>)) {
      return nullptr;
    }
    return call(Intrinsic::ptx_move, expr->type, {expr});
  });
}

void hide_arguments_of_functions(Kernel& kernel) {
  rewrite(kernel.body, [](const Expr& expr) -> Expr {
    const auto* applied = expr->as<Apply>();
    if (!applied || !is_math_function(applied->op) || applied->op == Op::sqrt) return nullptr;
    std::vector<Expr> hidden;
    for (const Expr& operand : expr->operands)
      hidden.push_back(call(Intrinsic::opaque, operand->type, {operand}));
    return with_operands(expr, std::move(hidden));
  });
}

void take_fmod_lane_by_lane(Kernel& kernel) {
  rewrite(kernel.body, [](const Expr& expr) -> Expr {
    if (!expr->is(Op::fmod) || expr->type.lanes == 1) return nullptr;
    std::vector<Expr> lanes;
    for (Index lane = 0; lane < expr->type.lanes; ++lane) {
      lanes.push_back(apply(Op::fmod, {expr->type.element},
                            {extract(expr->operands[0], lane), extract(expr->operands[1], lane)}));
    }
    return pack(std::move(lanes));
  });
}

// No work-item leaves here, but the driver cannot tell.
void begin_with_a_return(Kernel& kernel) {
  if (kernel.group_size > 1 || kernel.has_barriers()) return;
  const Expr is_not_first = arithmetic(Op::less, integer(0), call(Intrinsic::local_id, {i32}));
  kernel.body.insert(kernel.body.begin(), {Return{}, {}, is_not_first});
}

void end_with_a_barrier(Kernel& kernel) {
  if (std::ranges::any_of(kernel.body, &Stmt::as<Return>) && kernel.has_barriers())
    kernel.body.push_back({Barrier{}});
}

}  // namespace
}  // namespace ir

namespace {

constexpr Quirk all_quirks[] = {
    {QuirkId::fused_extremes, Driver::nvidia, "580, and ptxas 13.0 for sm_90 and sm_100",
     "Two integer minima or maxima are fused into one instruction that loses a negation",
     unchain_extremes, "nvidia_compiler/extremes_of_negated_integers", 90},
    {QuirkId::positive_abs, Driver::nvidia, "580, and ptxas 13.0",
     "The abs of an integer is taken never to be negative, so its minimum with 0 is always 0",
     hide_signs_of_abs, "driver_quirks/wrapped_integers_keep_their_sign"},
    {QuirkId::positive_zeros, Driver::nvidia, "580, and ptxas 13.0",
     "A select of -0 or else 1 or -1, in f32, gives +0", select_zeros_as_bits,
     "driver_quirks/a_negated_mask_has_negative_zeros"},
    {QuirkId::inverted_extremes, Driver::nvidia, "580, and NVVM 13.0",
     "The optimiser never returns from an integer extreme of another and a complement, such as "
     "max(~a, max(b + 2, -c))",
     ir::hide_integer_extremes, "driver_quirks/extremes_of_complements"},
    {QuirkId::merged_addresses, Driver::nvidia, "580",
     "An int index that comes from a size_t is worked out in the upper half of 64 bits, and two "
     "that differ by a constant may then be taken for one",
     ir::read_ids_in_32_bits, "nvidia_compiler/many_stores_at_fixed_distances"},
    {QuirkId::wrapped_addresses, Driver::nvidia, "580, and NVVM 13.0",
     "A loop's addresses that come from a division wrap: in 8 or 16 bits if the dividend is small, "
     "and in 32 if its constant times a stride passes 2^31",
     ir::hide_divisions, "nvidia_compiler/addresses_from_remainders"},
    {QuirkId::signed_widening, Driver::nvidia, "580",
     "Converting a vector of uint to long extends its sign", ir::mask_widened_vectors,
     "arithmetic/negated_extremes_unsigned_widening_and_fmod_in_both_forms"},
    {QuirkId::zeros_in_extremes, Driver::nvidia, "580, and ptxas 13.0",
     "A choice between a real and the zero that it is compared with becomes a minimum or a "
     "maximum, which gives the other zero for -0",
     ir::hide_compared_zeros, "driver_quirks/a_choice_keeps_the_sign_of_a_zero"},
    {QuirkId::vector_optimiser, Driver::nvidia, "580",
     "The optimiser misplaces a loop's last vector, and folds nearly constant ones",
     nullptr,  // the CPU form is built with -cl-opt-disable
     "nvidia_compiler/the_last_vector_of_a_loop"},
    {QuirkId::flat_group_limit, Driver::nvidia, "580",
     "Every kernel's group limit is reported as 256, though the compiler fits the required size",
     nullptr,  // the limit is not asked
     "nvidia_compiler/groups_of_more_than_256"},
    {QuirkId::unreported_local_memory, Driver::nvidia, "580",
     "Hopper runs kernels with 200 KiB of local memory, where 48 are reported",
     nullptr,  // kernels use it, and are made again within the 48 if their build fails
     "oversized_arrays/local_arrays_shrink_when_the_driver_refuses_them", 90, 90},
    {QuirkId::costly_buffer_arguments, Driver::nvidia, "580",
     "Each buffer among a kernel's arguments adds a tenth to the time of its launch",
     nullptr,  // see array_pool.hpp
     "array_pool/serves_long_chains_of_short_kernels"},

    {QuirkId::vector_fmod, Driver::pocl, "3.1, with AVX-512",
     "The fmod of a double8 is wrong, or never returns", ir::take_fmod_lane_by_lane,
     "arithmetic/negated_extremes_unsigned_widening_and_fmod_in_both_forms"},
    {QuirkId::undefined_library, Driver::pocl, "3.1",
     "Its functions are undefined for a NaN or a huge number that the compiler can see",
     ir::hide_arguments_of_functions,
     "math_functions/of_extremes_that_a_driver_s_compiler_can_work_out"},
    {QuirkId::implicit_barriers, Driver::pocl, "7",
     "Loops that all work-items run alike get barriers, and then compile wrongly or not at all",
     ir::begin_with_a_return,
     "driver_quirks/a_lone_item_s_loops_come_after_a_branch_on_its_number"},
    {QuirkId::return_before_barrier, Driver::pocl, "3.1",
     "Given a return before a barrier, one work-item may decide the last branch for all",
     ir::end_with_a_barrier, "driver_quirks/a_gated_kernel_with_barriers_ends_with_one"},
    {QuirkId::compiles_twice, Driver::pocl, "3.1",
     "Asked for a binary, it compiles every kernel for any group size, and again at its launch",
     nullptr,  // its own cache stands in for the disk cache
     "kernel_cache/pocl_is_left_to_its_own"},
    {QuirkId::compiles_in_turn, Driver::pocl, "3.1",
     "One lock covers its compiler, and each program has a fixed cost",
     nullptr,  // the kernels stay in one program
     "kernel_cache/a_long_source_is_built_and_kept_in_parts"},
    {QuirkId::late_allocation, Driver::pocl, "3.1",
     "A buffer is allocated at its first use, with an abort if that fails",
     nullptr,  // buffers are made with CL_MEM_ALLOC_HOST_PTR
     "exhausted_memory/a_variable_that_the_address_space_cannot_hold"},
};

bool applies(const Quirk& quirk, const DeviceTraits& device) {
  return quirk.driver == device.driver &&
         quirk.least_compute_capability <= device.compute_capability &&
         device.compute_capability <= quirk.most_compute_capability;
}

}  // namespace

std::span<const Quirk> quirks() { return all_quirks; }

DeviceTraits with_unreported_memory(DeviceTraits device) {
  constexpr Index hopper_local_bytes = 200 << 10;
  if (has_quirk(device, QuirkId::unreported_local_memory))
    device.unreported_local_bytes = std::max<Index>(hopper_local_bytes - device.local_bytes, 0);
  return device;
}

bool has_quirk(const DeviceTraits& device, QuirkId id) {
  return applies(*std::ranges::find(all_quirks, id, &Quirk::id), device);
}

void avoid_quirks(ir::Kernel& kernel, const DeviceTraits& device) {
  for (const Quirk& quirk : all_quirks) {
    const KernelRemedy* pass = std::get_if<KernelRemedy>(&quirk.remedy);
    if (pass && applies(quirk, device)) (*pass)(kernel);
  }
}

std::vector<Quirk> ptx_quirks(const DeviceTraits& device) {
  std::vector<Quirk> found;
  std::ranges::copy_if(all_quirks, std::back_inserter(found), [&](const Quirk& quirk) {
    return std::holds_alternative<PtxRemedy>(quirk.remedy) && applies(quirk, device);
  });
  return found;
}

}  // namespace tilewright::detail
