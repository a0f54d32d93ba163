// The kernel's loads and stores of the module's arrays.
#include <algorithm>

#include "codegen/emit/kernel_builder.hpp"
#include "codegen/emit/row_ends.hpp"
#include "graph/stage/loops.hpp"

namespace tilewright::detail {
namespace {

constexpr Index bytes_ahead = 2048;

}  // namespace

std::vector<KernelBuilder::Segment> KernelBuilder::segments_of(const std::vector<Access>& accesses,
                                                               bool must_be_full) {
  std::map<Access, Segment> blocks;
  std::vector<Segment> segments;
  for (int at = 0; at < std::ssize(accesses); ++at) {
    const Access& access = accesses[at];
    const auto [first, alignment] = uses_lane(access) || has_varying_data(access)
                                        ? std::pair<Access, Index>(access, 1)
                                        : vector_around(access, context_.arrays);
    const Index position = access.index[0].constant() - first.index[0].constant();
    Segment& block = blocks.try_emplace(first, Segment{first, alignment, {}}).first->second;
    block.members.emplace_back(position, at);
  }

  // Halves each block until it is worth its length.
  std::vector<Segment> pending;
  for (auto& [first, block] : blocks) pending.push_back(std::move(block));
  while (!pending.empty()) {
    Segment segment = std::move(pending.back());
    pending.pop_back();
    auto& members = segment.members;
    std::ranges::sort(members);
    if (members.empty()) continue;
    const Index half = segment.length / 2;
    const auto middle = std::ranges::lower_bound(members, std::pair(half, -1));
    const bool spans = middle != members.begin() && middle != members.end();
    const bool is_exact = must_be_full || stored_arrays.contains(segment.first.buffer);
    if (segment.length == 1 || (is_exact ? std::ssize(members) == segment.length : spans)) {
      segments.push_back(std::move(segment));
      continue;
    }
    Segment upper{segment.first, half, {middle, members.end()}};
    upper.first.index[0] = upper.first.index[0] + half;
    for (auto& member : upper.members) member.first -= half;
    pending.push_back({segment.first, half, {members.begin(), middle}});
    pending.push_back(std::move(upper));
  }
  std::ranges::sort(segments, {}, [](const Segment& one) { return one.members.front().second; });
  return segments;
}

ir::Expr KernelBuilder::address(const Access& access, bool writes) {
  const int array = pointer(access.buffer, writes);
  return ir::make(ir::Address{array}, {i64, uses_lane(access) ? lanes_ : 1},
                  {index(access.index[0])});
}

void KernelBuilder::emit(std::vector<int> values) {
  std::vector<int> needed =
      needed_values(body.values(), std::move(values), [&](int at) { return is_emitted(at); });
  // A loop emits its own body, after all that it takes from outside.
  std::erase_if(needed, [&](int at) { return (open_levels_(body.values(), at) & ~levels_) != 0; });
  std::vector<int> loads;
  std::vector<Access> accesses;
  for (const int value : needed) {
    if (body[value].op != Op::load) continue;
    loads.push_back(value);
    accesses.push_back(body[value].access);
  }
  if (joins_row_ends) accesses = with_shared_guards(std::move(accesses), context_.arrays);
  // A segment's address may need data, which the first of its members needs too.
  auto next = needed.begin();
  for (const Segment& segment : segments_of(accesses, false)) {
    std::vector<int> data;
    for_each_input(segment.first, [&](int input) { data.push_back(input); });
    if (!data.empty()) emit(data);
    emit_loads(segment, loads);
    for (; loads_late && next != needed.end(); ++next) {
      if (is_emitted(*next)) continue;
      if (body[*next].op == Op::load) break;
      emit_value(*next);
    }
  }
  for (const int value : needed) {
    if (!is_emitted(value)) emit_value(value);
  }
}

bool KernelBuilder::has_varying_data(const Access& access) {
  bool any = false;
  if (lanes_ > 1) for_each_input(access, [&](int data) { any = any || varies(data); });
  return any;
}

ir::Expr KernelBuilder::gathered(const Access& access) {
  const ir::Type type = stored_type(context_.arrays[access.buffer].dtype);
  const bool streams = std::ranges::any_of(kernel.arrays, &ir::Array::bypasses_caches);
  std::vector<ir::Expr> elements;
  for (Index lane = 0; lane < lanes_; ++lane) {
    const Access one = rewrite(access, [&](const Atom& leaf) {
      const Index extent = leaf.bounds.max + 1;
      if (leaf.kind == Atom::Kind::loop)
        return leaf.id == lane_ ? IndexExpr(lane) : IndexExpr::loop(leaf.id, extent);
      return IndexExpr::data(varies(leaf.id) ? constant(ir::extract(expr(leaf.id), lane)) : leaf.id,
                             extent);
    });
    if (one.guard.never()) {
      elements.push_back(narrowed(context_.arrays[access.buffer].dtype,
                                  ir::zero({register_type(context_.arrays[access.buffer].dtype)})));
      continue;
    }
    std::vector<ir::Expr> operands{address(one)};
    if (!one.guard.always()) operands.push_back(condition(one.guard));
    elements.push_back(ir::make(ir::Load{.stays_scalar = streams}, type, std::move(operands)));
  }
  return let("v", ir::pack(std::move(elements)));
}

// Where the walk will be after about so many elements.
IndexExpr KernelBuilder::ahead_of(const IndexExpr& address, Index elements) const {
  const Index pitch = band ? address.coefficient(band->row) : 0;
  if (pitch <= 0) return address + elements;
  const Index rows = ceil_div(elements, pitch);
  const IndexExpr planes = (IndexExpr::loop(band->row, band->rows) + rows) / band->rows;
  return address + rows * pitch + planes * (address.coefficient(band->plane) - band->rows * pitch);
}

void KernelBuilder::prefetch_beyond(const Access& load, const std::vector<int>& loads) {
  const Buffer& array = context_.arrays[load.buffer];
  const Index stride = load.index[0].coefficient(lane_), bytes = size_of(part_of(array.dtype));
  const auto leads = [&](int other) {
    if (body[other].access.buffer != load.buffer) return false;
    const IndexExpr lead = (body[other].access.index[0] - load.index[0]) * bytes;
    return lead.is_constant() && lead.constant() > 0 && lead.constant() <= cached_bytes;
  };
  if (stride != parts_of(array) || (cached_bytes > 0 && std::ranges::any_of(loads, leads))) return;
  const IndexExpr start = load.index[0] - IndexExpr::loop(lane_, lanes_) * stride;
  Access ahead{load.buffer, {ahead_of(start, bytes_ahead / bytes)}, {}};
  for (const IndexExpr& condition : load.guard.conditions()) {
    if (cached_bytes > 0 && !condition.uses_loop(lane_)) ahead.guard.require(condition);
  }
  prefetch(ahead);
}

void KernelBuilder::emit_loads(const Segment& segment, const std::vector<int>& loads) {
  const auto is_done = [&](const auto& member) { return is_emitted(loads[member.second]); };
  if (std::ranges::all_of(segment.members, is_done)) return;
  const int first = loads[segment.members.front().second];
  const auto& [array, element, guard] = segment.first;
  const DType dtype = context_.arrays[array].dtype;
  if (has_varying_data(segment.first) || (lanes_ > 1 && divides_loop(segment.first, lane_)))
    return bind(first, let("v", widened(dtype, gathered(segment.first))));
  if (const auto ahead = read_aheads_.find(first);
      segment.length == 1 && ahead != read_aheads_.end() && is_open(ahead->second.block))
    return bind(first, let("v", through_read_ahead(first, ahead->second)));
  if (varies(first) && prefetched_arrays.contains(array)) prefetch_beyond(segment.first, loads);
  const ir::Expr from = address(segment.first);
  const ir::Expr raw =
      ir::load(stored_type(dtype, varies(first) ? lanes_ : segment.length), from, condition(guard));
  if (segment.length == 1 && segment.members.size() == 1 && body[first].access.guard == guard)
    return bind_stored(first, dtype, raw);
  const ir::Expr all = let("v", raw);
  for (const auto& [position, member] : segment.members) {
    const int load = loads[member];
    const ir::Expr one = ir::extract(all, position);
    if (const ir::Expr own = condition(undecided(body[load].access.guard, guard))) {
      bind(load, let("v", ir::select(own, widened(dtype, one), ir::zero({body[load].type}))));
    } else {
      size_of(dtype) > 2 ? bind(load, one) : bind_stored(load, dtype, one);
    }
  }
}

// Work-items that each walk their own stretch of an array share no cache line, and there are too
// many of them for the cache to keep a line of each.
void KernelBuilder::add_read_aheads(int iterate, const std::vector<Carried>& all) {
  std::set<int> counters;
  for (const Carried& carried : all) {
    const Value& next = body[carried.next];
    if ((next.op == Op::add || next.op == Op::subtract) && next.operands[0] == carried.state &&
        body[next.operands[1]].op == Op::literal &&
        std::abs(body[next.operands[1]].literal.integer) == 1)
      counters.insert(carried.state);
  }
  for (const int at : needed_values(body.values(), {iterate})) {
    const Value load = body[at];
    if (load.op != Op::load || stored_arrays.contains(load.access.buffer) ||
        size_of(context_.arrays[load.access.buffer].dtype) != size_of(load.type) ||
        load.type == boolean)
      continue;
    const auto is_counter = [&](const IndexExpr::Term& term) {
      if (term.atom->kind != Atom::Kind::data || std::abs(term.coefficient) != 1) return false;
      int source = body[term.atom->id].operands[0];
      if (source >= 0 && body[source].op == Op::cast) source = body[source].operands[0];
      return counters.contains(source);
    };
    if (std::ranges::none_of(load.access.index[0].terms(), is_counter)) continue;
    const Index sector = device().gpu.sector_bytes;
    const Index each =
        product(context_.arrays[load.access.buffer].shape) * size_of(load.type) / loops_in_kernel;
    const Index run_bytes = each >= 3 * sector / 2 ? 2 * sector : sector;
    const DType numbers = ir::index_type(load.access.index[0].bounds().max);
    read_aheads_[at] = {variable("ahead", ir::zero({load.type, run_bytes / size_of(load.type)})),
                        variable("held", ir::number(numbers, {-1})), block()};
  }
}

ir::Expr KernelBuilder::through_read_ahead(int load, const ReadAhead& ahead) {
  const Access access = body[load].access;
  const ir::Type type = ahead.elements->type;
  const ir::Expr exists = condition(access.guard);
  const ir::Expr given = index(access.index[0]);
  const IndexExpr element =
      define("element", std::max(context_.arrays[access.buffer].stored_size(), Index{2}),
             exists ? ir::select(exists, given, ir::zero(given->type)) : given);
  const ir::Expr number = ir::index(element / type.lanes);
  open(ir::arithmetic(Op::not_equal, number, ahead.number));
  assign(ahead.elements,
         ir::load(type, ir::address(pointer(access.buffer), element / type.lanes * type.lanes)));
  assign(ahead.number, number);
  close();
  ir::Expr chosen = ahead.elements;
  for (Index half = type.lanes / 2; half > 0; half /= 2) {
    const ir::Expr is_upper =
        ir::arithmetic(Op::not_equal, ir::index(element / half % 2), ir::integer(0));
    chosen = let(
        "v", ir::select(is_upper, ir::extract(chosen, half, half), ir::extract(chosen, 0, half)));
  }
  return exists ? ir::select(exists, chosen, ir::zero(chosen->type)) : chosen;
}

void KernelBuilder::prefetch(const Access& access, ir::Intrinsic how) {
  const ir::Expr at = address(access);
  perform(how, {at}, condition(access.guard));
}

void KernelBuilder::copy_async(const ir::Expr& to, const ir::Expr& from, Index bytes,
                               const Guard& exists, const ir::Expr& is_wanted) {
  std::vector<ir::Expr> operands{to, from, ir::integer(bytes)};
  if (!exists.always()) operands.push_back(condition(exists));
  // Every driver for Hopper has PTX 7.8.
  const bool has_ignore_src = device().compute_capability >= 90;
  perform(has_ignore_src ? ir::Intrinsic::copy_async : ir::Intrinsic::copy_async_by_size,
          std::move(operands), is_wanted);
}

void KernelBuilder::add_atomically(const Store& store) {
  const bool has_instruction = context_.device.has_ptx() && body[store.value].type == f32;
  std::vector<ir::Expr> operands{address(store.access, true), expr(store.value)};
  perform(has_instruction ? ir::Intrinsic::ptx_atomic_add : ir::Intrinsic::atomic_add,
          std::move(operands), condition(store.access.guard));
}

void KernelBuilder::emit_stores(const Segment& segment, const std::vector<Store>& stores) {
  const DType dtype = context_.arrays[segment.first.buffer].dtype;
  std::vector<ir::Expr> elements;
  for (const auto& [position, member] : segment.members) {
    const int value = stores[member].value;
    if (segment.length == 1) elements.clear();  // of several stores to one element, the last counts
    const Index lanes = uses_lane(segment.first) ? lanes_ : 1;
    elements.push_back(size_of(dtype) == 2
                           ? rounded(value, dtype, lanes)
                           : narrowed(dtype, lanes > 1 ? vector(value) : expr(value)));
  }
  const ir::Expr to = address(segment.first, true);
  add({ir::Store{}, {to, ir::pack(std::move(elements))}, condition(segment.first.guard)});
}

void KernelBuilder::write(const std::vector<Store>& all) {
  std::vector<int> needed;
  std::vector<Store> stores;
  for (Store store : all) {
    if (store.access.guard.never()) continue;
    if (store.adds) {
      add_atomically(store);
    } else if (store.access.buffer >= 0) {
      // The store itself rounds.
      const DType dtype = context_.arrays[store.access.buffer].dtype;
      const Op op = body[store.value].op;
      if ((op == Op::round_f16 && dtype == f16) || (op == Op::round_bf16 && dtype == bf16))
        store.value = body[store.value].operands[0];
      for_each_input(store.access, [&](int data) { needed.push_back(data); });
      stores.push_back(store);
    }
    needed.push_back(store.value);
  }
  emit(std::move(needed));
  if (joins_row_ends) stores = with_row_ends_apart(stores, context_.arrays);
  std::vector<Access> accesses;
  accesses.reserve(stores.size());
  for (const Store& store : stores) accesses.push_back(store.access);
  for (const Segment& segment : segments_of(accesses, true)) emit_stores(segment, stores);
}

}  // namespace tilewright::detail
