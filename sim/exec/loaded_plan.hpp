// A plan, loaded onto simulated tiles. Each computes from its own memory alone, and bytes pass
// between tiles only in the exchange at the start of a phase, or through the windows of a stream.
#pragma once

#include "graph/exec/executor.hpp"
#include "mapping/cost/cost.hpp"
#include "sim/exec/relays.hpp"
#include "sim/exec/stage_code.hpp"
#include "sim/exec/stream_code.hpp"
#include "sim/exec/tile_memory.hpp"

namespace tilewright::detail {

// What really happened in a run.
struct Tally {
  BlockCounts counts;
  Index exchange_bytes = 0;
  bool index_fault = false;
};

class LoadedPlan final : StepRunner, Memories {
 public:
  // With `resident`, it works on that plan's variables. The arguments must outlive it.
  LoadedPlan(const Plan&, const Hardware&, const LoadedPlan* resident = nullptr);

  Tally run(const std::vector<Step>&, Index times, const Streams&);
  void read(int buffer, const Box&, std::byte* bytes) const;
  void write(int buffer, const Box&, const std::byte* bytes);

  // [tile], over the blocks that the steps may run.
  [[nodiscard]] std::vector<Index> peak_bytes(const std::vector<Step>&) const;

 private:
  struct Tile {
    Shard shard;  // its local buffers alone, once the code is made
    TileMemory memory;
  };
  struct TilePhase {
    // Those that the phase could spoil come before any tile computes. The others wait until this
    // one does, so that what they bring is still in the host's cache.
    std::vector<BoxCopy> early_copies, late_copies;
    Index bytes_received = 0;
    std::vector<StageCode> stages;
  };
  struct PhaseCode {
    std::vector<TilePhase> tiles;  // those with anything to do
    bool exchanges = false;
    std::unique_ptr<const StreamCode> stream;  // in place of all that
    Index moment = 0;                          // at which the stream's windows are reserved
    std::vector<StreamTape> tapes;             // one for each of the stream's tiles
  };

  [[nodiscard]] TilePhase translate(Index place, const LocalPhase&, const Relays&,
                                    const std::vector<bool>& is_steady) const;
  static void exchange(const PhaseCode&);
  void compute(const PhaseCode&);
  void run_stream(PhaseCode&);
  [[nodiscard]] HeldArray holding(int buffer, const Box&, Index tile) const override;

  void run_block(int block) override;
  bool is_true(int buffer) override;
  bool holds(const Step& test) override;
  void stream(const Step&) override;

  const Plan& plan_;
  const Core& core_;
  std::vector<std::unique_ptr<Tile>> tiles_;  // [place]; null where it has no part in the plan
  DramArrays dram_;
  std::vector<std::vector<PhaseCode>> blocks_;
  Tally tally_;
  const Streams* streams_ = nullptr;
};

}  // namespace tilewright::detail
