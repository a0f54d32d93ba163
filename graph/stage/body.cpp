#include "graph/stage/body.hpp"

#include <boost/container_hash/hash.hpp>

#include <bit>
#include <tuple>

#include "graph/stage/fold.hpp"

namespace tilewright::detail {
namespace {

auto plain_fields(const Value& value) {
  return std::tuple(value.op, value.type, value.operands, value.slot, value.part, value.combiner,
                    value.literal.integer, std::bit_cast<Index>(value.literal.real),
                    value.access.buffer, value.is_owners_only);
}

void add_to_hash(std::size_t& hash, const IndexExpr& index) {
  boost::hash_combine(hash, index.constant());
  for (const auto& [coefficient, atom] : index.terms()) {
    boost::hash_combine(hash, std::tuple(coefficient, atom->id, atom->dividend.constant()));
  }
}

std::size_t hash_of(const Value& value) {
  std::size_t hash = boost::hash_value(plain_fields(value));
  for (const IndexExpr& index : value.access.index) add_to_hash(hash, index);
  for (const IndexExpr& condition : value.access.guard.conditions()) add_to_hash(hash, condition);
  return hash;
}

}  // namespace

int Body::add(Value value) {
  fold_guard(value);
  if (const std::optional<int> same = fold_select(value, values_)) return *same;
  const std::size_t hash = hash_of(value);
  for (auto [alike, end] = known_.equal_range(hash); alike != end; ++alike) {
    const Value& other = values_[alike->second];
    if (plain_fields(other) == plain_fields(value) && other.access == value.access)
      return alike->second;
  }
  known_.emplace(hash, size());
  values_.push_back(std::move(value));
  return size() - 1;
}

int Body::op(Op op, DType result, int a, int b, int c) {
  return add({.op = op, .type = result, .operands = {a, b, c}});
}

int Body::literal(DType type, Scalar value) { return add({.type = type, .literal = value}); }

int Body::index(const IndexExpr& expr) {
  if (expr.is_constant()) return integer(i64, expr.constant());
  return add({.op = Op::index, .type = i64, .access = {.index = {expr}}});
}

int Body::load(Access access, DType type, int part) {
  return add({.op = Op::load, .type = type, .access = std::move(access), .part = part});
}

int Body::select(int condition, int yes, int no) {
  return op(Op::select, values_[yes].type, condition, yes, no);
}

int Body::select(const Guard& guard, int yes, int no) {
  return select(add({.op = Op::holds, .type = boolean, .access = {.guard = guard}}), yes, no);
}

}  // namespace tilewright::detail
