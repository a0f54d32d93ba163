#include "mapping/network/slice_chains.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "graph/stage/dependence.hpp"
#include "mapping/network/chain.hpp"
#include "mapping/network/rough_cost.hpp"

namespace tilewright::detail {
namespace {

constexpr Index most_chain_slices = 256, most_micro_batches = 32;

// The depths of a slice that are worth trying, falling. Equal slices are planned only once.
Shape depths_for(Index extent, Index most_slices) {
  Shape depths;
  for (Index slices = 2, last = 1; slices <= std::min(extent, most_slices); ++slices) {
    const bool is_due = extent % slices == 0 ? 4 * slices >= 5 * last : 2 * slices >= 5 * last;
    if (!is_due && slices < extent) continue;
    if (depths.empty() || depths.back() != ceil_div(extent, slices))
      depths.push_back(ceil_div(extent, slices));
    last = slices;
  }
  return depths;
}

// The chains of one block, as it is now.
class ChainChooser {
 public:
  ChainChooser(std::vector<Stage>& block, std::vector<Buffer>& buffers,
               const std::vector<bool>& is_shared, const Hardware& hardware)
      : block_(block),
        buffers_(buffers),
        hardware_(hardware),
        uses_(block, is_shared),
        slicer_(block, buffers, uses_),
        live_(block.size() + 1),
        carried_(block.size() + 1) {
    for (const auto& [buffer, uses] : uses_.of_buffer) {
      const double bytes = on_a_tile(buffer, product(buffers[buffer].shape));
      live_[uses.first()] += bytes;
      carried_[uses.first() + 1] += bytes;
      for (std::vector<double>* sums : {&live_, &carried_}) (*sums)[uses.last() + 1] -= bytes;
    }
    for (std::vector<double>* sums : {&live_, &carried_})
      std::partial_sum(sums->begin(), sums->end(), sums->begin());
  }

  // The first chain from `from` on that takes a stage with more than `bytes` below that.
  std::optional<Chain> to_fit(int from, double bytes) {
    for (int at = from; at < std::ssize(block_); ++at) {
      if (live_[at] <= bytes) continue;
      std::optional<Chain> chain = around(at, from, bytes);
      falls_short = falls_short || !chain || peak_of(*chain, middle_of(*chain)) > bytes;
      if (chain) return chain;
      while (live_[at + 1] > bytes && live_[at + 1] < 1.25 * live_[at]) ++at;
    }
    return std::nullopt;
  }

  // One chain through all of the block, with the fewest slices that take it below `bytes`.
  std::optional<Chain> all_to_fit(double bytes) {
    std::optional<Chain> best;
    for_each_chain(0, static_cast<int>(block_.size()) - 1, most_chain_slices,
                   [&](const Chain& chain) {
                     const bool fits = peak_of(chain, middle_of(chain)) <= bytes;
                     if (fits && (!best || slicer_.count(chain) < slicer_.count(*best)) &&
                         slicer_.is_safe(chain))
                       best = chain;
                     return !fits;
                   });
    return best;
  }

  std::optional<Chain> micro_batches(double bytes) {
    const int sink = static_cast<int>(block_.size()) - 1;
    std::optional<Chain> best;
    double least = 0;
    for (int at = 0; at <= sink; ++at) least += cost_of(at).cycles();
    least *= 0.9;  // for what rough costs miss
    for_each_chain(0, sink, most_micro_batches, [&](const Chain& chain) {
      std::map<Index, double> of_chip;
      double latency = 0, before = 0, period = 0;
      for (const auto& [at, points] : middle_of(chain).points) {
        const double cycles = cost_of(at).cycles(points);
        const Index chip =
            block_[at].tiles.value_or(TileRange()).first / hardware_.tiles_per_device;
        latency += cycles;
        period = std::max(period, of_chip[chip] += cycles);
      }
      for (int at = 0; at < sink; ++at)
        before += std::ranges::binary_search(chain.members, at) ? 0 : cost_of(at).cycles();
      const double cycles =
          before + latency + period * static_cast<double>(slicer_.count(chain) - 1);
      if (cycles < least && slicer_.is_safe(chain))
        std::tie(least, best) = std::pair(cycles, chain);
      return true;
    });
    // Thinner ones plan far quicker than would slices within each of them.
    if (!best || peak_of(*best, middle_of(*best)) <= bytes) return best;
    const std::optional<Chain> thinner = all_to_fit(bytes);
    return thinner && thinner->loop == best->loop ? thinner : best;
  }

