// What lies behind every Engine.
#pragma once

#include <atomic>
#include <unordered_set>

#include <tilewright/engine.hpp>
#include "runtime/communicator.hpp"
#include "runtime/connections.hpp"

namespace tilewright::detail {

class Journal;

struct EngineState {
  EngineState(const Graph&, const Options&);

  std::uint64_t graph;
  std::unordered_set<NodePtr> variables;  // those that the graph had when it was compiled
  std::map<std::string, StatementPtr, std::less<>> programs;
  Connections connections;
  std::shared_ptr<Communicator> ranks;  // the engine's own
  std::unique_ptr<Machine> machine;
  std::optional<Schedule> schedule;  // that the OpenCL backend took
  std::shared_ptr<Journal> journal;  // when runs are profiled
  std::atomic<bool> busy = false;
};

// Holds an engine for one public call. A moved-from engine and a second call at the same time, such
// as one from a stream's callback, are Errors.
class EngineCall {
 public:
  EngineCall(std::string_view op, const std::unique_ptr<EngineState>&);
  EngineCall(const EngineCall&) = delete;
  EngineCall& operator=(const EngineCall&) = delete;
  ~EngineCall() { state_->busy = false; }

  EngineState* operator->() const { return state_; }

  // The body of a collective call: what one rank throws, all throw.
  void on_all_ranks(const std::function<void()>& work) const {
    together(*state_->ranks, op_, work);
  }

  // The tensor's node, once it is known that this engine can read it, or write it.
  [[nodiscard]] NodePtr readable(const Tensor&) const;
  [[nodiscard]] NodePtr writable(const Tensor&) const;

 private:
  std::string_view op_;
  EngineState* state_;
};

void check_count(std::string_view op, const Node&, std::size_t host_values);

}  // namespace tilewright::detail
