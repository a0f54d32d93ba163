#include "sim/exec/tile_memory.hpp"

#include <algorithm>
#include <cstring>
#include <span>

#include "mapping/cost/phase_cost.hpp"

namespace tilewright::detail {
namespace {

constexpr Index host_alignment = 16;

struct Request {
  int local_buffer;  // -1 for a reservation
  Lifetime lifetime;
  Index bytes;
  Index offset = 0;

  [[nodiscard]] Index end() const {
    return offset + ceil_div(bytes, host_alignment) * host_alignment;
  }
};

std::vector<Lifetime> lifetimes_of_arrays(const Shard& shard, const Lifetimes& lifetimes) {
  std::vector<Lifetime> of_arrays;
  for (const LocalBuffer& local_buffer : shard.local_buffers) {
    of_arrays.push_back(local_buffer.owned ? lifetimes.buffers[local_buffer.buffer] : Lifetime());
  }
  for (std::size_t block = 0; block < shard.blocks.size(); ++block) {
    for (std::size_t phase = 0; phase < shard.blocks[block].size(); ++phase) {
      for (const Transfer& transfer : shard.blocks[block][phase].incoming) {
        if (shard.local_buffers[transfer.array].owned) continue;
        of_arrays[transfer.array] = lifetimes.phases[block][phase];
      }
    }
  }
  return of_arrays;
}

int block_at(Index moment, const Lifetimes& lifetimes) {
  const auto block = std::ranges::partition_point(
      lifetimes.phases, [&](const auto& phases) { return phases.back().last < moment; });
  return static_cast<int>(block - lifetimes.phases.begin());
}

// Puts requests that begin at one moment in the gaps from `floor` on, in one pass. `live` is in
// order of offset.
void place(std::span<Request> requests, std::vector<const Request*>& live, Index floor) {
  const Index now = requests.front().lifetime.first;
  std::erase_if(live, [&](const Request* old) { return old->lifetime.last < now; });
  std::vector<const Request*> all;
  auto next = live.begin();
  for (Request& request : requests) {
    request.offset = all.empty() ? floor : all.back()->end();
    for (; next != live.end() && (*next)->offset < request.end(); ++next) {
      request.offset = (*next)->end();
      all.push_back(*next);
    }
    all.push_back(&request);
  }
  all.insert(all.end(), next, live.end());
  live = std::move(all);
}

template <Index bytes>
void copy_elements(Index count, const std::byte* from, Index from_step, std::byte* to,
                   Index to_step) {
  for (Index i = 0; i < count; ++i) std::memcpy(to + i * to_step, from + i * from_step, bytes);
}

}  // namespace

TileMemory::TileMemory(const Plan& plan, const Lifetimes& lifetimes, const Shard& shard,
                       std::span<const Reservation> reservations, const Core& core,
                       const TileMemory* resident) {
  const std::vector<Lifetime> of_arrays = lifetimes_of_arrays(shard, lifetimes);
  std::vector<Request> stored, passing;
  for (int local_buffer = 0; local_buffer < std::ssize(shard.local_buffers); ++local_buffer) {
    const Buffer& array = shard.arrays[local_buffer];
    const Request request{local_buffer, of_arrays[local_buffer],
                          aligned_bytes(shard.local_buffers[local_buffer].box, array.dtype, core)};
    arrays_.push_back({nullptr, array.dtype, array.shape});
    if (request.bytes == 0) continue;
    if (resident != nullptr && array.storage && array.storage->as<Variable>() != nullptr) {
      arrays_.back().bytes = resident->arrays_[local_buffer].bytes;
    } else if (request.lifetime.first <= request.lifetime.last) {
      (request.lifetime.is_throughout() ? stored : passing).push_back(request);
    }
  }

  for (const auto& [lifetime, bytes] : reservations) {
    if (bytes > 0) passing.push_back({-1, lifetime, bytes});
  }

  Index floor = 0;
  for (Request& request : stored) {
    request.offset = floor;
    floor = request.end();
    stored_bytes_ += request.bytes;
  }
  Index size = floor;
  std::ranges::stable_sort(passing, {}, [](const Request& one) { return one.lifetime.first; });
  std::vector<const Request*> live;
  for (auto first = passing.begin(), last = first; first != passing.end(); first = last) {
    const Index now = first->lifetime.first;
    while (last != passing.end() && last->lifetime.first == now) ++last;
    place({first, last}, live, floor);
    size = std::max(size, live.back()->end());
    Index bytes = 0;
    for (const Request* held : live) bytes += held->bytes;
    Index& peak = passing_bytes_[block_at(now, lifetimes)];
    peak = std::max(peak, bytes);
  }

  bytes_.resize(size);
  for (const Request& request : passing) {
    (request.local_buffer < 0 ? reserved_[request.lifetime.first]
                              : arrays_[request.local_buffer].bytes) = &bytes_[request.offset];
  }
  for (const Request& request : stored) {
    const LocalBuffer& local_buffer = shard.local_buffers[request.local_buffer];
    const Buffer& buffer = plan.buffers[local_buffer.buffer];
    arrays_[request.local_buffer].bytes = &bytes_[request.offset];
    if (const auto* constant = buffer.storage ? buffer.storage->as<Constant>() : nullptr) {
      copy_box(local_buffer.owned.value(), constant->bytes.data(), Box::whole(buffer.shape),
               &bytes_[request.offset], local_buffer.box, size_of(buffer.dtype));
    }
  }
}

BoxCopy::BoxCopy(const Box& part, const LocalArray& from, const Box& from_box, const LocalArray& to,
                 const Box& to_box)
    : from_(from.bytes), to_(to.bytes), run_bytes_(size_of(to.dtype)) {
  Index from_step = run_bytes_, to_step = run_bytes_;
  for (std::size_t axis = part.rank(); axis-- > 0;) {
    from_ += (part.begin[axis] - from_box.begin[axis]) * from_step;
    to_ += (part.begin[axis] - to_box.begin[axis]) * to_step;
    const Index count = part.end[axis] - part.begin[axis];
    if (from_step == run_bytes_ && to_step == run_bytes_) {
      run_bytes_ *= count;
    } else if (count > 1) {
      loops_.insert(loops_.begin(), {count, from_step, to_step});
    }
    from_step *= from.shape[axis];
    to_step *= to.shape[axis];
  }
  if (loops_.empty()) loops_.push_back({1, 0, 0});
}

Index BoxCopy::run(std::size_t loop, const std::byte* from, std::byte* to) const {
  const auto [count, from_step, to_step] = loops_[loop];
  if (loop + 1 < loops_.size()) {
    Index bytes = 0;
    for (Index i = 0; i < count; ++i)
      bytes += run(loop + 1, from + i * from_step, to + i * to_step);
    return bytes;
  }
  if (run_bytes_ == 4) {
    copy_elements<4>(count, from, from_step, to, to_step);
  } else if (run_bytes_ == 8) {
    copy_elements<8>(count, from, from_step, to, to_step);
  } else {
    for (Index i = 0; i < count; ++i)
      std::memcpy(to + i * to_step, from + i * from_step, run_bytes_);
  }
  return count * run_bytes_;
}

}  // namespace tilewright::detail
