#include "codegen/passes/bundle.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "codegen/ir/builder.hpp"

namespace tilewright::detail {
namespace {

class Bundler {
 public:
  explicit Bundler(const std::vector<Launch>& bundle) : bundle_(bundle) {
    kernel().lifting = bundle[0].kernel.lifting;
    for (const Launch& member : bundle) {
      kernel().group_size = std::max(kernel().group_size, member.kernel.group_size);
      kernel().keeps_opencl_ids |= member.kernel.keeps_opencl_ids;
      kernel().has_wide_addresses |= member.kernel.has_wide_addresses;
    }
    whole_.groups = 0;
    for (const Launch& member : bundle) whole_.groups += groups_for(member);
  }

  Launch join() && {
    const IndexExpr group = builder_.group(whole_.groups),
                    thread = builder_.thread(kernel().group_size);
    for (Index first = 0; const Launch& member : bundle_) {
      add(member, group - first, thread);
      first += groups_for(member);
    }
    if (whole_.may_fault) kernel().pointers.push_back(fault_);
    whole_.kernel = std::move(kernel());
    return std::move(whole_);
  }

 private:
  ir::Kernel& kernel() { return builder_.kernel; }
  Index groups_for(const Launch& member) {
    return ceil_div(member.groups * member.kernel.group_size, kernel().group_size);
  }

  // [the member's array]: the whole's.
  std::map<int, int> take_arrays(const Launch& member) {
    std::map<int, int> taken;
    for (std::size_t at = 0; at < member.kernel.pointers.size(); ++at) {
      ir::Array array = member.kernel.arrays[member.kernel.pointers[at]];
      int& own = taken[member.kernel.pointers[at]];
      if (at == member.arrays.size()) {
        own = fault_ = builder_.array(std::move(array));
        continue;
      }
      const auto position =
          std::ranges::find(whole_.arrays, member.arrays[at]) - whole_.arrays.begin();
      array.name = fmt::format("a{}", position);
      const bool is_written = array.is_written;
      own = builder_.array(std::move(array));
      kernel().arrays[own].is_written |= is_written;
      if (position < std::ssize(whole_.arrays)) continue;
      whole_.arrays.push_back(member.arrays[at]);
      kernel().pointers.push_back(own);
    }
    // The members' other arrays lie over each other, the first of a type over the first.
    std::map<std::string, int> counts;
    for (int at = 0; at < std::ssize(member.kernel.arrays); ++at) {
      ir::Array array = member.kernel.arrays[at];
      if (array.space == ir::Space::global) continue;
      array.name = fmt::format("{}_{}x{}_", array.space == ir::Space::local ? "shared" : "own",
                               name_of(array.type.element), array.type.lanes);
      array.name += std::to_string(counts[array.name]++);
      ir::Array& own = kernel().arrays[taken[at] = builder_.array(array)];
      own.size = std::max(own.size, array.size);
      own.alignment = std::max(own.alignment, array.alignment);
    }
    return taken;
  }

  static void renumber_declarations(ir::Block& block, int by) {
    for (ir::Stmt& stmt : block) {
      if (auto* let = std::get_if<ir::Let>(&stmt.action)) let->variable += by;
      if (auto* assign = std::get_if<ir::Assign>(&stmt.action)) assign->variable += by;
      if (auto* loop = std::get_if<ir::Loop>(&stmt.action)) loop->counter += by;
      renumber_declarations(stmt.body, by);
    }
  }

  void add(const Launch& member, const IndexExpr& whole_group, const IndexExpr& whole_thread) {
    const Index size = member.kernel.group_size, packed = kernel().group_size / size;
    const IndexExpr wanted = whole_group * packed + whole_thread / size;
    Guard is_own;
    is_own.require_within(wanted, 0, member.groups);
    builder_.open(ir::condition(is_own));
    const IndexExpr group = builder_.define("own_group", member.groups, ir::index(wanted));
    const std::map<int, int> arrays = take_arrays(member);
    const auto first = static_cast<int>(kernel().variables.size());
    for (const ir::Variable& variable : member.kernel.variables) kernel().add(variable);
    const auto moved = [&](const Atom& leaf) {
      return (leaf.kind == Atom::Kind::loop ? IndexExpr::loop : IndexExpr::data)(
          leaf.id + first, leaf.bounds.max + 1);
    };
    ir::Block body = member.kernel.body;
    renumber_declarations(body, first);
    ir::rewrite(body, [&](const ir::Expr& expr) -> ir::Expr {
      if (const auto* use = expr->as<ir::Use>()) return kernel().use(use->variable + first);
      if (const auto* affine = expr->as<ir::Affine>())
        return ir::make(ir::Affine{affine->index.rewrite(moved)}, expr->type);
      if (const auto* holds = expr->as<ir::Holds>())
        return ir::make(ir::Holds{holds->guard.rewrite(moved)}, expr->type);
      if (const auto* address = expr->as<ir::Address>())
        return ir::make(ir::Address{arrays.at(address->array)}, expr->type, expr->operands);
      if (expr->is(ir::Intrinsic::group_id)) return ir::index(group);
      return expr->is(ir::Intrinsic::local_id) ? ir::index(whole_thread % size) : nullptr;
    });
    for (ir::Stmt& stmt : body) builder_.add(std::move(stmt));
    builder_.close();
    whole_.written.insert(member.written.begin(), member.written.end());
    whole_.tables.insert(member.tables.begin(), member.tables.end());
    whole_.may_fault |= member.may_fault;
    whole_.bytes += member.bytes;
  }

  const std::vector<Launch>& bundle_;
  ir::Builder builder_;
  Launch whole_;
  int fault_ = -1;
};

}  // namespace

bool can_share_a_launch(const Launch& launch) {
  bool can =
      !launch.is_swap && !launch.runs_once && !launch.is_early && launch.kernel.arguments.empty();
  ir::for_each_node(launch.kernel.body, [&](const ir::ExprNode& node) {
    can = can && !node.is(ir::Intrinsic::global_id);
  });
  return can;
}

std::vector<Launch> as_one_launch(std::vector<Launch> members, const DeviceTraits& device) {
  if (members.size() < 2) return members;
  const Index size = std::ranges::max(members | std::views::transform([](const Launch& member) {
                                        return member.kernel.group_size;
                                      }));
  // Smaller groups are packed into one, so they must share nothing.
  const auto fits = [&](const Launch& member) {
    return member.kernel.group_size == size ||
           (size % member.kernel.group_size == 0 && !member.kernel.has_barriers());
  };
  if (!std::ranges::all_of(members, fits)) return members;
  Launch whole = Bundler(members).join();
  constexpr std::size_t most_on_nvidia = 500;  // within its 4,096 bytes of arguments
  if (whole.arrays.size() > (device.has_ptx() ? most_on_nvidia : most_kernel_arrays) ||
      whole.kernel.local_bytes() > device.usable_local_bytes())
    return members;
  members.resize(1);
  members[0] = std::move(whole);
  return members;
}

}  // namespace tilewright::detail
