#include "mapping/network/spill.hpp"

#include <algorithm>
#include <limits>
#include <numeric>
#include <optional>
#include <utility>

#include "graph/base/error.hpp"
#include "mapping/cost/block_weights.hpp"
#include "mapping/layout/pins.hpp"
#include "mapping/partition/lifetimes.hpp"
#include "mapping/partition/streams.hpp"

namespace tilewright::detail {
namespace {

class Spiller {
 public:
  Spiller(Lowered& lowered, const Layouts& pinned, const Hardware& hardware)
      : lowered_(lowered), hardware_(hardware), uses_(lowered.buffers.size()) {
    for (std::size_t buffer = 0; buffer < uses_.size(); ++buffer) {
      if (buffer < pinned.size() && pinned[buffer]) honour(pinned[buffer], buffer);
    }
    if (!hardware.has_dram()) return;
    find_uses();
    mark_streams();
  }

  void check_capacity() const {
    if (const double bytes = peak_of(Residence::dram).bytes; bytes > dram_bytes()) {
      const auto largest = std::ranges::max_element(lowered_.buffers, {}, [](const Buffer& one) {
        return one.memory == Residence::dram ? size_in_bytes(one) : 0;
      });
      fail(
          "map: {:.0f} bytes are to lie in DRAM, most of all '{}', but '{}' has {:.0f}; use more "
          "devices or smaller tensors",
          bytes, label_of(*largest), hardware_.name, dram_bytes());
    }
  }

  bool spill_down_to(double share) {
    bool has_spilled = false;
    double in_dram_already = peak_of(Residence::dram).bytes;
    for (Peak peak = peak_of(Residence::tiles); peak.bytes > share * tile_bytes();
         peak = peak_of(Residence::tiles)) {
      std::optional<std::size_t> best;
      for (std::size_t buffer = 0; buffer < uses_.size(); ++buffer) {
        const Use& use = uses_[buffer];
        const Buffer& array = lowered_.buffers[buffer];
        if (array.is_off_chip() || use.is_pinned || size_in_bytes(array) == 0) continue;
        if (!use.lifetime.includes(peak.moment) ||
            in_dram_already + size_in_bytes(array) > dram_bytes())
          continue;
        if (!best || price_of(buffer) < price_of(*best)) best = buffer;
      }
      if (!best) break;
      lowered_.buffers[*best].memory =
          uses_[*best].head != nullptr ? Residence::stream : Residence::dram;
      has_spilled = true;
      mark_streams();
      in_dram_already = peak_of(Residence::dram).bytes;
    }
    return has_spilled;
  }

 private:
  struct Use {
    Lifetime lifetime;  // in stages
    int block = -1, stages = 0;
    double passes = 0;  // of stages that touch it, in a run
    bool is_pinned = false;
    const Stage* head =
        nullptr;  // that makes it for the next stage alone, which can be its epilogue
  };
  struct Peak {
    double bytes;
    Index moment;
  };

  static double size_in_bytes(const Buffer& buffer) {
    return static_cast<double>(product(buffer.shape)) * static_cast<double>(size_of(buffer.dtype));
  }
  [[nodiscard]] double tile_bytes() const {
    return static_cast<double>(hardware_.tiles()) * static_cast<double>(hardware_.core.bytes);
  }
  [[nodiscard]] double dram_bytes() const {
    return static_cast<double>(hardware_.devices * hardware_.dram.channels) *
           static_cast<double>(hardware_.dram.channel_bytes);
  }

  void honour(const Distribution& pins, std::size_t buffer) {
    Buffer& array = lowered_.buffers[buffer];
    uses_[buffer].is_pinned = count_unmapped(pins) < product(array.shape);
    if (!is_in_dram(pins)) return;
    require_dram("map", fmt::format("'{}'", label_of(array)), hardware_);
    if (const Index last = pins.places().back(); is_on_a_tile(last)) {
      fail(
          "map: '{}' is partly in DRAM and partly on tile {}; put all of it in one or the other, "
          "or "
          "make it two variables",
          array.name, last);
    }
    array.memory = Residence::dram;
  }

