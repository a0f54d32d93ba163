#include "runtime/comm/communicator.hpp"

#include <optional>

#include "graph/base/error.hpp"
#include "graph/base/interrupt.hpp"

namespace tilewright::detail {
namespace {

class LoneCommunicator final : public Communicator {
 public:
  [[nodiscard]] int rank() const override { return 0; }
  [[nodiscard]] int size() const override { return 1; }
  [[nodiscard]] int rank_on_node() const override { return 0; }

  Index checked_max(std::string_view, std::size_t, Index value, const std::string*) override {
    return value;
  }
  bool all_equal(std::string_view, std::size_t, Index) override { return true; }
  std::shared_ptr<Communicator> duplicate() override { return lone_communicator(); }
  std::vector<Bytes> all_to_all(const std::vector<Bytes>& to_each) override { return to_each; }
  void broadcast(std::span<std::byte>, int) override {}

  // These need a second rank.
  std::unique_ptr<Request> sending(std::span<const std::byte>, int) override { broken(); }
  std::unique_ptr<Request> receiving(std::span<std::byte>, int) override { broken(); }
  std::unique_ptr<Request> all_gathering(std::span<std::byte>, const Shape&) override { broken(); }
};

std::string message_of(const std::exception_ptr& failure) {
  try {
    std::rethrow_exception(failure);
  } catch (const std::exception& error) {
    return error.what();
  } catch (...) {
    return "an exception that is no std::exception";
  }
}

}  // namespace

std::shared_ptr<Communicator> lone_communicator() { return std::make_shared<LoneCommunicator>(); }

void complete(Request& request) {
  request.start();
  wait_until([&] { return request.is_done(); });
}

std::vector<Bytes> all_gather(Communicator& ranks, const Bytes& mine) {
  return ranks.all_to_all(std::vector<Bytes>(ranks.size(), mine));
}

void within_memory(std::string_view op, const std::function<void()>& action) {
  try {
    action();
  } catch (const std::bad_alloc&) {
    fail("{}: out of host memory; use smaller tensors, or more ranks", op);
  }
}

void run_collectively(Communicator& ranks, std::string_view op,
                      const std::function<void()>& action) {
  // A rank that stopped alone would leave the others waiting for its messages.
  std::optional<InterruptScope> uninterrupted;
  if (ranks.size() > 1) uninterrupted.emplace(nullptr);
  try {
    within_memory(op, action);
  } catch (const SharedError&) {
    throw;
  } catch (...) {
    const std::string failure = message_of(std::current_exception());
    ranks.checked_max(op, 0, 0, &failure);
    throw;
  }
  ranks.checked_max(op, purpose_of(op));
}

}  // namespace tilewright::detail
