// The state of one group in the model of PTX, and what its instructions share.
#pragma once

#include <ucontext.h>

#include <array>
#include <deque>
#include <map>
#include <memory>
#include <set>
#include <string_view>

#include "tests/support/model/ptx_model.hpp"

namespace tilewright::testing::ptx {

using Word = std::uint64_t;

// One instruction of one work-item. Its operands are in the order of its text, without brackets.
struct Step {
  const std::vector<std::string>& opcode;  // between the dots
  std::vector<Word*> operands;

  [[nodiscard]] Word& operator[](std::size_t at) const { return *operands.at(at); }
  [[nodiscard]] bool has(std::string_view qualifier) const;
};
using Warp = std::array<const Step*, 32>;

struct Write {
  Word to;
  std::vector<std::byte> bytes;
};

struct WorkItem {
  ucontext_t context{};
  bool is_done = false;
  std::function<bool()> may_go_on;
  Word predicate = 0;
  std::vector<Write> copies;  // all that it has started
  std::size_t arrived = 0;
  std::vector<std::size_t> batch_ends;
};

struct WarpState {
  Warp steps{};
  int waiting = 0, meetings = 0;
  // What each batch of wgmma has read. The last is still open.
  std::deque<std::map<Word, std::array<std::byte, 16>>> batches{1};
};

struct Barrier {
  std::int64_t arrivals = 0, missing = 0, bytes = 0, phase = 0;
  std::vector<std::function<void()>> under_way;
};

struct Group {
  const Grid& grid;
  std::int64_t number;
  std::vector<WorkItem> items;
  std::vector<WarpState> warps;
  std::size_t running = 0, at_barrier = 0, barriers_passed = 0;
  std::map<Word, Barrier> barriers = {};
  std::set<Word> unfenced = {};  // vectors that cp.async has written since the last proxy fence
  std::string fault = {};
  ucontext_t scheduler = {};

  WorkItem& item() { return items[running]; }
  WarpState& warp() { return warps[running / 32]; }
  void require(bool holds, std::string_view otherwise);  // or else it never returns
  void wait_until(std::function<bool()>);
  // The last lane to come does it for all.
  void in_warp(const Step&, const std::function<void(const Warp&)>&);
};

inline std::byte* shared(Word address) { return shared_memory() + address % shared_bytes; }
// The 128-byte swizzle: bits 4 to 6 of an address are exclusive-ored with bits 7 to 9.
inline Word swizzled(Word address) { return address ^ (address >> 7 & 7) << 4; }

// Each says whether the instruction is one of its own.
bool run_matrix_instruction(Group&, const Step&);
bool run_copy_instruction(Group&, const Step&);

}  // namespace tilewright::testing::ptx
