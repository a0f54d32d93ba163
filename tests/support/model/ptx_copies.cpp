// cp.async, mbarrier, tensor maps and bulk tensor copies.
#include <algorithm>
#include <cstring>
#include <utility>

#include "tests/support/model/ptx_machine.hpp"

namespace tilewright::testing::ptx {
namespace {

// Its real layout is opaque.
struct TensorMapFields {
  Word global_address;
  std::array<Word, 4> global_stride;
  std::array<std::uint32_t, 5> box_dim, global_dim, element_stride;
  std::uint32_t rank, elemtype, interleave_layout, swizzle_mode, fill_mode;
};
static_assert(sizeof(TensorMapFields) <= 128);

std::byte* global(Word address) {
  return reinterpret_cast<std::byte*>(address);  // NOLINT(performance-no-int-to-ptr)
}

void read_global(Group& group, Word address, std::span<std::byte> to) {
  const auto holds_it = [&](std::span<const std::byte> array) {
    return array.data() <= global(address) &&
           global(address + to.size()) <= array.data() + array.size();
  };
  group.require(address % to.size() == 0 && std::ranges::any_of(group.grid.arrays, holds_it),
                "a copy is misaligned, or reads outside the arrays");
  std::memcpy(to.data(), global(address), to.size());
}

void spoil(const Write& write) {
  std::fill_n(shared(write.to), write.bytes.size(), std::byte{0xff});
}
void deliver(const Write& write) { std::ranges::copy(write.bytes, shared(write.to)); }

void deliver_copies(Group& group, WorkItem& item, std::size_t end) {
  for (; item.arrived < end; ++item.arrived) {
    deliver(item.copies[item.arrived]);
    group.unfenced.insert(item.copies[item.arrived].to % shared_bytes / 16 * 16);
  }
}

Barrier& barrier_at(Group& group, Word address) {
  group.require(group.barriers.contains(address), "a barrier has not been initialised");
  return group.barriers.at(address);
}

void count(Barrier& barrier, std::int64_t arrivals, std::int64_t bytes) {
  barrier.missing -= arrivals;
  barrier.bytes += bytes;
  if (barrier.missing != 0 || barrier.bytes != 0) return;
  barrier.missing = barrier.arrivals;
  ++barrier.phase;
}

void use_barrier(Group& group, const Step& step) {
  if (step.has("init")) {
    const auto arrivals = static_cast<std::int64_t>(step[1]);
    group.barriers[step[0]] = {arrivals, arrivals, 0, 0, {}};
    return;
  }
  Barrier& barrier = barrier_at(group, step[1]);
  if (step.has("arrive")) {
    group.require(barrier.missing > 0, "too many arrive at a barrier");
    return count(barrier, 1, step.has("expect_tx") ? static_cast<std::int64_t>(step[2]) : 0);
  }
  group.wait_until([&] {
    for (const auto& finish : std::exchange(barrier.under_way, {})) finish();
    return std::cmp_not_equal(barrier.phase % 2, step[2]);
  });
  step[0] = 1;
}

void copy_async(Group& group, const Step& step) {
  WorkItem& item = group.item();
  if (step.has("commit_group")) {
    item.batch_ends.push_back(item.copies.size());
  } else if (step.has("wait_all")) {
    deliver_copies(group, item, item.copies.size());
  } else if (step.has("wait_group")) {
    const std::vector<std::size_t>& ends = item.batch_ends;
    if (ends.size() > step[0]) deliver_copies(group, item, ends[ends.size() - 1 - step[0]]);
  } else if (step.has("mbarrier")) {
    Barrier& barrier = barrier_at(group, step[0]);
    group.require(step.has("noinc"), "the model lacks an arrival that raises the count");
    barrier.under_way.emplace_back([&, end = item.copies.size()] {
      deliver_copies(group, item, end);
      count(barrier, 1, 0);
    });
  } else {
    Write write{step[0], std::vector<std::byte>(step[2])};
    group.require(step[0] % step[2] == 0 && (step[2] == 16 || (step.has("ca") && step[2] >= 4)),
                  "cp.async has the wrong size or alignment");
    // The fourth operand is whether to ignore the source, or else how much of it to read.
    const bool reads =
        step.operands.size() == 3 || (step.operands[3] == &item.predicate) == (step[3] == 0);
    if (reads) read_global(group, step[1], write.bytes);
    spoil(item.copies.emplace_back(std::move(write)));
  }
}

void replace_field(const Step& step) {
  TensorMapFields map{};
  std::memcpy(&map, shared(step[0]), sizeof map);
  const Word value = *step.operands.back();
  const auto word = static_cast<std::uint32_t>(value);
  if (step.has("global_address")) map.global_address = value;
  if (step.has("global_stride")) map.global_stride.at(step[1]) = value;
  if (step.has("box_dim")) map.box_dim.at(step[1]) = word;
  if (step.has("global_dim")) map.global_dim.at(step[1]) = word;
  if (step.has("element_stride")) map.element_stride.at(step[1]) = word;
  if (step.has("rank")) map.rank = word + 1;
  if (step.has("elemtype")) map.elemtype = word;
  if (step.has("interleave_layout")) map.interleave_layout = word;
  if (step.has("swizzle_mode")) map.swizzle_mode = word;
  if (step.has("fill_mode")) map.fill_mode = word;
  std::memcpy(shared(step[0]), &map, sizeof map);
}

void copy_box(Group& group, const Step& step) {
  TensorMapFields map{};
  std::memcpy(&map, global(step[1]), sizeof map);
  const Word size = map.elemtype == 0 ? 1 : 2;
  bool is_valid = step.has(std::to_string(map.rank) + "d") && step[0] % 1024 == 0 &&
                  (map.elemtype == 0 || map.elemtype == 6) && map.swizzle_mode == 3 &&
                  map.interleave_layout == 0 && map.fill_mode == 0 &&
                  map.box_dim[0] * size == 128 && map.global_address % 16 == 0;
  Word elements = 1;
  for (std::size_t axis = 0; is_valid && axis < map.rank; ++axis) {
    is_valid = map.box_dim[axis] - 1 < 256 && map.global_dim[axis] > 0 &&
               map.element_stride[axis] == 1 &&
               (axis == 0 || map.global_stride[axis - 1] % 16 == 0);
    elements *= map.box_dim[axis];
  }
  group.require(is_valid, "a tensor map is invalid, or unlike those that the model knows");

  Write write{step[0], std::vector<std::byte>(elements * size)};
  for (Word at = 0; at < elements; ++at) {
    Word address = map.global_address, rest = at;
    bool is_inside = true;
    for (std::size_t axis = 0; axis < map.rank; rest /= map.box_dim[axis++]) {
      const Word position = step[2 + axis] + rest % map.box_dim[axis];
      is_inside = is_inside && position < map.global_dim[axis];
      address += position * (axis == 0 ? size : map.global_stride[axis - 1]);
    }
    if (is_inside) read_global(group, address, {&write.bytes[swizzled(at * size)], size});
  }
  spoil(write);
  Barrier& barrier = barrier_at(group, step[2 + map.rank]);
  barrier.under_way.emplace_back([&barrier, write] {
    deliver(write);
    count(barrier, 0, -std::ssize(write.bytes));
  });
}

}  // namespace

bool run_copy_instruction(Group& group, const Step& step) {
  const std::string& name = step.opcode[0];
  if (name == "mbarrier") {
    use_barrier(group, step);
  } else if (name == "prefetch") {
    std::byte ignored{};
    read_global(group, step[0], {&ignored, 1});
  } else if (name == "fence") {
    if (step.has("async")) group.unfenced.clear();
  } else if (name == "tensormap" && step.has("replace")) {
    replace_field(step);
  } else if (name == "tensormap") {
    group.require(step[0] % 128 == 0 && step[1] % 128 == 0, "a tensor map is misaligned");
    group.in_warp(step,
                  [&](const Warp&) { std::memcpy(global(step[0]), shared(step[1]), step[2]); });
  } else if (name == "cp" && step.has("bulk")) {
    if (step.has("tensor")) copy_box(group, step);
  } else if (name == "cp") {
    copy_async(group, step);
  } else {
    return false;
  }
  return true;
}

}  // namespace tilewright::testing::ptx
