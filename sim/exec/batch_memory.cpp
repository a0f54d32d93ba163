// Indices, loads and stores on whole batches.
#include <algorithm>
#include <cstring>

#include "graph/base/error.hpp"
#include "sim/exec/batch.hpp"

namespace tilewright::detail {
namespace {

using Flag = std::uint8_t;

// Calls `visit(lane, start, step, length)` for each row of the batch: the affine function is
// start + step * i in lane `lane + i`.
void for_each_row(const Instruction& instruction, const Batch& batch, auto visit) {
  const std::size_t loops = instruction.strides.size();
  const Index* strides = instruction.strides.data();
  const Index step = strides[loops - 1], row_step = strides[loops - 2];
  const Index* corner = batch.corners.data();
  Index lane = 0;
  for (const auto [rows, length] : batch.panels) {
    Index start = instruction.constant;
    for (std::size_t loop = 0; loop < loops; ++loop) start += strides[loop] * *corner++;
    for (Index row = 0; row < rows; ++row, lane += length, start += row_step) {
      visit(lane, start, step, length);
    }
  }
}

// For the short rows of a tile this beats a call to memcpy. The last chunk overlaps the one before.
template <Index chunk>
void copy_chunks(char* to, const char* from, Index bytes) {
  for (Index at = 0; at < bytes - chunk; at += chunk) std::memcpy(to + at, from + at, chunk);
  std::memcpy(to + bytes - chunk, from + bytes - chunk, chunk);
}

constexpr Index least_chunk = 16;
inline void copy_row(void* to, const void* from, Index bytes) {
  if (bytes >= 2 * least_chunk) {
    copy_chunks<2 * least_chunk>(static_cast<char*>(to), static_cast<const char*>(from), bytes);
  } else {
    copy_chunks<least_chunk>(static_cast<char*>(to), static_cast<const char*>(from), bytes);
  }
}

// A tile's arrays are too short for the processor's own prefetcher to notice.
inline void prefetch_next_batch(const void* row) {
  constexpr Index ahead = 1024, line = 64;
  __builtin_prefetch(static_cast<const char*>(row) + ahead);
  __builtin_prefetch(static_cast<const char*>(row) + ahead + line);
}

template <class StoredType, class LaneType = StoredType>
struct Plain {
  using Stored = StoredType;
  using Lane = LaneType;
  static Lane widen(Stored value) { return value; }
  static Stored narrow(Lane value) { return static_cast<Stored>(value); }
};

template <auto to_float, auto from_float>
struct Half {
  using Stored = std::uint16_t;
  using Lane = float;
  static Lane widen(Stored value) { return to_float(value); }
  static Stored narrow(Lane value) { return from_float(value); }
};

template <class Format>
struct Memory {
  using Stored = typename Format::Stored;
  using Lane = typename Format::Lane;

  static bool is_bulk(Index step, Index length) {
    return std::is_same_v<Stored, Lane> && step == 1 && length * Index{sizeof(Lane)} >= least_chunk;
  }

  [[gnu::always_inline]] static void load_row(Lane* out, const Stored* first, Index step,
                                              Index length) {
    if (is_bulk(step, length)) {
      prefetch_next_batch(first);
      copy_row(out, first, length * Index{sizeof(Lane)});
    } else if (step == 0) {
      std::fill_n(out, length, Format::widen(*first));
    } else {
      for (Index i = 0; i < length; ++i) out[i] = Format::widen(first[i * step]);
    }
  }

  static void load(const Instruction& instruction, Batch& batch) {
    const auto* array = reinterpret_cast<const Stored*>(instruction.array);
    Lane* out = batch.lanes<Lane>(instruction.out);
    for_each_row(instruction, batch, [=](Index lane, Index start, Index step, Index length) {
      load_row(out + lane, array + start, step, length);
    });
  }

  static void store(const Instruction& instruction, Batch& batch) {
    auto* array = reinterpret_cast<Stored*>(instruction.array);
    const Lane* in = batch.lanes<Lane>(instruction.in[2]);
    for_each_row(instruction, batch, [=](Index lane, Index start, Index step, Index length) {
      if (is_bulk(step, length)) {
        copy_row(array + start, in + lane, length * Index{sizeof(Lane)});
      } else {
        for (Index i = 0; i < length; ++i) array[start + i * step] = Format::narrow(in[lane + i]);
      }
    });
  }

  static Stored& element(const Instruction& instruction, Index offset) {
    if (offset < 0 || offset >= instruction.elements) broken();
    return reinterpret_cast<Stored*>(instruction.array)[offset];
  }

  static void load_where(const Instruction& instruction, Batch& batch) {
    const Flag* holds = batch.lanes<Flag>(instruction.in[1]);
    Lane* out = batch.lanes<Lane>(instruction.out);
    for_each_row(instruction, batch, [&](Index lane, Index start, Index step, Index length) {
      for (; length > 0 && holds[lane] == 0; --length, start += step) out[lane++] = {};
      while (length > 0 && holds[lane + length - 1] == 0) out[lane + --length] = {};
      if (length == 0) return;
      const Stored* first = &element(instruction, start);
      element(instruction, start + (length - 1) * step);
      load_row(out + lane, first, step, length);
    });
  }

  static void gather(const Instruction& instruction, Batch& batch) {
    const Index* offsets = batch.lanes<Index>(instruction.in[0]);
    const Flag* holds = batch.lanes<Flag>(instruction.in[1]);
    Lane* out = batch.lanes<Lane>(instruction.out);
    for (Index i = 0; i < batch.points; ++i) {
      out[i] = holds[i] != 0 ? Format::widen(element(instruction, offsets[i])) : Lane{};
    }
  }

