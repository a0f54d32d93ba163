// A module that has been compiled for one device, with the memory that it runs in.
#pragma once

#include <tilewright/opencl.hpp>
#include "runtime/opencl/buffer_too_large.hpp"
#include "runtime/opencl/build.hpp"
#include "runtime/opencl/lookahead.hpp"
#include "runtime/opencl/stopwatch.hpp"

namespace tilewright::detail {

// A swap changes the buffer, so whoever shares an array shares this handle.
struct Allocation : cl::Buffer {
  using cl::Buffer::Buffer;

  // Itself, with a sub-buffer made if it lies in a pool. Each of those slows the pool's launches.
  cl::Buffer& as_buffer();
  // Where its bytes start, for which it needs no buffer of its own.
  [[nodiscard]] std::pair<cl::Buffer, std::size_t> start() const;

  bool outlives_runs = false;
  cl::Buffer home;  // that holds the array again after each run: the user's, or its part of a pool
  cl::Buffer pool;
  cl_buffer_region in_pool = {};
};
using Memory = std::shared_ptr<Allocation>;

cl::CommandQueue make_queue(const OpenClDevice&, const Options&);

// Its calls throw cl::Error; see `checked`.
class Executable {
 public:
  // The first arrays use `resident`, where that is not null. Other visible arrays start as zeros.
  Executable(const OpenClDevice&, cl::CommandQueue, const Module&, const DeviceOptions&,
             std::vector<Memory> resident = {});

  void run(int routine, Index times = 1);  // enqueues it, and waits only when the queue grows long
  // Together these do what `run` does. The first enqueues the early launches of the first pass.
  void run_early(int routine, Index times);
  void run_late(int routine, Index times);
  [[nodiscard]] Index passes_per_launch(int routine) const;  // when it runs many times
  // A boolean of shape []. For a gated loop it may say true too often; see Lookahead.
  [[nodiscard]] bool holds(int condition);
  // Throws once an index has been out of range, so that no loop or stream goes on with wrong data.
  void stop_at_a_fault();
  // Waits for the queue. True when an index has been out of range since the last call.
  [[nodiscard]] bool finish();

  // `bytes` holds the box, row-major. Both wait.
  void read(int array, const Box&, std::byte* bytes);
  void write(int array, const Box&, const std::byte* bytes);

  [[nodiscard]] const Memory& memory(int array) const { return memory_[array]; }
  // For the user, who may keep it. The array holds `held` of its variable.
  [[nodiscard]] DeviceArray lend(int array, const Box& owned, const Box& held);
  [[nodiscard]] Index own_bytes() const { return own_bytes_; }  // that are not resident
  Stopwatch& stopwatch() { return stopwatch_; }

 private:
  struct Binding {
    cl::Kernel kernel;
    std::vector<cl_mem> buffers;
  };
  struct BoundLaunch {
    const Launch* launch;
    Binding now, before = {};  // two, since swapped arrays take turns
    std::string name = {};     // when it is profiled
    bool is_done = false;      // for good
  };

  Memory new_memory(Index size, std::size_t number, bool is_visible);
  void allocate_variables_early(const Module&, Index boxes);
  void allocate(const Module&, Index boxes);
  void send_arrays_home();
  [[nodiscard]] bool has_fault();
  Binding bind(const Launch&);
  void rebind(BoundLaunch&);
  void enqueue(BoundLaunch&);
  Index run_part_of_pass(int routine, Index times, bool is_early);  // gives the steps of the pass
  void time_kernel(const BoundLaunch&, const cl::Event&);

  const OpenClDevice& device_;
  cl::CommandQueue queue_;
  BuiltProgram build_;
  std::vector<Memory> memory_;  // [array]
  Memory pool_;
  Index own_bytes_ = 0;
  std::vector<std::vector<BoundLaunch>> routines_;
  cl::Buffer fault_;
  std::optional<Lookahead> lookahead_;
  Stopwatch stopwatch_;
  Index launches_ = 0;
  bool has_swapped_ = false;
  cl::Event milestone_;
};

// The median time of what `enqueue` gives the executable's device to do.
double seconds_of(Executable&, const std::function<void()>& enqueue);

}  // namespace tilewright::detail
