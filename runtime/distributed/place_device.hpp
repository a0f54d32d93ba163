// One shard's program on its device, with the staging buffers of its exchanges.
#pragma once

#include <memory>

#include <tilewright/opencl.hpp>
#include "mapping/devices/shard_program.hpp"
#include "runtime/opencl/device_options.hpp"

namespace tilewright::detail {

class PlaceDevice {
 public:
  // `device` is a position in devices(). The program must outlive this, and the module is its.
  // With `resident`, the variables are that one's.
  PlaceDevice(int device, const ShardProgram&, Module, const DeviceOptions&,
              const PlaceDevice* resident);
  PlaceDevice(const PlaceDevice&) = delete;
  PlaceDevice& operator=(const PlaceDevice&) = delete;
  ~PlaceDevice();

  // A phase with traffic takes these in order, and any other just `begin` and `end`.
  void begin(const PhaseProgram&);  // enqueues the packing, the outbox's download and the interior
  [[nodiscard]] bool has_packed() const;
  void wait_for_packing();        // then the outbox may be read, and the inbox written
  void end(const PhaseProgram&);  // enqueues the inbox's upload and the rest

  // Of a routine that exchanges nothing, or -1.
  void repeat(int routine, Index times);
  // The same in two parts, of which the first reads no deep halo that the routine writes.
  void repeat_early(int routine, Index times);
  void repeat_late(int routine, Index times);
  [[nodiscard]] Index passes_per_launch(int routine) const;

  [[nodiscard]] const PackedView& outbox() const;
  [[nodiscard]] const PackedView& inbox() const;

  // `bytes` holds `laid_out`, and `part` lies in both that and the array. Both wait.
  void read(int array, const Box& part, std::byte* bytes, const Box& laid_out);
  void write(int array, const Box& part, const std::byte* bytes, const Box& laid_out);

  [[nodiscard]] DeviceArray lend(int array);
  [[nodiscard]] Index own_bytes() const;  // that are not resident
  [[nodiscard]] bool finish();            // waits; true when an index has been out of range

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace tilewright::detail