  static void scatter(const Instruction& instruction, Batch& batch) {
    const Index* offsets = batch.lanes<Index>(instruction.in[0]);
    const Flag* holds = batch.lanes<Flag>(instruction.in[1]);
    const Lane* in = batch.lanes<Lane>(instruction.in[2]);
    for (Index i = 0; i < batch.points; ++i) {
      if (holds[i] != 0) element(instruction, offsets[i]) = Format::narrow(in[i]);
    }
  }

  static constexpr MemoryKernels kernels = {load, store, load_where, gather, scatter};
};

// Sets each lane of the output to `function(in[0]'s lane, the lane's number)`.
template <class Out>
void map_indices(const Instruction& instruction, Batch& batch, auto function) {
  const Index points = batch.points;
  const Index* __restrict in = batch.lanes<Index>(instruction.in[0]);
  Out* __restrict out = batch.lanes<Out>(instruction.out);
  for (Index i = 0; i < points; ++i) out[i] = function(in[i], i);
}

}  // namespace

void Batch::cover(const Corner& extents, Index begin, Index end) {
  const std::size_t loops = extents.size(), inner = loops - 1, outer = loops - 2;
  points = end - begin;
  panels.clear();
  corners.resize(loops);
  for (std::size_t loop = loops; loop-- > 0; begin /= extents[loop]) {
    corners[loop] = begin % extents[loop];
  }
  for (Index left = points; left > 0;) {
    corners.resize(corners.size() + loops);
    Index* next = &corners[corners.size() - loops];
    std::copy_n(next - loops, loops, next);
    const Index length = std::min(left, extents[inner] - next[inner]);
    const Index rows =
        length < extents[inner] ? 1 : std::min(left / length, extents[outer] - next[outer]);
    panels.push_back({rows, length});
    left -= rows * length;
    next[inner] = 0;
    next[outer] += rows;
    for (std::size_t loop = outer; loop > 0 && next[loop] == extents[loop]; --loop) {
      next[loop] = 0;
      ++next[loop - 1];
    }
  }
}

void ramp(const Instruction& instruction, Batch& batch) {
  auto* out = batch.lanes<Index>(instruction.out);
  for_each_row(instruction, batch, [=](Index lane, Index start, Index step, Index length) {
    for (Index i = 0; i < length; ++i) out[lane + i] = start + i * step;
  });
}

void add_multiple(const Instruction& instruction, Batch& batch) {
  const Index* term = batch.lanes<Index>(instruction.in[1]);
  const Index factor = instruction.constant;
  map_indices<Index>(instruction, batch, [=](Index a, Index i) { return a + term[i] * factor; });
}

void floor_quotient(const Instruction& instruction, Batch& batch) {
  const Index divisor = instruction.constant;
  map_indices<Index>(instruction, batch, [=](Index a, Index) { return floor_div(a, divisor); });
}

void floor_remainder(const Instruction& instruction, Batch& batch) {
  const Index divisor = instruction.constant;
  map_indices<Index>(instruction, batch, [=](Index a, Index) { return floor_mod(a, divisor); });
}

void affine_non_negative(const Instruction& instruction, Batch& batch) {
  Flag* out = batch.lanes<Flag>(instruction.out);
  std::copy_n(batch.lanes<Flag>(instruction.in[1]), batch.points, out);
  for_each_row(instruction, batch, [=](Index lane, Index start, Index step, Index length) {
    // It can only fail towards the ends of a row.
    for (Index i = 0; i < length && start + i * step < 0; ++i) out[lane + i] = 0;
    for (Index i = length - 1; step < 0 && i >= 0 && start + i * step < 0; --i) out[lane + i] = 0;
  });
}

void non_negative(const Instruction& instruction, Batch& batch) {
  const Flag* so_far = batch.lanes<Flag>(instruction.in[1]);
  map_indices<Flag>(instruction, batch, [=](Index a, Index i) { return so_far[i] & Flag(a >= 0); });
}

void check_index(const Instruction& instruction, Batch& batch) {
  const Flag* holds = batch.lanes<Flag>(instruction.in[1]);
  map_indices<Index>(instruction, batch, [&](Index a, Index i) {
    if (a >= 0 && a < instruction.constant) return a;
    batch.index_fault |= holds[i] != 0;
    return Index{0};
  });
}

void jump_unless_any(const Instruction& instruction, Batch& batch) {
  const Flag* holds = batch.lanes<Flag>(instruction.in[0]);
  if (std::count(holds, holds + batch.points, 0) == batch.points) batch.jump = instruction.constant;
}

MemoryKernels memory_kernels(DType dtype) {
  // clang-format off
  switch (dtype) {
    case boolean: return Memory<Plain<Flag>>::kernels;
    case i8: return Memory<Plain<std::int8_t, std::int32_t>>::kernels;
    case u8: return Memory<Plain<std::uint8_t, std::int32_t>>::kernels;
    case i32: case u32: return Memory<Plain<std::int32_t>>::kernels;
    case i64: return Memory<Plain<Index>>::kernels;
    case f16: return Memory<Half<f16_to_float, float_to_f16>>::kernels;
    case bf16: return Memory<Half<bf16_to_float, float_to_bf16>>::kernels;
    case f32: return Memory<Plain<float>>::kernels;
    case f64: return Memory<Plain<double>>::kernels;
    default: broken();
  }
  // clang-format on
}

}  // namespace tilewright::detail
