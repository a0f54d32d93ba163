// What the GPU's forms share. A team of work-items has a few queries, its rows. Each member holds
// some of their scores, and some columns of their mixes, in registers. A form says who holds what,
// and brings and multiplies the tiles.
#pragma once

#include <functional>
#include <vector>

#include "codegen/attention/online_softmax.hpp"

namespace tilewright::detail {

struct AttentionTeam {
  Index rows, members;
  Index keys, columns;  // of a member
  Index strip;          // so many of its columns lie side by side
  Index group_size;
};

class TeamAttention {
 public:
  TeamAttention(const Attention&, const AttentionTile&, const AttentionTeam&, const Context&);
  virtual ~TeamAttention() = default;

  Launch write();

 protected:
  // Within the tile.
  [[nodiscard]] virtual IndexExpr query_of(Index row) const = 0;
  [[nodiscard]] virtual IndexExpr key_of(Index key) const = 0;
  [[nodiscard]] virtual IndexExpr column_of(Index column) const = 0;
  // Where a dot product or a mix is in its array, which has `count` for each row.
  [[nodiscard]] virtual Index slot(Index row, Index at, Index count) const = 0;
  virtual void walk_keys() = 0;

  IndexExpr open_key_tiles();  // and counts those of this split
  // From the dot products to the weights of the values. It brings the mixes to the new peaks.
  void weigh_keys(const std::function<void(Index row, Index key, int weight)>& take);
  static Guard within(const IndexExpr& position, Index size);

  const Attention& attention_;
  const AttentionTile& tile_;
  AttentionTeam team_;
  KernelBuilder builder_;
  OnlineSoftmax softmax_;
  DType type_;
  Index share_;  // tiles of keys to a split
  IndexExpr thread_, batch_, split_, query_tile_, first_key_;
  int dots_ = -1, mixes_ = -1;  // in registers

 private:
  using Scores = std::vector<std::vector<OnlineSoftmax::Scored>>;  // [row][key]

  IndexExpr clamped(const IndexExpr& position, const Axis&);
  std::vector<int> combined(Op combiner, const std::vector<int>& values, Index members);
  int is_masked_whole(const IndexExpr& tile);
  Scores score_keys(const std::map<int, int>* open_masks);
  Scores score_tile();
  int raised(int peak, int score);
  int weight(int score, int base);
  void store_results();
  void join_if_last();

  Context context_;
  Indices rows_;                     // the team's queries, clamped
  std::vector<int> peaks_, totals_;  // [row]
};

}  // namespace tilewright::detail
