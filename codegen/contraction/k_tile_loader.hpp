// Brings one factor's k-tiles from global to local memory.
#pragma once

#include <string>

#include "codegen/contraction/contract_blocking.hpp"
#include "codegen/emit/kernel_builder.hpp"

namespace tilewright::detail {

// Where a group and a work-item stand.
struct GroupPlace {
  IndexExpr thread, batch;
  std::array<IndexExpr, 2> tile = {};
  IndexExpr split = {};
};

class KTileLoader {
 public:
  // Declares the array. So many work-items share the copying.
  KTileLoader(KernelBuilder&, std::string name, const Contraction&, const Blocking&, int side,
              Index threads, const std::vector<Buffer>&);

  void move_to(const GroupPlace&);  // before any fetch
  // Starts to load a k-tile, which need not arrive if it is not `wanted`. It is in local memory
  // after commit() and, if copies are asynchronous, a wait.
  void fetch(const IndexExpr& k_tile, const Guard& wanted, const IndexExpr& stage);
  void commit(const IndexExpr& stage);

  // An element's number in the local array, and its address.
  [[nodiscard]] IndexExpr position(const IndexExpr& stage, const IndexExpr& free,
                                   const IndexExpr& k) const;
  [[nodiscard]] ir::Expr at(const IndexExpr& stage, const IndexExpr& free,
                            const IndexExpr& k) const;
  [[nodiscard]] DType type() const { return stored_; }
  [[nodiscard]] Index lines() const { return stage_size_ / pitch_; }  // of a stage
  [[nodiscard]] bool is_k_inner() const { return is_k_inner_; }       // in local memory
  [[nodiscard]] bool is_async() const { return is_async_; }

 private:
  // Neighbouring elements that this work-item moves.
  struct Chunk {
    IndexExpr free, k;  // within the k-tile
    IndexExpr source;   // along the whole of the factor's own axis
    Guard exists;
    std::vector<int> values = {};
  };

  Cloner cloner(const Chunk&, Index element, const IndexExpr& k_tile, const Guard&);
  void copy_async(const Chunk&, const Access&, const IndexExpr& k_tile, const IndexExpr& stage);

  KernelBuilder& builder_;
  const Contraction& contraction_;
  const Blocking& blocking_;
  int side_;
  Index threads_;
  IndexExpr batch_;
  DType stored_;
  int array_ = -1;
  bool along_k_, is_k_inner_, is_async_ = false;
  Index length_ = 1, pitch_ = 0, stage_size_ = 0;
  std::vector<Chunk> chunks_;
};

// Whether tensor cores can have the factor from memory in whole vectors, with no work between.
bool comes_in_vectors(const Contraction&, int side, DType stored, const std::vector<Buffer>&);

Index local_bytes_of(const Blocking&, DType stored);  // at most

}  // namespace tilewright::detail
