// ldmatrix, mma and wgmma.
#include <algorithm>
#include <bit>
#include <cstring>

#include "graph/base/dtype.hpp"
#include "tests/support/model/ptx_machine.hpp"

namespace tilewright::testing::ptx {
namespace {

DType type_named(const std::string& name) {
  static const std::map<std::string, DType> types = {{"f16", f16}, {"bf16", bf16}, {"s8", i8},
                                                     {"u8", u8},   {"f32", f32},   {"f64", f64},
                                                     {"s32", i32}};
  return types.at(name);
}

double number_at(DType type, const void* bytes) {
  const detail::Scalar value = detail::load_scalar(type, static_cast<const std::byte*>(bytes));
  return type == i8 || type == u8 || type == i32 ? static_cast<double>(value.integer) : value.real;
}

// One warp's part of D += A B, with B stored by columns.
class Product {
 public:
  Product(const Step& step, std::size_t shape_at, std::size_t types_at)
      : sum(type_named(step.opcode[types_at])),
        factor(type_named(step.opcode[types_at + 1])),
        bytes(static_cast<int>(detail::size_of(factor))) {
    const std::string& shape = step.opcode[shape_at];
    n = std::stoi(shape.substr(shape.find('n') + 1));
    k = std::stoi(shape.substr(shape.find('k') + 1));
    a.resize(std::size_t{16} * k);
    b.resize(static_cast<std::size_t>(n) * k);
  }

  // Element i of a fragment, counting from the low end of its first register.
  [[nodiscard]] double element(const Step& step, int first, int i) const {
    const int each = std::max(4 / bytes, 1);
    const Word word = step[first + i / each] >> (i % each * bytes * 8);
    return number_at(factor, &word);
  }

  void take_a(const Warp& warp, int first) {
    for (int lane = 0; lane < 32; ++lane) {
      const int group = lane >> 2, in_group = lane % 4;
      for (int i = 0; i < k / 2; ++i) {
        const bool is_upper = k == 4    ? i == 0
                              : k == 16 ? i < 2 || (4 <= i && i < 6)
                                        : i < 4 || (8 <= i && i < 12);
        const int column = k == 4    ? in_group
                           : k == 16 ? in_group * 2 + (i & 1) + (i >= 4 ? 8 : 0)
                                     : in_group * 4 + (i & 3) + (i >= 8 ? 16 : 0);
        a[(is_upper ? group : group + 8) * k + column] = element(*warp[lane], first, i);
      }
    }
  }

  void take_b(const Warp& warp, int first) {
    for (int lane = 0; lane < 32; ++lane) {
      const int group = lane >> 2, in_group = lane % 4;
      for (int i = 0; i < k / 4; ++i) {
        const int row = k == 4    ? in_group
                        : k == 16 ? in_group * 2 + (i & 1) + (i >= 2 ? 8 : 0)
                                  : in_group * 4 + (i & 3) + (i >= 4 ? 16 : 0);
        b[group * k + row] = element(*warp[lane], first, i);
      }
    }
  }

  // The sums to add to start at operand `first`; -1 for none.
  void give_d(const Warp& warp, int first) const {
    for (int lane = 0; lane < 32; ++lane) {
      const Step& step = *warp[lane];
      for (int i = 0; i < n / 2; ++i) {
        const int row = (lane >> 2) + (i & 2) * 4, column = i / 4 * 8 + lane % 4 * 2 + (i & 1);
        const double *left = &a[static_cast<std::size_t>(row) * k],
                     *right = &b[static_cast<std::size_t>(column) * k];
        double total = first < 0 ? 0 : number_at(sum, &step[first + i]);
        for (int at = 0; at < k; ++at) total += left[at] * right[at];
        step[i] = sum == f64   ? std::bit_cast<Word>(total)
                  : sum == f32 ? std::bit_cast<std::uint32_t>(static_cast<float>(total))
                               : static_cast<std::uint32_t>(static_cast<std::int64_t>(total));
      }
    }
  }

