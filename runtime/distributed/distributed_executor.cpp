#include "runtime/distributed/distributed_executor.hpp"

#include <algorithm>
#include <functional>
#include <optional>
#include <unordered_map>
#include <utility>

#include "codegen/halo_depths.hpp"
#include "mapping/devices/places.hpp"
#include "runtime/distributed/distributed_plan.hpp"
#include "runtime/host/host_program_cache.hpp"
#include "runtime/opencl/build.hpp"

namespace tilewright::detail {
namespace {

template <class T>
std::vector<T> each_repeated(const std::vector<T>& values, Index times) {
  std::vector<T> repeated;
  for (const T& value : values) repeated.insert(repeated.end(), times, value);
  return repeated;
}

// With a device and a weight for each of this rank's places.
DeviceOptions options_by_place(DeviceOptions options, const Communicator& ranks) {
  options.ranks = {};
  if (options.devices.empty()) options.devices = {default_device(ranks.rank_on_node())};
  options.weights.resize(options.devices.size(), 1.0);
  options.devices = each_repeated(options.devices, options.boxes);
  options.weights = each_repeated(options.weights, options.boxes);
  return options;
}

// Returns the weights of all places, and notes which of them each rank has.
std::vector<double> gather_weights(RankContext& context, const std::vector<double>& own) {
  const std::span<const std::byte> mine = std::as_bytes(std::span(own));
  context.ranks.checked_max("Engine", purpose_of("devices"));
  std::vector<double> weights;
  for (const Bytes& bytes : all_gather(context.ranks, {mine.begin(), mine.end()})) {
    weights.resize(weights.size() + bytes.size() / sizeof(double));
    std::ranges::copy_backward(bytes, std::as_writable_bytes(std::span(weights)).end());
    context.places.firsts.push_back(std::ssize(weights));
  }
  return weights;
}

std::vector<Shape> all_to_all_of_indices(Communicator& ranks, const std::vector<Shape>& to_each) {
  std::vector<Bytes> sent;
  for (const Shape& indices : to_each) {
    const std::span<const std::byte> bytes = std::as_bytes(std::span(indices));
    sent.emplace_back(bytes.begin(), bytes.end());
  }
  ranks.checked_max("Engine", purpose_of("requests"));
  std::vector<Shape> from_each;
  for (const Bytes& bytes : ranks.all_to_all(sent)) {
    Shape& indices = from_each.emplace_back(bytes.size() / sizeof(Index));
    std::ranges::copy(bytes, std::as_writable_bytes(std::span(indices)).begin());
  }
  return from_each;
}

// On a CPU device of one core, the same core computes and moves the messages.
bool gains_from_overlap(const DeviceOptions& options) {
  return options.overlap && std::ranges::any_of(options.devices, [](int number) {
           const DeviceTraits& device = open_device(number).traits;
           return device.kind == DeviceKind::gpu || device.compute_units > 1;
         });
}

class DistributedExecutor final : public Executor {
 public:
  DistributedExecutor(const Graph& graph, const DeviceOptions& given, Communicator& ranks)
      : context_{ranks, {}},
        host_options_(for_host_programs(given)),
        host_programs_(graph, ranks,
                       std::bind_front(&DistributedExecutor::compile_host_program, this)) {
    Lowered lowered = lower(dataflow_of(graph));
    places_ = device_places(graph, lowered, gather_weights(context_, given.weights));
    Plan plan = partition(std::move(lowered), places_);
    std::set<int> repeated = repeated_blocks(plan.programs), hoisting = repeated;
    DeferredLoops deferred = defer_lookups(plan, repeated);
    for (const auto& [block, loop] : deferred) {
      repeated.erase(block);
      repeated.insert(loop.head);
      hoisting.insert({loop.head, loop.tail});
    }
    RankProgram program =
        rank_program(plan, std::move(hoisting), depths_for(plan, repeated, given), nullptr);
    program.deferred_loops = std::move(deferred);
    plan_ = std::make_unique<DistributedPlan>(std::move(plan), std::move(program), context_, given);
    for (const NodePtr& variable : dataflow_of(graph).variables) {
      buffers_.emplace(variable.get(), buffers_.size());
    }
  }

  void run(const std::string& program, Index times, const Streams& streams) override {
    plan_->run(program, times, streams, {});
  }
  void run_once(const StatementPtr& program, const Streams& streams) override {
    host_programs_.run(program, streams);
  }

  void read(const Node& variable, const Box& box, std::byte* bytes) override {
    plan_->gather(buffers_.at(&variable), box, std::nullopt, bytes);
  }
  void write(const Node& variable, const Box& box, const std::byte* bytes) override {
    plan_->write_local(buffers_.at(&variable), box, bytes);
  }

  [[nodiscard]] std::vector<Box> local_boxes(const Node& variable) const override {
    return plan_->local_boxes(buffers_.at(&variable));
  }
  void read_local(const Node& variable, const Box& box, std::byte* bytes) override {
    plan_->read_local(buffers_.at(&variable), box, bytes);
  }

  std::vector<DeviceArray> lend(const Node& variable) override {
    return plan_->lend(buffers_.at(&variable));
  }

  void gather(const Node& variable, const Box& box, int root, std::byte* bytes) override {
    plan_->gather(buffers_.at(&variable), box, root, bytes);
  }
  void gather_once(const StatementPtr& program, int root, const Streams& streams) override {
    host_programs_.run(program, streams, root);
  }

  [[nodiscard]] tilewright::Traffic traffic() const override { return plan_->traffic(); }

 private:
  Depths depths_for(const Plan& plan, const std::set<int>& repeated,
                    const DeviceOptions& options) const {
    std::vector<DeviceTraits> devices;
    for (const int number : options.devices) devices.push_back(open_device(number).traits);
    const auto max_over_ranks = [&](Index value) {
      return context_.ranks.checked_max("Engine", purpose_of("depth"), value);
    };
    return choose_depths(plan, repeated,
                         {.first_place = context_.first_place(),
                          .devices = std::move(devices),
                          .schedule = options.schedule,
                          .exact = options.exact,
                          .follows_tiles = options.tiles_of != nullptr,
                          .max_over_ranks = max_over_ranks,
                          .decisions = options.profiler->decisions,
                          .notes = options.profiler->notes});
  }

  RankProgram rank_program(const Plan& plan, std::set<int> repeated, Depths depths,
                           const RankProgram* resident) const {
    return rank_program_of(plan, {context_.places, context_.ranks.rank(),
                                  std::bind_front(all_to_all_of_indices, std::ref(context_.ranks)),
                                  gains_from_overlap(host_options_), std::move(repeated),
                                  std::move(depths), resident});
  }

  std::shared_ptr<DevicePlan> compile_host_program(const Dataflow& dataflow) {
    Plan plan = partition(lower(dataflow), places_);
    if (context_.ranks.size() > 1) context_.ranks.checked_max("Engine", purpose_of(text(plan)));
    RankProgram program = rank_program(plan, {}, {}, &plan_->program());
    return std::make_shared<DistributedPlan>(std::move(plan), std::move(program), context_,
                                             host_options_, plan_.get());
  }

  RankContext context_;
  DeviceOptions host_options_;
  std::unordered_map<const Node*, int> buffers_;
  Places places_;
  std::unique_ptr<DistributedPlan> plan_;
  HostProgramCache host_programs_;
};

}  // namespace

std::unique_ptr<Executor> make_distributed_executor(const Graph& graph,
                                                    const DeviceOptions& options,
                                                    Communicator& ranks) {
  return std::make_unique<DistributedExecutor>(graph, options_by_place(options, ranks), ranks);
}

}  // namespace tilewright::detail
