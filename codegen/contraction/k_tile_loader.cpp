#include "codegen/contraction/k_tile_loader.hpp"

#include <algorithm>
#include <utility>

#include "graph/base/error.hpp"

namespace tilewright::detail {
namespace {

Index vector_length(DType stored) { return widest_access / size_of(stored); }

constexpr Index swizzled_lines = 8;

}  // namespace

bool comes_in_vectors(const Contraction& contraction, int side, DType stored,
                      const std::vector<Buffer>& arrays) {
  const bool along_k = runs_along_k(contraction, side, arrays);
  const Index full = vector_length(stored);
  return (along_k || size_of(stored) > 1) &&
         chunk_length(contraction, side, along_k, full) == full &&
         is_plain_copy(contraction, side, along_k, full, stored, arrays);
}

Index local_bytes_of(const Blocking& blocking, DType stored) {
  const Index padding = blocking.tensor_type ? 0 : 2 * vector_length(stored);
  return (blocking.tile[0] + blocking.tile[1] + padding) * blocking.k * blocking.stages *
         size_of(stored);
}

KTileLoader::KTileLoader(KernelBuilder& builder, std::string name, const Contraction& contraction,
                         const Blocking& blocking, int side, Index threads,
                         const std::vector<Buffer>& arrays)
    : builder_(builder),
      contraction_(contraction),
      blocking_(blocking),
      side_(side),
      threads_(threads),
      stored_(blocking.tensor_type.value_or(contraction.type())),
      along_k_(runs_along_k(contraction, side, arrays)),
      // Tensor cores cannot transpose bytes.
      is_k_inner_(blocking.tensor_type && (along_k_ || size_of(stored_) == 1)) {
  const Index free = blocking.tile[side];
  const Index per_item = std::max<Index>(free * blocking.k / threads, 1);
  length_ = chunk_length(contraction, side, along_k_, std::min(vector_length(stored_), per_item));

  const bool transposes = along_k_ != is_k_inner_;
  const Index together = transposes ? 1 : length_;
  is_async_ = blocking.copies_async && together * size_of(stored_) >= 4 &&
              is_plain_copy(contraction, side, along_k_, together, stored_, arrays);
  if (is_async_) length_ = together;

  // Lines that are one vector longer start in different banks.
  pitch_ = is_k_inner_ ? blocking.k : free + (transposes ? vector_length(stored_) : 0);
  stage_size_ = pitch_ * (is_k_inner_ ? free : blocking.k);
  array_ = builder.array({std::move(name), ir::Space::local, stored_type(stored_),
                          stage_size_ * blocking.stages,
                          bank_bytes * (blocking.uses_warpgroups ? swizzled_lines : 1)});
}

// Neighbouring work-items take neighbouring runs.
void KTileLoader::move_to(const GroupPlace& place) {
  batch_ = place.batch;
  chunks_.clear();
  const Index free = blocking_.tile[side_];
  const Index free_step = along_k_ ? 1 : length_;
  const Index inner = (along_k_ ? blocking_.k : free) / length_;
  const Index count = free * blocking_.k / length_;
  const Index sources = ceil_div(contraction_.factors[side_].reach, free_step);
  std::map<IndexExpr, IndexExpr> clamped;
  for (Index first = 0; first < count; first += threads_) {
    const IndexExpr number = (place.thread + first) % count;
    Chunk chunk{along_k_ ? number / inner : number % inner * length_,
                along_k_ ? number % inner * length_ : number / inner,
                {},
                {}};
    chunk.exists.require_within(place.thread + first, 0, count);
    // Past the edge the last row is read again, which needs no guard; its sums are not stored.
    IndexExpr source = (place.tile[side_] * free + chunk.free) / free_step;
    if (source.bounds().max >= sources) {
      const auto [entry, is_new] = clamped.try_emplace(source);
      if (is_new) entry->second = builder_.define_clamped("source", sources, source);
      source = entry->second;
    }
    chunk.source = source * free_step;
    chunks_.push_back(std::move(chunk));
  }
}

IndexExpr KTileLoader::position(const IndexExpr& stage, const IndexExpr& free,
                                const IndexExpr& k) const {
  const IndexExpr& line = is_k_inner_ ? free : k;
  IndexExpr within = is_k_inner_ ? k : free;
  const Index length = vector_length(stored_), banks = bank_bytes / size_of(stored_);
  IndexExpr element = stage * stage_size_;
  if (blocking_.uses_warpgroups) {
    // Hopper's layout. Lines are cut into pieces of 128 bytes, and the first pieces of all come
    // first. Within a piece, a vector's number is exclusive-ored with the line's.
    element = element + (within / banks * lines() + line) * banks + within % length;
    for (Index bit = 1; bit < swizzled_lines; bit *= 2)
      element = element + (within / (length * bit) + line / bit) % 2 * (length * bit);
  } else {
    if (blocking_.tensor_type) {
      // Tensor cores read one vector from each of eight lines, or for f64 two from each of four.
      // Each line is rotated so that those lie in different banks; padding would misalign the
      // copies, and halve their speed.
      const Index period = std::min(pitch_, banks), turn = stored_ == f64 ? 2 : 1;
      const IndexExpr turned =
          (within / length + line / (banks / period) * turn) % (period / length);
      within = within / period * period + turned * length + within % length;
    }
    element = element + line * pitch_ + within;
  }
  return element;
}

ir::Expr KTileLoader::at(const IndexExpr& stage, const IndexExpr& free, const IndexExpr& k) const {
  const IndexExpr element = position(stage, free, k);
  return ir::make(ir::Address{array_}, {i64},
                  {ir::index(element - element.constant()), ir::integer(element.constant())});
}

Cloner KTileLoader::cloner(const Chunk& chunk, Index element, const IndexExpr& k_tile,
                           const Guard& guard) {
  return {contraction_.nest.body.values(), builder_.body,
          contraction_.point(side_, batch_, chunk.source + (along_k_ ? 0 : element),
                             k_tile * blocking_.k + chunk.k + (along_k_ ? element : 0)),
          guard};
}

void KTileLoader::fetch(const IndexExpr& k_tile, const Guard& wanted, const IndexExpr& stage) {
  const int factor = contraction_.factors[side_].value;
  const int zero = builder_.body.literal(contraction_.nest.body[factor].type, {});
  std::vector<int> values;
  for (Chunk& chunk : chunks_) {
    Guard in_k;
    in_k.require_within(k_tile * blocking_.k + chunk.k, 0, contraction_.k.size());
    if (is_async_) {
      in_k.require(wanted);
      copy_async(chunk, cloner(chunk, 0, k_tile, in_k)(contraction_.nest.body[factor].access),
                 k_tile, stage);
      continue;
    }
    chunk.values.clear();
    for (Index element = 0; element < length_; ++element) {
      const int value = cloner(chunk, element, k_tile, in_k)(factor);
      values.push_back(chunk.values.emplace_back(builder_.body.select(in_k, value, zero)));
    }
  }
  builder_.emit(std::move(values));
}

void KTileLoader::copy_async(const Chunk& chunk, const Access& load, const IndexExpr& k_tile,
                             const IndexExpr& stage) {
  // The address comes in parts, so that the compiler keeps what is fixed out of the loop.
  IndexExpr fixed, moving;
  for (const auto& term : load.index[0].terms()) {
    const IndexExpr part = IndexExpr::of(term);
    const bool moves = !k_tile.is_constant() && part.uses_loop(k_tile.terms()[0].atom->id);
    (moves ? moving : fixed) = (moves ? moving : fixed) + part;
  }
  const int array = builder_.pointer(load.buffer);
  const ir::Expr from = ir::make(
      ir::Address{array}, {i64},
      {builder_.index(fixed), builder_.index(moving), ir::integer(load.index[0].constant())});
  builder_.copy_async(at(stage, chunk.free, chunk.k), from, length_ * size_of(stored_), load.guard,
                      ir::condition(chunk.exists));
}

void KTileLoader::commit(const IndexExpr& stage) {
  const Index together = along_k_ == is_k_inner_ ? length_ : 1;
  for (const Chunk& chunk : chunks_) {
    for (Index first = 0; first < std::ssize(chunk.values); first += together) {
      std::vector<ir::Expr> elements;
      for (Index element = first; element < first + together; ++element)
        elements.push_back(narrowed(stored_, builder_.expr(chunk.values[element])));
      const ir::Expr to = along_k_ ? at(stage, chunk.free, chunk.k + first)
                                   : at(stage, chunk.free + first, chunk.k);
      builder_.add({ir::Store{}, {to, ir::pack(std::move(elements))}, ir::condition(chunk.exists)});
    }
  }
}

}  // namespace tilewright::detail
