// The kernel's parameters, and the values that touch no memory.
#include "codegen/emit/kernel_builder.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

namespace tilewright::detail {

bool is_long_division(const Body& body, int at) {
  if (body[at].op != Op::divide || body[at].type != f32) return false;
  const Value& divisor = body[body[at].operands[1]];
  int exponent = 0;
  return divisor.op != Op::literal || std::abs(std::frexp(divisor.literal.real, &exponent)) != 0.5;
}

bool is_even_division_free(const DeviceTraits& device, Index divisions, double bytes) {
  constexpr double bytes_to_a_division = 12;
  return device.has_quick_f64() && static_cast<double>(divisions) * bytes_to_a_division <= bytes;
}

ir::Type stored_type(DType dtype, Index lanes) {
  return {dtype == boolean ? u8 : part_of(dtype), lanes};
}

ir::Expr widened(DType stored, const ir::Expr& raw) {
  if (size_of(stored) > 2) return raw;
  return ir::call(ir::Intrinsic::widen, {register_type(stored), raw->type.lanes}, {raw});
}

ir::Expr narrowed(DType stored, const ir::Expr& value) {
  if (size_of(stored) > 2) return value;
  return ir::call(ir::Intrinsic::narrow, stored_type(stored, value->type.lanes), {value});
}

KernelBuilder::KernelBuilder(const Context& context) : context_(context) {
  kernel.lifting = context.lifting;
}

IndexExpr KernelBuilder::use_lanes(Index lanes) {
  lanes_ = lanes;
  lane_ = kernel.add(ir::Variable{.name = "lane", .type = {i32, lanes}, .is_lane = true});
  return IndexExpr::loop(lane_, lanes);
}

void KernelBuilder::in_block(const std::function<void()>& build) {
  const int outside = depth();
  open();
  build();
  close(depth() - outside);
  lanes_ = 1;
  lane_ = -1;
}

int KernelBuilder::pointer(int array, bool writes) {
  const auto position = std::ranges::find(launch_.arrays, array) - launch_.arrays.begin();
  if (position == std::ssize(launch_.arrays)) {
    launch_.arrays.push_back(array);
    const Buffer& buffer = context_.arrays[array];
    kernel.pointers.push_back(
        kernel.add(ir::Array{fmt::format("a{}", position), ir::Space::global,
                             stored_type(buffer.dtype), buffer.stored_size() * parts_of(buffer)}));
  }
  if (writes) {
    launch_.written.insert(array);
    kernel.arrays[kernel.pointers[position]].is_written = true;
  }
  return kernel.pointers[position];
}

int KernelBuilder::table(int array, TableBytes contents) {
  launch_.tables[array] = std::move(contents);
  return pointer(array);
}

void KernelBuilder::divide_evenly_if_free(Index divisions, double bytes) {
  divides_evenly_ = is_even_division_free(device(), divisions, bytes);
}

void KernelBuilder::defer_faults() { has_fault_ = variable("has_fault", ir::zero({u32})); }

void KernelBuilder::raise_fault(const ir::Expr& condition) {
  if (has_fault_)
    return assign(has_fault_, ir::apply(Op::bit_or, {u32}, {has_fault_, ir::cast(u32, condition)}));
  perform(ir::Intrinsic::atomic_or, {ir::make(ir::Address{fault_}, {i64}), ir::integer(1)},
          condition);
}

Launch KernelBuilder::finish(Index groups, Index group_size) {
  close(depth());
  if (has_fault_ && fault_ >= 0) raise_fault(ir::cast(boolean, std::exchange(has_fault_, nullptr)));
  launch_.may_fault = fault_ >= 0;
  if (launch_.may_fault) kernel.pointers.push_back(fault_);
  kernel.group_size = group_size;
  launch_.kernel = std::move(kernel);
  launch_.groups = groups;
  return std::move(launch_);
}

bool KernelBuilder::uses_lane(const Access& access) const {
  return lanes_ > 1 && uses_loop(access, lane_);
}

bool KernelBuilder::varies(int value) {
  while (std::ssize(varies_) <= value) {
    const Value& next = body[static_cast<int>(varies_.size())];
    bool any = uses_lane(next.access) ||
               (next.op == Op::named && named_[next.literal.integer]->type.lanes > 1);
    for_each_input(next, [&](int input) { any = any || varies_[input]; });
    varies_.push_back(any);
  }
  return varies_[value];
}

int KernelBuilder::named(const ir::Expr& value) {
  named_.push_back(value);
  return body.add(
      {.op = Op::named, .type = value->type.element, .literal = {std::ssize(named_) - 1}});
}

int KernelBuilder::constant(const ir::Expr& value) { return named(let("v", value)); }

int KernelBuilder::accumulator(int initial, bool varies) {
  return named(variable("r", varies ? vector(initial) : expr(initial)));
}

void KernelBuilder::update(int accumulator, int value) { assign(expr(accumulator), expr(value)); }

bool KernelBuilder::is_emitted(int value) const {
  const auto found = emitted_.find(value);
  return found != emitted_.end() && is_open(found->second.block);
}

ir::Expr KernelBuilder::expr(int value) {
  if (!is_emitted(value)) emit({value});
  return emitted_.at(value).expr;
}

ir::Expr KernelBuilder::vector(int value) { return ir::broadcast(expr(value), lanes_); }

void KernelBuilder::bind(int value, const ir::Expr& to) { emitted_[value] = {to, block()}; }

void KernelBuilder::bind_stored(int value, DType dtype, const ir::Expr& element) {
  const bool keeps_half =
      dtype == f16 && device().has_half_arithmetic() && element->type.lanes == 1;
  const ir::Expr half = keeps_half ? let("v", element) : nullptr;
  emitted_[value] = {let("v", widened(dtype, keeps_half ? half : element)), block(), half};
}

IndexExpr KernelBuilder::variable_for(const Atom& leaf) {
  const Index extent = leaf.bounds.max + 1;
  if (leaf.kind == Atom::Kind::loop) return IndexExpr::loop(leaf.id, extent);
  if (!expr(leaf.id)->as<ir::Use>()) bind(leaf.id, let("v", expr(leaf.id)));
  return IndexExpr::data(expr(leaf.id)->as<ir::Use>()->variable, extent);
}

ir::Expr KernelBuilder::index(const IndexExpr& given) {
  bool has_data = false;
  given.for_each_leaf([&](const Atom& leaf) { has_data |= leaf.kind == Atom::Kind::data; });
  return ir::index(has_data ? given.rewrite(std::bind_front(&KernelBuilder::variable_for, this))
                            : given);
}

ir::Expr KernelBuilder::condition(const Guard& guard) {
  if (guard.always()) return nullptr;
  return ir::holds(has_data(Access{.guard = guard})
                       ? guard.rewrite(std::bind_front(&KernelBuilder::variable_for, this))
                       : guard);
}

ir::Expr KernelBuilder::checked(const Value& value, Index lanes) {
  fault_ = array({.name = "fault",
                  .space = ir::Space::global,
                  .type = {i32},
                  .is_written = true,
                  .may_alias = true});
  const ir::Expr position = expr(value.operands[0]), matters = condition(value.access.guard);
  if (lanes > 1) {
    const ir::Type flags{boolean, lanes};
    const ir::Expr all = ir::broadcast(position, lanes), zero = ir::zero(all->type);
    const ir::Expr extent = ir::broadcast(ir::number(i64, value.literal), lanes);
    const ir::Expr are_bad = let("v", ir::apply(Op::bit_or, flags,
                                                {ir::apply(Op::less, flags, {all, zero}),
                                                 ir::apply(Op::less_equal, flags, {extent, all})}));
    raise_fault(any_lane(
        matters ? ir::apply(Op::bit_and, flags, {are_bad, ir::make(matters->content, flags)})
                : are_bad));
    return ir::select(are_bad, zero, all);
  }
  // A table in a stencil is read for each point, so it matters that this takes two instructions.
  const Value& widening = body[value.operands[0]];
  if (has_fault_ && widening.op == Op::cast &&
      kind_of(body[widening.operands[0]].type) == Kind::integer &&
      size_of(body[widening.operands[0]].type) <= 4 && value.literal.integer > 0 &&
      value.literal.integer <= std::numeric_limits<int>::max()) {
    const ir::Expr given = ir::cast(u32, expr(widening.operands[0]));
    const ir::Expr last = ir::number(u32, {.integer = value.literal.integer - 1});
    const ir::Expr within = let("v", ir::apply(Op::minimum, {u32}, {given, last}));
    if (matters) open(matters);
    raise_fault(ir::apply(Op::bit_xor, {u32}, {given, within}));
    if (matters) close();
    return ir::cast(i64, within);
  }
  const ir::Expr is_bad =
      ir::call(ir::Intrinsic::is_outside, {boolean}, {position, ir::number(i64, value.literal)});
  raise_fault(matters ? ir::arithmetic(Op::bit_and, is_bad, matters) : is_bad);
  return ir::select(is_bad, ir::zero({i64}), position);
}

ir::Expr KernelBuilder::applied(const Value& value, Index lanes) {
  std::vector<ir::Expr> operands;
  operands.reserve(value.operands.size());
  for (const int operand : value.operands) {
    if (operand >= 0) operands.push_back(ir::broadcast(expr(operand), lanes));
  }
  if (value.op == Op::pow) {
    if (ir::Expr power = quick_power(operands[0], body[value.operands[1]])) return power;
  }
  if (value.op == Op::fmod && device().kind == DeviceKind::cpu)
    return quick_fmod(operands[0], operands[1]);
  return ir::apply(value.op, {value.type, lanes}, std::move(operands));
}

void KernelBuilder::emit_loop(int iterate) {
  const Value loop = body[iterate];
  const std::vector<Carried> all = carried_by(body.values(), iterate);
  for (const Carried& carried : all)
    states_[{iterate, carried.slot}] = variable("s", expr(carried.initial));
  if (device().kind == DeviceKind::gpu) add_read_aheads(iterate, all);
  open(condition(loop.access.guard));
  open_loop("pass", loop.literal.integer);
  const std::uint32_t outside = std::exchange(levels_, levels_ | level_bit(body.values(), iterate));
  std::vector<int> next;
  for (const Carried& carried : all) {
    if (carried.state >= 0) bind(carried.state, let("v", states_.at({iterate, carried.slot})));
    next.push_back(carried.next);
  }
  add({ir::Break{}, {}, ir::arithmetic(Op::bit_not, expr(loop.operands[1]))});
  emit(std::move(next));
  for (const Carried& carried : all)
    assign(states_.at({iterate, carried.slot}), expr(carried.next));
  levels_ = outside;
  close(2);
  bind(iterate, nullptr);
}

void KernelBuilder::emit_value(int at) {
  const Value value = body[at];
  const Index lanes = varies(at) ? lanes_ : 1;
  switch (value.op) {
    case Op::literal:
      return bind(at, ir::number(value.type, value.literal, ir::Number::Role::literal));
    case Op::named:
      return bind(at, named_[value.literal.integer]);
    case Op::index: {
      const ir::Expr first = index(value.access.index[0]);
      return bind(
          at, let("v", lanes > 1 ? ir::make(first->content, {i64, lanes}) : ir::cast(i64, first)));
    }
    case Op::holds:
      return bind(at, let("v", ir::make(condition(value.access.guard)->content, {boolean, lanes})));
    case Op::iterate:
      return emit_loop(at);
    case Op::result:
      return bind(at, states_.at({value.operands[0], value.slot}));
    case Op::round_f16:
    case Op::round_bf16: {
      const DType narrow = value.op == Op::round_f16 ? f16 : bf16;
      return bind_stored(at, narrow, rounded(value.operands[0], narrow, lanes));
    }
    case Op::checked:
      return bind(at, let("v", checked(value, lanes)));
    case Op::divide:
      if (divides_hastily && is_long_division(body, at)) return bind(at, hasty_quotient(at));
      if (divides_evenly_ && is_long_division(body, at)) {
        return bind(at, let("v", ir::call(ir::Intrinsic::divide_in_f64, {f32},
                                          {expr(value.operands[0]), expr(value.operands[1])})));
      }
      [[fallthrough]];
    default:
      return bind(at, let("v", applied(value, lanes)));
  }
}

}  // namespace tilewright::detail