  DType sum, factor;
  int bytes, n, k;
  std::vector<double> a, b;
};

// Lanes 8 j to 8 j + 7 give the rows of matrix j, and four lanes get one row.
void load_matrices(Group& group, const Warp& warp) {
  const bool transposes = warp[0]->has("trans");
  for (int lane = 0; lane < 32; ++lane) {
    group.require((*warp[lane])[4] % 16 == 0, "ldmatrix is misaligned");
    for (int matrix = 0; matrix < 4; ++matrix) {
      std::array<std::uint16_t, 2> pair{};
      for (int i = 0; i < 2; ++i) {
        int row = lane / 4, column = lane % 4 * 2 + i;
        if (transposes) std::swap(row, column);
        std::memcpy(&pair[i], shared((*warp[matrix * 8 + row])[4] + Word{2} * column), 2);
      }
      (*warp[lane])[matrix] = std::bit_cast<std::uint32_t>(pair);
    }
  }
}

// The canonical layouts under the 128-byte swizzle, with T elements to 16 bytes, are
//   K-major:  ((8, m), (T, 2)) : ((8 T, SBO), (1, T))
//   MN-major: ((T, 8, m), (8, k)) : ((1, T, LBO), (8 T, SBO))
void take_described(Group& group, const Product& product, Word descriptor, bool is_mn_major,
                    Word first, std::vector<double>& matrix) {
  const auto field = [&](int bit) { return (descriptor >> bit & 0x3fff) << 4; };
  const Word start = field(0), leading = field(16), stride = field(32), bytes = product.bytes;
  group.require(descriptor >> 46 == Word{1} << 16 && start % 1024 < 128,
                "a descriptor lacks the 128-byte swizzle, or needs a base offset");
  const Word piece = 128 / bytes, depth = product.k;
  auto& read = group.warp().batches.back();
  for (Word at = 0; at < matrix.size(); ++at) {
    const Word mn = first + at / depth, k = at % depth;
    const Word address =
        swizzled(start + (is_mn_major ? mn % piece * bytes + mn / piece * leading + k % 8 * 128 +
                                            k / 8 * stride
                                      : mn % 8 * 128 + mn / 8 * stride + k * bytes));
    matrix[at] = number_at(product.factor, shared(address));
    if (address % 16 != 0) continue;
    group.require(!group.unfenced.contains(address), "wgmma reads a copy with no proxy fence");
    std::memcpy(read[address].data(), shared(address), 16);
  }
}

void multiply_in_warpgroup(Group& group, const Warp& warp) {
  const Step& step = *warp[0];
  Product product(step, 4, 5);
  const bool is_real = product.sum == f32;
  const int sums = product.n / 2, others = static_cast<int>(step.operands.size()) - sums;
  const bool a_is_described = others == (is_real ? 7 : 3);
  const int b = sums + (a_is_described ? 1 : 4);
  group.require(!is_real || (step[b + 2] == 1 && step[b + 3] == 1), "a factor is negated");
  for (const Step* other : warp)
    group.require((*other)[b] == step[b] && (!a_is_described || (*other)[sums] == step[sums]),
                  "lanes differ in a descriptor");
  if (a_is_described) {
    take_described(group, product, step[sums], is_real && step[b + 4] == 1,
                   group.running / 32 % 4 * 16, product.a);
  } else {
    product.take_a(warp, sums);
  }
  take_described(group, product, step[b], is_real && *step.operands.back() == 1, 0, product.b);
  product.give_d(warp, step[b + 1] == 1 ? 0 : -1);
}

void run_in_warpgroup(Group& group, const Warp& warp) {
  const Step& step = *warp[0];
  auto& batches = group.warp().batches;
  if (step.has("mma_async")) multiply_in_warpgroup(group, warp);
  if (step.has("commit_group")) batches.emplace_back();
  for (; step.has("wait_group") && batches.size() > step[0] + 1; batches.pop_front()) {
    for (const auto& [address, bytes] : batches.front()) {
      group.require(std::ranges::equal(bytes, std::span(shared(address), 16)),
                    "a factor changes while wgmma reads it");
    }
  }
}

void multiply_in_warp(const Warp& warp) {
  Product product(*warp[0], 3, 6);
  const int registers = product.factor == f64 ? 1 : 2;  // of B, and twice as many of A
  product.take_a(warp, 4);
  product.take_b(warp, 4 + 2 * registers);
  product.give_d(warp, 4 + 3 * registers);
}

}  // namespace

bool run_matrix_instruction(Group& group, const Step& step) {
  const std::string& name = step.opcode[0];
  if (name == "ldmatrix") {
    group.in_warp(step, [&](const Warp& warp) { load_matrices(group, warp); });
  } else if (name == "mma") {
    group.in_warp(step, multiply_in_warp);
  } else if (name == "wgmma") {
    group.in_warp(step, [&](const Warp& warp) { run_in_warpgroup(group, warp); });
  } else {
    return false;
  }
  return true;
}

}  // namespace tilewright::testing::ptx
