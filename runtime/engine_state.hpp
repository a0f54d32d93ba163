// What lies behind every Engine.
#pragma once

#include <atomic>
#include <unordered_map>
#include <unordered_set>

#include <tilewright/engine.hpp>
#include "runtime/comm/communicator.hpp"
#include "runtime/exactness.hpp"
#include "runtime/host/connections.hpp"

namespace tilewright::detail {

class Profiler;

struct EngineState {
  EngineState(const Graph&, const Options&);

  std::uint64_t graph;
  std::unordered_set<NodePtr> variables;  // those that the graph had when it was compiled
  std::map<std::string, NodePtr, std::less<>> named;  // as in Dataflow
  std::map<std::string, StatementPtr, std::less<>> programs;
  Connections connections;
  std::shared_ptr<Communicator> ranks;  // the engine's own
  std::unique_ptr<Executor> executor;
  std::optional<Schedule> schedule;    // that the OpenCL backend took
  std::shared_ptr<Profiler> profiler;  // when runs are profiled
  Exactness exactness;
  // Of the variables that this rank holds whole, what write_local has changed since the last check.
  std::unordered_map<const Node*, Box> written_alone;
  std::atomic<bool> busy = false;
};

// Collective. An Error if write_local has left the ranks with different copies of one variable.
void check_copies_agree(std::string_view op, EngineState&);

// Holds an engine for one public call. A moved-from engine and a second call at the same time, such
// as one from a stream's callback, are Errors.
class EngineCall {
 public:
  EngineCall(std::string_view op, const std::unique_ptr<EngineState>&);
  EngineCall(const EngineCall&) = delete;
  EngineCall& operator=(const EngineCall&) = delete;
  ~EngineCall() { state_->busy = false; }

  EngineState* operator->() const { return state_; }
  [[nodiscard]] std::string_view op() const { return op_; }

  // The body of a collective call: what one rank throws, all throw.
  void on_all_ranks(const std::function<void()>& action) const {
    run_collectively(*state_->ranks, op_, [&] {
      check_copies_agree(op_, *state_);
      action();
    });
  }

  // The tensor's node, once it is known that this engine can read it, or write it.
  [[nodiscard]] NodePtr readable(const Tensor&) const;
  [[nodiscard]] NodePtr writable(const Tensor&) const;

 private:
  std::string_view op_;
  EngineState* state_;
};

// The node of a view that every rank has named, and that can be written.
NodePtr agreed_destination(const EngineCall&, const Tensor& view);
// `values` have the view's dtype.
void upload(Executor&, const NodePtr& view, const std::byte* values);
// To every rank, or to `root` alone; then the others give no `values`.
void download(const EngineCall&, const NodePtr&, HostType to, std::byte* values,
              std::optional<int> root = {});

void check_count(std::string_view op, const Node&, std::size_t host_values);
std::vector<Range> ranges_of(const Box&);

}  // namespace tilewright::detail
