// Runs a rank's program on its devices, and carries its messages.
#pragma once

#include <exception>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "mapping/devices/rank_program.hpp"
#include "runtime/distributed/exchanger.hpp"
#include "runtime/distributed/place_device.hpp"
#include "runtime/distributed/rank_context.hpp"
#include "runtime/host/device_plan.hpp"

namespace tilewright::detail {

// `run` and `gather` are collective, and must run under run_collectively().
class DistributedPlan final : public DevicePlan {
 public:
  // The options name a device for each shard. With `resident`, the variables are that plan's.
  DistributedPlan(Plan, RankProgram, const RankContext&, const DeviceOptions&,
                  const DistributedPlan* resident = nullptr);

  void run(const std::string& program, Index times, const Streams&,
           std::optional<int> root) override;
  void gather(int buffer, const Box& box, std::optional<int> root, std::byte* bytes);

  [[nodiscard]] std::vector<Box> local_boxes(int buffer) const;
  [[nodiscard]] std::vector<DeviceArray> lend(int buffer);
  void read_local(int buffer, const Box& box, std::byte* bytes) override;
  void write_local(int buffer, const Box& box, const std::byte* bytes) override;

  [[nodiscard]] Index own_bytes() const override;
  [[nodiscard]] const RankProgram& program() const { return program_; }
  [[nodiscard]] const tilewright::Traffic& traffic() const { return traffic_; }  // of the last run

 private:
  void run_block(int block) override;
  void repeat_block(int block, Index times) override;
  bool is_true(int buffer) override;
  void stream(const Step&) override;

  void run_thin_passes(int block, Index times);
  void repeat_deferring(const DeferredLoop&, Index times);
  void repeat_locally(std::size_t phase, Index times);
  void run_deep_pass(const DeepPhases&, Index steps, bool is_first);
  void run_phase(std::size_t phase, const std::function<void()>& meanwhile = {});
  void exchange(std::size_t phase);
  bool drain();
  template <class Visit>
  void for_each_local_part(int buffer, const Box&, Visit);
  template <class Action>
  void on_devices(Action);
  void stop_at_any_failure();

  RankProgram program_;
  const RankContext& context_;
  std::shared_ptr<Profiler> profiler_;  // null for a host program
  std::vector<std::unique_ptr<PlaceDevice>> devices_;
  std::vector<const PackedView*> outboxes_, inboxes_;
  tilewright::Traffic traffic_;
  std::unique_ptr<Exchanger> exchanger_;

  // Of the run under way.
  const Streams* streams_ = nullptr;
  std::optional<int> root_;
  std::exception_ptr failure_;
};

}  // namespace tilewright::detail
