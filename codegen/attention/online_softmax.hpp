// What every form of the attention kernel shares: all but where its tiles lie, and how they are
// multiplied.
#pragma once

#include <array>
#include <functional>
#include <optional>
#include <vector>

#include "codegen/attention/attention.hpp"
#include "codegen/emit/kernel_builder.hpp"

namespace tilewright::detail {

struct AttentionTile {
  Index queries = 1, keys = 1;  // of a group, at a time
  Index splits = 1;             // groups that share a query's keys; a second kernel joins them
  std::array<int, 3> partials = {-1, -1, -1};  // the arrays for their peaks, totals and mixes
  int arrivals = -1;  // an array of counts, if the last of those groups joins them instead
  std::optional<DType> tensor_type = {};  // what tensor cores multiply, if they do
  bool uses_warpgroups = false;
};

// The sums of one query, as formulas in a body.
class OnlineSoftmax {
 public:
  OnlineSoftmax(const Attention& attention, Body& body) : attention_(attention), body_(body) {}

  struct Scored {
    int score, total_gate, mix_gate;
  };
  // Loads happen only where the point `exists`.
  [[nodiscard]] int at(int value, const Indices& point, const Guard& exists = {}) const;
  [[nodiscard]] Scored scored(int dot, const Indices& point, const Guard& exists,
                              const std::map<int, int>& stand_ins = {}) const;

  [[nodiscard]] int number(double) const;
  [[nodiscard]] int lowest() const;
  [[nodiscard]] int op(Op, int a, int b) const;
  // One instruction, unlike a maximum that lets NaN win. That reaches the sums through its weight.
  [[nodiscard]] int raised(int peak, int score) const;
  // What weight() measures from: the peak. While every key has been masked, their weights are 0, or
  // 1 if gates select.
  [[nodiscard]] int base(int peak) const;
  // With the old peak for a score, it is the factor that brings sums to a new one.
  [[nodiscard]] int weight(int score, int base) const;
  [[nodiscard]] int exponent(int score, int base, double times = 1) const;  // of that weight
  [[nodiscard]] int gated(int weight, int gate) const;

  // The stores that finished sums lead to or, if the keys are split, those of the sums.
  [[nodiscard]] std::vector<Store> stores(const SoftmaxSums&, const Indices& point,
                                          const Guard& exists, const AttentionTile& = {},
                                          const IndexExpr& split = 0) const;

 private:
  const Attention& attention_;
  Body& body_;
};

// The nest that joins the splits' sums, and does the stores.
Nest joining_nest(const Attention&, const AttentionTile&);

// Counts the tiles of keys up to the last that is not masked whole, as an i32 of the kernel's body.
int count_live_tiles(KernelBuilder&, Index tiles,
                     const std::function<int(const IndexExpr& tile)>& is_masked_whole);

// Nothing unless tensor cores can do both products.
std::optional<DType> tensor_type_of(const Attention&, const std::vector<Buffer>&);

// The forms. Each takes the nearest tile that it can run, or gives nothing if none fits.
std::optional<AttentionTile> fit_cpu_tile(const Attention&, const DeviceTraits&, AttentionTile);
std::optional<AttentionTile> fit_gpu_tile(const Attention&, const DeviceTraits&, AttentionTile);
std::optional<AttentionTile> fit_tensor_core_tile(const Attention&, const DeviceTraits&,
                                                  AttentionTile);
Launch build_tensor_core_attention(const Attention&, const AttentionTile&, const Context&);
Launch build_cpu_attention(const Attention&, const AttentionTile&, const Context&);
Launch build_gpu_attention(const Attention&, const AttentionTile&, const Context&);

}  // namespace tilewright::detail
