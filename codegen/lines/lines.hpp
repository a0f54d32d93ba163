// What the kernels for scans, sorts and Fourier transforms work on: a batch of lines, whose
// elements come from one callback and go to another. So the work on both sides fuses, and a kernel
// that cuts its lines only wraps the callbacks.
#pragma once

#include "codegen/emit/kernel_builder.hpp"

namespace tilewright::detail {

using Launches = std::vector<Launch>;
using Values = std::vector<int>;  // of a KernelBuilder's body

// One element. Lines that differ only in `inner` lie closest in memory.
struct LinePoint {
  IndexExpr outer, inner, step;
  Guard exists = {};
  Guard inner_exists = {};  // apart, so that what ignores `inner` needs no lanes
};

struct Lines {
  Index outer = 1, inner = 1, length = 1;
  // Whether neighbouring lines lie closer in memory than neighbouring steps.
  bool loads_across = false, stores_across = false;
  std::function<Values(KernelBuilder&, const LinePoint&)> load;
  std::function<std::vector<Store>(KernelBuilder&, const LinePoint&, const Values&)> store;
  // Of the first step of a line: where it is stored, counted in the direction of the steps. It may
  // be unset.
  std::function<IndexExpr(const LinePoint&)> first_address = {};
  std::set<int> written = {};  // arrays

  [[nodiscard]] Index count() const { return outer * inner; }
  // Both numbers may be past their ends.
  [[nodiscard]] LinePoint at(const IndexExpr& line, const IndexExpr& step) const;
  [[nodiscard]] IndexExpr number_of(const LinePoint& point) const {
    return point.outer * inner + point.inner;
  }
};

// Lines that lie one after the other in arrays, one for each of an element's values.
Lines lines_in_arrays(Index count, Index length, const std::vector<int>& arrays, const Context&);

// A kernel whose groups share out pieces of work. On a CPU a group is one work-item.
class GroupKernel : public KernelBuilder {
 public:
  GroupKernel(const Context&, const Lines&, Index groups, Index size);

  // Visits the pieces of this work-item. Where `exists` fails, the piece is past the last.
  void share(Index pieces, const std::function<void(const IndexExpr&, const Guard& exists)>&);
  // The same, but all of a work-item's loads are under way before it uses any.
  void share(Index pieces, const std::function<Values(const IndexExpr&, const Guard&)>& load,
             const std::function<void(const IndexExpr&, const Guard&, const Values&)>& use);
  int local(const std::string& name, ir::Type, Index elements);
  void sync();
  Launch finish() { return KernelBuilder::finish(groups_, size); }

  const Index size;
  const IndexExpr number, member;  // of the group, and of the work-item in it

 private:
  Index groups_;
};

// The size of a group, at most `wanted`.
Index group_size_on(const DeviceTraits&, Index wanted);

Guard below(const IndexExpr&, Index end, Guard also = {});

}  // namespace tilewright::detail
