#include "mapping/network/chain.hpp"

#include <algorithm>
#include <ranges>
#include <set>
#include <string>

#include "graph/stage/dependence.hpp"
#include "graph/stage/local_stage.hpp"
#include "mapping/partition/alignment.hpp"

namespace tilewright::detail {
namespace {

// Whether any box of its results can be computed alone, and computed again.
bool is_sliceable(const Stage& stage) {
  const std::optional<Projection> store = as_projection(stage.store.index);
  return store && has_distinct_sources(*store) && !stage.accumulates &&
         (stage.combiner || !stage.has_serial_loops());
}

bool loads_from(const Stage& stage, int buffer) {
  return std::ranges::any_of(stage.body, [&](const Value& value) {
    return value.op == Op::load && value.access.buffer == buffer;
  });
}

std::optional<Box> points_for(const Stage& stage, const Box& elements) {
  return preimage(elements, as_projection(stage.store.index).value(), Box::whole(stage.extents));
}

}  // namespace

BlockUses::BlockUses(const std::vector<Stage>& block, const std::vector<bool>& is_shared) {
  for (int at = 0; at < std::ssize(block); ++at) {
    for_each_access(block[at], [&](const Access& access) {
      if (access.buffer < std::ssize(is_shared) && is_shared[access.buffer]) return;
      Uses& uses = of_buffer[access.buffer];
      std::vector<int>& users = &access == &block[at].store ? uses.writers : uses.readers;
      if (users.empty() || users.back() != at) users.push_back(at);
    });
  }
  std::erase_if(of_buffer, [](const auto& entry) { return entry.second.writers.empty(); });
}

std::vector<bool> shared_buffers(const Lowered& lowered) {
  std::vector<bool> is_shared;
  for (const Buffer& buffer : lowered.buffers) is_shared.push_back(buffer.storage != nullptr);
  for (const auto& [name, steps] : lowered.programs) {
    for_each_step(steps, [&](const Step& step) {
      if (step.buffer >= 0) is_shared[step.buffer] = true;
    });
  }
  std::vector<const void*> block_of(is_shared.size());
  for (const std::vector<Stage>& block : lowered.blocks) {
    for (const Stage& stage : block) {
      for_each_access(stage, [&](const Access& access) {
        const void*& known = block_of[access.buffer];
        if (known != nullptr && known != &block) is_shared[access.buffer] = true;
        known = &block;
      });
    }
  }
  return is_shared;
}

Index ChainSlicer::count(const Chain& chain) const {
  return ceil_div(block_[chain.sink].extents[chain.loop], chain.depth);
}

Box ChainSlicer::sink_points(const Chain& chain, Index number) const {
  Box points = Box::whole(block_[chain.sink].extents);
  points.begin[chain.loop] = number * chain.depth;
  points.end[chain.loop] = std::min(points.end[chain.loop], (number + 1) * chain.depth);
  return points;
}

void ChainSlicer::add_reads(int position, const Box& points, std::map<int, Box>& needed) const {
  for (const Value& value : block_[position].body) {
    if (value.op != Op::load) continue;
    const int buffer = value.access.buffer;
    const std::optional<Box> box = touched_box(value.access, buffers_[buffer].shape, points);
    if (!box) continue;
    Box& known = needed.try_emplace(buffer, *box).first->second;
    known = hull(known, *box);
  }
}

// The members so far are those after the buffer's writers, falling.
bool ChainSlicer::can_join(int buffer, const Chain& chain) const {
  const auto uses = uses_.of_buffer.find(buffer);
  if (uses == uses_.of_buffer.end() || buffers_[buffer].annotation.layout) return false;
  const auto is_member = [&](int at) {
    return std::ranges::binary_search(chain.members, at, std::greater());
  };
  // A member runs later than it did, and must still find what it read.
  const auto can_wait = [&](int writer) {
    for (int at = writer + 1; at < chain.sink; ++at) {
      if (loads_from(block_[writer], block_[at].store.buffer)) return false;
    }
    return is_sliceable(block_[writer]);
  };
  return uses->second.first() >= chain.first &&
         std::ranges::all_of(uses->second.readers, is_member) &&
         std::ranges::all_of(uses->second.writers, can_wait);
}

std::optional<Chain> ChainSlicer::chain(int first, int sink, int loop) const {
  const Stage& last = block_[sink];
  if (!is_sliceable(last) || loop >= last.parallel || last.extents[loop] < 2) return std::nullopt;
  Chain chain{.first = first, .sink = sink, .loop = loop, .members = {sink}};
  std::map<int, Box> needed;
  std::map<int, bool> joins;  // [buffer]
  add_reads(sink, sink_points(chain, count(chain) / 2), needed);
  for (int at = sink; at-- > first;) {
    const int buffer = block_[at].store.buffer;
    const auto box = needed.find(buffer);
    if (box == needed.end()) continue;
    if (!joins.contains(buffer)) {
      joins[buffer] =
          box->second.volume() * 2 <= product(buffers_[buffer].shape) && can_join(buffer, chain);
    }
    if (!joins[buffer]) continue;
    chain.members.push_back(at);
    if (const auto points = points_for(block_[at], box->second)) add_reads(at, *points, needed);
  }
  std::ranges::reverse(chain.members);
  return chain;
}

ChainSlice ChainSlicer::slice(const Chain& chain, Index number) const {
  ChainSlice slice;
  std::map<int, Box> needed;
  add_reads(chain.sink, slice.points[chain.sink] = sink_points(chain, number), needed);
  for (const int at : chain.members | std::views::reverse | std::views::drop(1)) {
    const auto box = needed.find(block_[at].store.buffer);
    if (box == needed.end()) continue;
    slice.temporaries.insert(*box);
    if (const auto points = points_for(block_[at], box->second))
      add_reads(at, slice.points[at] = *points, needed);
  }
  return slice;
}

bool ChainSlicer::is_safe(const Chain& chain) const {
  const Access& store = block_[chain.sink].store;
  const auto reads_results = [&](int at) { return loads_from(block_[at], store.buffer); };
  if (std::ranges::none_of(chain.members, reads_results)) return true;
  std::optional<Box> written;
  for (Index number = 0; number < count(chain); ++number) {
    std::map<int, Box> read;
    for (const auto& [at, points] : slice(chain, number).points) add_reads(at, points, read);
    if (written && read.contains(store.buffer) && intersects(*written, read.at(store.buffer)))
      return false;
    const auto box = touched_box(store, buffers_[store.buffer].shape, sink_points(chain, number));
    if (box) written = written ? hull(*written, *box) : *box;
  }
  return true;
}

int ChainSlicer::apply(const Chain& chain) {
  std::vector<Stage> stages;
  std::set<int> replaced;
  for (int at = chain.first; at < chain.sink; ++at) {
    if (std::ranges::binary_search(chain.members, at)) {
      replaced.insert(block_[at].store.buffer);
    } else {
      stages.push_back(block_[at]);
    }
  }
  for (Index number = 0; number < count(chain); ++number) {
    const ChainSlice part = slice(chain, number);
    std::map<int, int> standing_for;
    for (const int whole : replaced) {
      // A load that this slice never makes still names a buffer.
      const auto box = part.temporaries.find(whole);
      Buffer buffer = buffers_[whole];
      buffer.name += ".slice" + std::to_string(number);
      buffer.shape =
          box != part.temporaries.end() ? box->second.extents() : Shape(buffer.shape.size(), 1);
      standing_for[whole] = static_cast<int>(buffers_.size());
      buffers_.push_back(std::move(buffer));
    }
    for (const auto& [at, points] : part.points) {
      for_each_access(stages.emplace_back(restricted(block_[at], points)), [&](Access& access) {
        if (!replaced.contains(access.buffer)) return;
        if (const auto box = part.temporaries.find(access.buffer); box != part.temporaries.end()) {
          for (std::size_t axis = 0; axis < access.index.size(); ++axis)
            access.index[axis] = access.index[axis] - box->second.begin[axis];
        }
        access.buffer = standing_for.at(access.buffer);
      });
    }
  }
  for (const int whole : replaced) buffers_[whole].shape = {0};
  const auto after = block_.erase(block_.begin() + chain.first, block_.begin() + chain.sink + 1);
  block_.insert(after, stages.begin(), stages.end());
  return chain.first + static_cast<int>(stages.size());
}

}  // namespace tilewright::detail
