#include "codegen/lines/lines.hpp"

#include <algorithm>

namespace tilewright::detail {

Guard below(const IndexExpr& index, Index end, Guard also) {
  also.require_within(index, 0, end);
  return also;
}

LinePoint Lines::at(const IndexExpr& line, const IndexExpr& step) const {
  const Guard exists = below(line, count(), below(step, length));
  if (outer == 1) return {0, line, step, exists};
  return {line / inner, line % inner, step, exists};
}

Lines lines_in_arrays(Index count, Index length, const std::vector<int>& arrays,
                      const Context& context) {
  const auto element = [=](int array, const LinePoint& point) {
    Access access{array, {point.inner * length + point.step}, point.exists};
    access.guard.require(point.inner_exists);
    return access;
  };
  Lines lines{.inner = count, .length = length, .written = {arrays.begin(), arrays.end()}};
  lines.load = [=, &context](KernelBuilder& kernel, const LinePoint& point) {
    Values values;
    for (const int array : arrays)
      values.push_back(kernel.body.load(element(array, point), context.arrays[array].dtype));
    return values;
  };
  lines.store = [=](KernelBuilder&, const LinePoint& point, const Values& values) {
    std::vector<Store> stores;
    for (const int array : arrays) stores.push_back({element(array, point), values[stores.size()]});
    return stores;
  };
  return lines;
}

Index group_size_on(const DeviceTraits& device, Index wanted) {
  return device.kind == DeviceKind::gpu ? std::min(wanted, floor_power(device.max_group)) : 1;
}

GroupKernel::GroupKernel(const Context& context, const Lines& lines, Index groups, Index group_size)
    : KernelBuilder(context),
      size(group_size),
      number(group(groups)),
      member(thread(group_size)),
      groups_(groups) {
  stored_arrays = lines.written;
}

void GroupKernel::share(Index pieces,
                        const std::function<void(const IndexExpr&, const Guard&)>& visit) {
  if (size == 1) {
    visit(open_loop("piece", pieces), {});
    return close();
  }
  for (Index first = 0; first < pieces; first += size)
    visit(member + first, below(member + first, pieces));
}

void GroupKernel::share(
    Index pieces, const std::function<Values(const IndexExpr&, const Guard&)>& load,
    const std::function<void(const IndexExpr&, const Guard&, const Values&)>& use) {
  if (size == 1) {
    return share(pieces, [&](const IndexExpr& piece, const Guard& exists) {
      use(piece, exists, load(piece, exists));
    });
  }
  std::vector<Values> loaded;
  Values all;
  share(pieces, [&](const IndexExpr& piece, const Guard& exists) {
    std::ranges::copy(loaded.emplace_back(load(piece, exists)), std::back_inserter(all));
  });
  emit(all);
  auto next = loaded.begin();
  share(pieces, [&](const IndexExpr& piece, const Guard& exists) { use(piece, exists, *next++); });
}

int GroupKernel::local(const std::string& name, ir::Type type, Index elements) {
  return array({name, ir::Space::local, type, elements});
}

void GroupKernel::sync() {
  if (size > 1) barrier();
}

}  // namespace tilewright::detail
