// The processes of a job, and the ways in which they talk. Nothing here names MPI.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>

#include <tilewright/types.hpp>

namespace tilewright::detail {

using Bytes = std::vector<std::byte>;

// Thrown on every rank at once, so it need not be passed on to the others.
class SharedError : public Error {
 public:
  using Error::Error;
};

// A transfer that is set up once and started many times. Its memory must outlive it.
class Request {
 public:
  virtual ~Request() = default;
  virtual void start() = 0;
  virtual bool is_done() = 0;  // never blocks, and moves every transfer along; true when idle
};

// Calls are collective unless they say otherwise. checked_max and all_equal are checked
// all-reduces: they also carry each rank's status. A rank that fails goes straight to one, so any
// other collective call must directly follow one, with nothing between that can fail.
class Communicator {
 public:
  virtual ~Communicator() = default;  // waits for nobody; the others' next checked call fails

  [[nodiscard]] virtual int rank() const = 0;
  [[nodiscard]] virtual int size() const = 0;
  [[nodiscard]] virtual int rank_on_node() const = 0;

  // The largest `value` of all ranks. If any passes a failure, has left, or passes another
  // `purpose` than the rest, all throw a SharedError that starts with `op`. A rank that passes a
  // failure returns instead, to throw its own.
  virtual Index checked_max(std::string_view op, std::size_t purpose, Index value = 0,
                            const std::string* failure = nullptr) = 0;
  // With the same checks, whether all pass the same `value`, which is not negative.
  virtual bool all_equal(std::string_view op, std::size_t purpose, Index value) = 0;

  virtual std::shared_ptr<Communicator> duplicate() = 0;
  virtual std::vector<Bytes> all_to_all(const std::vector<Bytes>& to_each) = 0;
  virtual void broadcast(std::span<std::byte>, int root) = 0;

  // Not collective. Messages between two ranks arrive in order, whatever their size.
  virtual std::unique_ptr<Request> sending(std::span<const std::byte>, int to) = 0;
  virtual std::unique_ptr<Request> receiving(std::span<std::byte>, int from) = 0;
  // Starting it is collective. Rank r gives [offsets[r], offsets[r + 1]) and gets the rest.
  virtual std::unique_ptr<Request> all_gathering(std::span<std::byte>, const Shape& offsets) = 0;
};

std::shared_ptr<Communicator> lone_communicator();  // this process alone; it needs no MPI

// Polls, and soon sleeps between polls: a CPU device may need this very core.
void wait_until(const std::function<bool()>& is_done);
void complete(Request&);  // starts it and waits

std::vector<Bytes> all_gather(Communicator&, const Bytes& mine);

// Runs `action`, with an Error in place of bad_alloc.
void within_memory(std::string_view op, const std::function<void()>& action);

// Runs `action` on every rank. If it throws on any, it throws on all.
void run_collectively(Communicator&, std::string_view op, const std::function<void()>& action);

// Identifies a checked all-reduce, so that ranks which have reached different ones notice.
inline std::size_t purpose_of(std::string_view words) {
  return std::hash<std::string_view>()(words);
}

}  // namespace tilewright::detail
