#include "codegen/emit/row_ends.hpp"

#include <algorithm>
#include <numeric>

#include "codegen/kernel/device_traits.hpp"

namespace tilewright::detail {
namespace {

// The positions in the list of the accesses to each vector of a padded array.
std::vector<std::vector<int>> by_vector(const std::vector<Access>& accesses,
                                        const std::vector<Buffer>& arrays) {
  std::map<Access, std::vector<int>> members;
  for (int at = 0; at < std::ssize(accesses); ++at) {
    if (arrays[accesses[at].buffer].row_pitch == 0 || has_data(accesses[at])) continue;
    Access first = vector_around(accesses[at], arrays).first;
    first.guard = {};
    members[first].push_back(at);
  }
  std::vector<std::vector<int>> vectors;
  for (auto& [first, own] : members) vectors.push_back(std::move(own));
  return vectors;
}

}  // namespace

std::pair<Access, Index> vector_around(const Access& access, const std::vector<Buffer>& arrays) {
  const IndexExpr& address = access.index[0];
  Index length = widest_access / size_of(part_of(arrays[access.buffer].dtype));
  for (const auto& term : address.terms()) length = std::gcd(length, term.coefficient);
  if (address.is_constant()) length = 1;
  return {{access.buffer, {address - floor_mod(address.constant(), length)}, access.guard}, length};
}

std::vector<Access> with_shared_guards(std::vector<Access> loads,
                                       const std::vector<Buffer>& arrays) {
  for (const std::vector<int>& members : by_vector(loads, arrays)) {
    for (const int at : members) {
      for (const int other : members) {
        if (loads[at].guard != loads[other].guard && loads[at].guard.implies(loads[other].guard))
          loads[at].guard = loads[other].guard;
      }
    }
  }
  return loads;
}

std::vector<Store> with_row_ends_apart(const std::vector<Store>& stores,
                                       const std::vector<Buffer>& arrays) {
  std::vector<Access> accesses;
  accesses.reserve(stores.size());
  for (const Store& store : stores) accesses.push_back(store.access);
  std::map<int, Guard> whole;  // [store]: where its vector is
  for (const std::vector<int>& members : by_vector(accesses, arrays)) {
    Guard all;
    std::set<Index> elements;
    for (const int at : members) {
      all.require(accesses[at].guard);
      elements.insert(accesses[at].index[0].constant());
    }
    if (all.never() || elements.size() < members.size()) continue;
    for (const int at : members) whole[at] = all;
  }
  std::vector<Store> parted;
  for (int at = 0; at < std::ssize(stores); ++at) {
    parted.push_back(stores[at]);
    if (!whole.contains(at)) continue;
    parted.back().access.guard = whole[at];
    Guard rest = accesses[at].guard;
    const Guard open = undecided(whole[at], rest);
    for (const IndexExpr& condition : open.conditions()) {
      Store alone = stores[at];
      (alone.access.guard = rest).require(IndexExpr(-1) - condition);
      if (!alone.access.guard.never()) parted.push_back(std::move(alone));
      rest.require(condition);
    }
  }
  return parted;
}

}  // namespace tilewright::detail