  int apply(const Chain& chain, SlicedAxes& axes) {
    for (const auto& [at, points] : middle_of(chain).points) {
      for_each_access(block_[at], [&](const Access& access) {
        const Shape& shape = buffers_[access.buffer].shape;
        const bool is_result = at == chain.sink && &access == &block_[at].store;
        if (!is_result && !buffers_[access.buffer].storage) return;
        const auto part = touched_box(access, shape, points);
        const auto all = touched_box(access, shape, Box::whole(block_[at].extents));
        for (int axis = 0; part && all && axis < std::ssize(shape); ++axis) {
          if (part->extents()[axis] * 3 <= all->extents()[axis] * 2)
            axes.try_emplace(access.buffer, axis);
        }
      });
    }
    return slicer_.apply(chain);
  }

  bool falls_short = false;  // whether `to_fit` has left a stage above its bytes

 private:
  [[nodiscard]] double on_a_tile(int buffer, Index elements) const {
    if (buffers_[buffer].is_off_chip()) return 0;
    return static_cast<double>(elements) * static_cast<double>(size_of(buffers_[buffer].dtype)) /
           tiles_of(block_[uses_.of_buffer.at(buffer).first()], hardware_);
  }

  const RoughCost& cost_of(int at) {
    return costs_.try_emplace(at, block_[at], buffers_, hardware_).first->second;
  }

  [[nodiscard]] ChainSlice middle_of(const Chain& chain) const {
    return slicer_.slice(chain, (slicer_.count(chain) - 1) / 2);
  }

  // For each loop, with more and more slices while `visit` returns true.
  void for_each_chain(int first, int sink, Index most_slices, const auto& visit) const {
    for (int loop = 0; loop < block_[sink].parallel; ++loop) {
      std::optional<Chain> chain = slicer_.chain(first, sink, loop);
      if (!chain || chain->members.size() < 2) continue;
      for (const Index depth : depths_for(block_[sink].extents[loop], most_slices)) {
        chain->depth = depth;
        if (!visit(*chain)) break;
      }
    }
  }

  // The nearest positions in that direction before which less is carried than before their
  // neighbours: the borders between layers.
  [[nodiscard]] std::vector<int> borders(int from, int to, double bytes) const {
    constexpr std::size_t most = 4;
    constexpr int farthest = 400;
    const int step = to >= from ? 1 : -1;
    std::vector<int> found;
    for (int at = from; found.size() < most && std::abs(at - from) < farthest; at += step) {
      const bool is_least =
          at == to || (carried_[at] <= carried_[at - 1] && carried_[at] <= carried_[at + 1]);
      if (is_least && (carried_[at] < bytes || at == to)) found.push_back(at);
      if (at == to) break;
    }
    return found;
  }

  // The most bytes of temporaries on a tile, from the chain's first stage to its last slice.
  [[nodiscard]] double peak_of(const Chain& chain, const ChainSlice& slice) const {
    const auto is_member = [&](int at) { return std::ranges::binary_search(chain.members, at); };
    std::vector<double> before(chain.sink - chain.first + 2), within = before;
    double whole = 0;
    for (const auto& [buffer, uses] : uses_.of_buffer) {
      if (uses.first() > chain.sink || uses.last() < chain.first) continue;
      const auto box = slice.temporaries.find(buffer);
      const bool is_sliced = box != slice.temporaries.end();
      const double bytes =
          on_a_tile(buffer, is_sliced ? box->second.volume() : product(buffers_[buffer].shape));
      const bool lasts =
          !is_sliced && (uses.last() >= chain.sink || std::ranges::any_of(uses.readers, is_member));
      whole += lasts ? bytes : 0;
      if (!is_sliced && uses.first() == chain.sink) continue;
      std::vector<double>& changes = is_sliced ? within : before;
      changes[std::max(uses.first() - chain.first, 0)] += bytes;
      changes[(lasts ? chain.sink : uses.last()) + 1 - chain.first] -= bytes;
    }
    for (std::vector<double>* sums : {&before, &within})
      std::partial_sum(sums->begin(), sums->end(), sums->begin());
    return std::max(std::ranges::max(before), whole + std::ranges::max(within));
  }

