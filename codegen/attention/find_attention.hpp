// Finds attention among a routine's stages: a product, the stages of a softmax, and a product.
#pragma once

#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "codegen/attention/attention.hpp"

namespace tilewright::detail {

// One kernel can do the work of these stages, in the place of the last.
struct AttentionStages {
  Attention attention;
  std::set<int> stages;
  std::set<int> inputs;  // the arrays that it reads
};

class AttentionFinder {
 public:
  explicit AttentionFinder(const Module&);

  // Nothing unless the stage computes the scores, and nothing else needs them or the weights.
  [[nodiscard]] std::optional<AttentionStages> from(int routine, int stage) const;

 private:
  class Search;
  using Site = std::pair<int, int>;  // a routine, and a stage of it

  const Module& module_;
  std::vector<std::set<Site>> readers_, writers_;  // [array]
};

}  // namespace tilewright::detail