  void find_uses() {
    const std::vector<double> weights =
        block_weights(lowered_.programs, lowered_.subprograms, lowered_.blocks.size());
    constexpr Lifetime throughout{0, std::numeric_limits<Index>::max()};
    for (int block = 0; block < std::ssize(lowered_.blocks); ++block) {
      for (const Stage& stage : lowered_.blocks[block]) {
        for_each_access(stage, [&](const Access& access) {
          Use& use = uses_[access.buffer];
          if (use.lifetime.last == moments_) return;
          const bool outlives_block = std::exchange(use.block, block) != block && use.stages > 0;
          use.lifetime = {outlives_block ? 0 : std::min(use.lifetime.first, moments_), moments_};
          use.passes += weights[block];
          ++use.stages;
        });
        ++moments_;
      }
    }
    for (std::size_t buffer = 0; buffer < uses_.size(); ++buffer) {
      if (lowered_.buffers[buffer].storage) uses_[buffer].lifetime = throughout;
    }
    for (const auto& [name, steps] : lowered_.programs) {
      for_each_step(steps, [&](const Step& step) {
        if (step.buffer >= 0) ++uses_[step.buffer].stages;  // the host's
      });
    }
    for (const std::vector<Stage>& block : lowered_.blocks) {
      for (std::size_t at = 0; at + 1 < block.size(); ++at) {
        const int buffer = block[at].store.buffer;
        Use& use = uses_[buffer];
        if (use.stages == 2 && !use.is_pinned && block[at].combiner &&
            !lowered_.buffers[buffer].storage &&
            can_be_epilogue(block[at], block[at + 1], lowered_.buffers)) {
          use.head = &block[at];
        }
      }
    }
  }

  // Where a reduction or its epilogue is streamed anyway, what passes between them is never whole.
  void mark_streams() {
    for (std::size_t buffer = 0; buffer < uses_.size(); ++buffer) {
      const Stage* head = uses_[buffer].head;
      if (head != nullptr &&
          (touches_dram(head[0], lowered_.buffers) || touches_dram(head[1], lowered_.buffers)))
        lowered_.buffers[buffer].memory = Residence::stream;
    }
  }

  [[nodiscard]] Peak peak_of(Residence memory) const {
    std::vector<double> live(moments_ + 2);
    for (std::size_t buffer = 0; buffer < uses_.size(); ++buffer) {
      const auto [first, last] = uses_[buffer].lifetime;
      if (lowered_.buffers[buffer].memory != memory || first > last) continue;
      live[first] += size_in_bytes(lowered_.buffers[buffer]);
      live[std::min(last, moments_) + 1] -= size_in_bytes(lowered_.buffers[buffer]);
    }
    std::partial_sum(live.begin(), live.end(), live.begin());
    const auto peak = std::max_element(live.begin(), live.end() - 1);
    return {*peak, peak - live.begin()};
  }

  // Traffic for each byte that is freed. Each stream also has a start, which small buffers never
  // repay.
  [[nodiscard]] double price_of(std::size_t buffer) const {
    constexpr double bytes_of_a_start = 1 << 18;
    const Use& use = uses_[buffer];
    return (use.head != nullptr ? 0 : use.passes) *
           (1 + bytes_of_a_start / size_in_bytes(lowered_.buffers[buffer]));
  }

  Lowered& lowered_;
  const Hardware& hardware_;
  std::vector<Use> uses_;  // [buffer]
  Index moments_ = 0;
};

}  // namespace

void honour_dram_pins(Lowered& lowered, const Layouts& pinned, const Hardware& hardware) {
  Spiller(lowered, pinned, hardware).check_capacity();
}

bool spill(Lowered& lowered, const Layouts& pinned, double share, const Hardware& hardware) {
  return hardware.has_dram() && Spiller(lowered, pinned, hardware).spill_down_to(share);
}

Layouts without_dram(Layouts pinned, const std::vector<Buffer>& buffers) {
  for (std::size_t buffer = 0; buffer < pinned.size(); ++buffer) {
    const Buffer& array = buffers[buffer];
    if (!array.is_off_chip()) continue;
    pinned[buffer] =
        array.storage ? Distribution::on_one_place(array.shape, unmapped) : Distribution();
  }
  return pinned;
}

void explain_dram(const Plan& plan, const Layouts& pinned, std::map<int, Reason>& reasons) {
  for (int buffer = 0; buffer < std::ssize(pinned); ++buffer) {
    const Residence memory = plan.buffers[buffer].memory;
    if (memory == Residence::stream) {
      reasons[buffer].why = "never whole: the next stage takes it chunk by chunk";
    } else if (memory == Residence::dram) {
      const bool is_pinned = pinned[buffer] && is_in_dram(pinned[buffer]);
      reasons[buffer] = {is_pinned ? "mapped to DRAM by the program"
                                   : "spilled to DRAM, since the tiles need the room"};
    }
  }
}

Distribution placement_of(const Plan& plan, int buffer) {
  const Buffer& array = plan.buffers[buffer];
  return array.is_off_chip() ? Distribution::on_one_place(array.shape, in_dram)
                             : plan.distributions[buffer];
}

}  // namespace tilewright::detail
