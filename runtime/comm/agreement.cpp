#include "runtime/comm/agreement.hpp"

#include <array>
#include <functional>
#include <unordered_map>

#include "graph/base/error.hpp"
#include "graph/node/structure.hpp"

namespace tilewright::detail {
namespace {

std::size_t hash_of_bytes(std::span<const std::byte> bytes) {
  return std::hash<std::string_view>()({reinterpret_cast<const char*>(bytes.data()), bytes.size()});
}

Digest digest_without_inputs(const Node& node) {
  Shape structure;
  describe(node, structure);
  // What tells storages apart within one process differs from rank to rank.
  if (node.is_storage()) structure.pop_back();
  Digest digest;
  digest.add(structure).add(node.weak ? 1 : 0);
  if (const auto* variable = node.as<Variable>()) digest.add(variable->name);
  if (const auto* constant = node.as<Constant>()) digest.add(std::span(constant->bytes));
  return digest;
}

}  // namespace

Digest& Digest::add(std::span<const std::byte> bytes) {
  const std::array both = {hash_, hash_of_bytes(bytes)};
  hash_ = hash_of_bytes(std::as_bytes(std::span(both)));
  return *this;
}

void check_same(Communicator& ranks, std::string_view op, std::string_view what,
                const Digest& digest) {
  const auto purpose = static_cast<std::size_t>(Digest().add(op).add(what).value());
  if (ranks.all_equal(op, purpose, digest.value())) return;
  throw SharedError(fmt::format("{}: the ranks differ in {}", op, what));
}

void check_same_bytes(Communicator& ranks, std::string_view op, std::string_view what,
                      std::span<const std::byte> bytes) {
  if (ranks.size() > 1) check_same(ranks, op, what, Digest().add(bytes));
}

void check_same_tensor(Communicator& ranks, std::string_view op, const NodePtr& root) {
  if (ranks.size() == 1) return;
  std::unordered_map<const Node*, Digest> digests;
  for (const NodePtr& node : in_order({&root, 1})) {
    Digest digest = digest_without_inputs(*node);
    for (const NodePtr& input : node->inputs) digest.add(digests.at(input.get()).value());
    digests.emplace(node.get(), digest);
  }
  check_same(ranks, op,
             "the view or formula that they name; give all the same one, or use read_local and "
             "write_local for a rank's own part",
             digests.at(root.get()));
}

}  // namespace tilewright::detail
