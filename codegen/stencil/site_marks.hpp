// How a GPU's work-item learns where sources and receivers are. A mark that was loaded at its use
// would hold up the whole plane, once for each step, so each is loaded a plane early.
#pragma once

#include "codegen/stencil/stencil_item.hpp"

namespace tilewright::detail {

class SiteMarks {
 public:
  explicit SiteMarks(const StencilItem& item) : item_(item) {}

  void watch_site(int field);

  // The branches for sites slow a loop by a third. If few tiles of a large part can have any, the
  // others are worth a copy of the loop without them.
  [[nodiscard]] bool are_rare() const;
  ir::Expr any_in_tile();  // the same for all of the group's work-items

  // [site]: of the next time's plane, over all of the work-item's rows.
  std::map<int, int> load_next(const IndexExpr& time);
  void age(const std::map<int, int>& next);
  ir::Expr may_be_marked(int field);  // null if that is not known

 private:
  struct WatchedSite {
    int leader;      // the field that visits each plane first
    int marks = -1;  // a variable, whose bit n is clear if the plane of n times ago has none
  };

  const StencilItem& item_;
  std::map<int, WatchedSite> sites_;
};

}  // namespace tilewright::detail