  std::optional<Chain> around(int peak, int from, double bytes) {
    std::optional<Chain> best;
    // Of those that fit, the one that adds fewest cycles. Else the smallest, by a wide margin.
    constexpr double margin = 0.8;
    double smallest = margin * live_[peak], cheapest = std::numeric_limits<double>::infinity();
    for (const int end : borders(peak + 1, static_cast<int>(block_.size()), bytes)) {
      for (const int first : borders(peak, from, bytes)) {
        for_each_chain(first, end - 1, most_chain_slices, [&](const Chain& chain) {
          const ChainSlice slice = middle_of(chain);
          const double needed = peak_of(chain, slice);
          const auto slices = static_cast<double>(slicer_.count(chain));
          double added = 0;
          for (const auto& [at, points] : slice.points)
            added += slices * cost_of(at).cycles(points) - cost_of(at).cycles();
          const bool fits = needed <= bytes;
          const bool is_better = fits ? added < cheapest : smallest > bytes && needed < smallest;
          if (is_better && slicer_.is_safe(chain)) {
            best = chain;
            smallest = fits ? 0 : std::max(margin * needed, std::nextafter(bytes, needed));
            if (fits) cheapest = added;
          }
          return !fits && added < cheapest;
        });
      }
    }
    return best;
  }

  std::vector<Stage>& block_;
  std::vector<Buffer>& buffers_;
  const Hardware& hardware_;
  BlockUses uses_;
  ChainSlicer slicer_;
  // [position]: the bytes of temporaries on a tile during the stage, and just before it.
  std::vector<double> live_, carried_;
  std::map<int, RoughCost> costs_;  // [position]
};

struct BeforeSlicing {
  std::vector<Stage> block;
  std::vector<Buffer> buffers;
  SlicedAxes axes;
};

}  // namespace

void slice_to_fit(Lowered& lowered, double bytes, const Hardware& hardware, SlicedAxes& axes) {
  const std::vector<bool> is_shared = shared_buffers(lowered);
  for (std::vector<Stage>& block : lowered.blocks) {
    std::optional<BeforeSlicing> before;
    bool has_fallen_short = false;
    for (int from = 0; from < std::ssize(block);) {
      ChainChooser chooser(block, lowered.buffers, is_shared, hardware);
      const std::optional<Chain> chain = chooser.to_fit(from, bytes);
      if (!before && (chain || chooser.falls_short)) before = {block, lowered.buffers, axes};
      // What passes between short chains is whole, and may itself be too large.
      if (chooser.falls_short && !std::exchange(has_fallen_short, true)) {
        ChainChooser anew(before->block, before->buffers, is_shared, hardware);
        if (const std::optional<Chain> all = anew.all_to_fit(bytes)) {
          anew.apply(*all, before->axes);
          std::tie(block, lowered.buffers, axes) =
              std::tie(before->block, before->buffers, before->axes);
          break;
        }
      }
      if (!chain) break;
      from = chooser.apply(*chain, axes);
    }
  }
}

void slice_into_micro_batches(Lowered& lowered, double bytes, const Hardware& hardware,
                              SlicedAxes& axes) {
  const std::vector<bool> is_shared = shared_buffers(lowered);
  for (std::vector<Stage>& block : lowered.blocks) {
    const auto is_like_first = [&](const Stage& stage) { return stage.tiles == block[0].tiles; };
    if (hardware.devices == 1 || std::ranges::all_of(block, is_like_first)) continue;
    ChainChooser chooser(block, lowered.buffers, is_shared, hardware);
    if (const std::optional<Chain> chain = chooser.micro_batches(bytes))
      chooser.apply(*chain, axes);
  }
}

}  // namespace tilewright::detail
