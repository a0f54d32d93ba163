#include "codegen/launches/side_by_side.hpp"

#include <algorithm>

#include "codegen/passes/bundle.hpp"

namespace tilewright::detail {
namespace {

using Bundle = std::vector<Launch>;

constexpr Index most_bundled_items = 1 << 20, most_bundled_bytes = 32 << 20;  // of one kernel
constexpr std::size_t most_in_a_bundle = 16, most_bundled_arrays = 64, bundles_to_pass = 16;

// Its work-items must not care which others share their group.
bool can_be_bundled(const Launch& launch, const Context& context) {
  const ir::Kernel& kernel = launch.kernel;
  if (!can_share_a_launch(launch) || kernel.keeps_opencl_ids ||
      kernel.group_size != ceil_power(kernel.group_size) ||
      launch.groups * kernel.group_size > most_bundled_items || launch.bytes > most_bundled_bytes ||
      kernel.has_barriers() || kernel.pointers.size() < kernel.arrays.size())
    return false;
  bool is_plain = true;
  ir::for_each_node(kernel.body, [&](const ir::ExprNode& node) {
    is_plain =
        is_plain && !node.is(ir::Intrinsic::shuffle_xor) && !node.is(ir::Intrinsic::await_post);
  });
  const Tunables tunables = context.tunables_for(launch.written);
  return is_plain && tunables.given("fuse") != 0 && tunables.given("follow_tiles") != 1;
}

bool must_keep_order(const Launch& a, const Launch& b) {
  return std::ranges::any_of(a.arrays, [&](int array) {
    return std::ranges::count(b.arrays, array) > 0 &&
           (a.is_swap || b.is_swap || a.written.contains(array) || b.written.contains(array));
  });
}

bool has_room(const Bundle& bundle, const Launch& launch) {
  std::set<int> arrays(launch.arrays.begin(), launch.arrays.end());
  for (const Launch& member : bundle) arrays.insert(member.arrays.begin(), member.arrays.end());
  return bundle.size() < most_in_a_bundle && arrays.size() <= most_bundled_arrays;
}

}  // namespace

std::vector<Launch> with_small_kernels_side_by_side(std::vector<Launch> launches,
                                                    const Context& context) {
  if (context.device.kind != DeviceKind::gpu || launches.size() < 2) return launches;
  std::vector<Bundle> bundles;
  std::vector<bool> is_open;  // [bundle]
  for (Launch& launch : launches) {
    const bool is_small = can_be_bundled(launch, context);
    std::size_t home = bundles.size();
    for (std::size_t at = home; is_small && at-- > 0 && bundles.size() - at <= bundles_to_pass;) {
      if (std::ranges::any_of(bundles[at],
                              [&](const Launch& other) { return must_keep_order(launch, other); }))
        break;
      if (is_open[at] && has_room(bundles[at], launch)) home = at;
    }
    if (home == bundles.size()) {
      bundles.emplace_back();
      is_open.push_back(is_small);
    }
    bundles[home].push_back(std::move(launch));
  }
  launches.clear();
  for (Bundle& bundle : bundles)
    std::ranges::move(as_one_launch(std::move(bundle), context.device),
                      std::back_inserter(launches));
  return launches;
}

}  // namespace tilewright::detail
