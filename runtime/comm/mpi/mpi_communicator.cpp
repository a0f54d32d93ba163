#include <algorithm>

#include "graph/base/error.hpp"
#include "runtime/comm/mpi/channel.hpp"
#include "runtime/comm/mpi_plugin.hpp"

namespace tilewright::detail {
namespace {

using mpi::call;

int rank_on_node_of(MPI_Comm comm) {
  MPI_Comm node = MPI_COMM_NULL;
  int rank = 0;
  call(MPI_Comm_split_type, comm, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
  call(MPI_Comm_rank, node, &rank);
  call(MPI_Comm_free, &node);
  return rank;
}

class MpiCommunicator final : public Communicator {
 public:
  MpiCommunicator(MPI_Comm comm, int rank_on_node)
      : channel_(mpi::Channel::duplicate(comm)), rank_on_node_(rank_on_node) {}
  explicit MpiCommunicator(MPI_Comm comm) : MpiCommunicator(comm, rank_on_node_of(comm)) {}
  MpiCommunicator(const MpiCommunicator&) = delete;
  MpiCommunicator& operator=(const MpiCommunicator&) = delete;
  ~MpiCommunicator() override { channel_->leave(); }

  [[nodiscard]] int rank() const override { return channel_->rank(); }
  [[nodiscard]] int size() const override { return channel_->size(); }
  [[nodiscard]] int rank_on_node() const override { return rank_on_node_; }

  Index checked_max(std::string_view op, std::size_t purpose, Index value,
                    const std::string* failure) override {
    return checked_all_reduce(op, purpose, {.value = value}, failure).value;
  }

  bool all_equal(std::string_view op, std::size_t purpose, Index value) override {
    const mpi::Status all =
        checked_all_reduce(op, purpose, {.value = value, .negated_value = -value}, nullptr);
    return all.value == -all.negated_value;
  }

  std::shared_ptr<Communicator> duplicate() override {
    return std::make_shared<MpiCommunicator>(channel_->comm(), rank_on_node_);
  }

  std::vector<Bytes> all_to_all(const std::vector<Bytes>& to_each) override {
    Shape sizes;
    for (const Bytes& bytes : to_each) sizes.push_back(std::ssize(bytes));
    MPI_Request request = MPI_REQUEST_NULL;
    call(MPI_Ialltoall, MPI_IN_PLACE, 1, MPI_INT64_T, sizes.data(), 1, MPI_INT64_T,
         channel_->comm(), &request);
    mpi::wait(request);
    std::vector<Bytes> from_each(sizes.begin(), sizes.end());
    std::vector<std::unique_ptr<Request>> requests;
    for (int other = 0; other < size(); ++other) {
      if (!from_each[other].empty()) requests.push_back(receiving(from_each[other], other));
      if (!to_each[other].empty()) requests.push_back(sending(to_each[other], other));
    }
    for (const auto& each : requests) each->start();
    for (const auto& each : requests) wait_until([&] { return each->is_done(); });
    return from_each;
  }

  void broadcast(std::span<std::byte> bytes, int root) override {
    const mpi::ByteCount size(bytes.size());
    MPI_Request request = MPI_REQUEST_NULL;
    call(MPI_Ibcast, bytes.data(), size.count(), size.type(), root, channel_->comm(), &request);
    mpi::wait(request);
  }

  std::unique_ptr<Request> sending(std::span<const std::byte> bytes, int to) override {
    return mpi::sending(channel_->comm(), bytes, to);
  }
  std::unique_ptr<Request> receiving(std::span<std::byte> bytes, int from) override {
    return mpi::receiving(channel_->comm(), bytes, from);
  }
  std::unique_ptr<Request> all_gathering(std::span<std::byte> bytes,
                                         const Shape& offsets) override {
    return mpi::all_gathering(channel_->comm(), bytes, offsets);
  }

 private:
  mpi::Status checked_all_reduce(std::string_view op, std::size_t purpose, mpi::Status mine,
                                 const std::string* failure) {
    mine.failed = failure != nullptr ? size() - rank() : 0;
    mine.purpose = static_cast<Index>(purpose >> 1);
    mine.negated_purpose = -mine.purpose;
    const mpi::Status all = channel_->all_reduce(mine);
    std::string problem;
    if (all.left != 0) {
      problem =
          fmt::format("rank {} has ended or dropped its Engine; every rank must make this call",
                      size() - all.left);
    } else if (all.failed != 0) {
      const int culprit = size() - static_cast<int>(all.failed);
      problem = fmt::format("rank {} failed: {}", culprit,
                            broadcast_text(failure != nullptr ? *failure : "", culprit));
    } else if (all.purpose != -all.negated_purpose) {
      problem = "the ranks differ; each must make the same calls with the same arguments";
    }
    if (!problem.empty() && failure == nullptr) {
      throw SharedError(fmt::format("{}: {}", op, problem));
    }
    return all;
  }

  std::string broadcast_text(std::string text, int root) {
    std::size_t length = text.size();
    broadcast(std::as_writable_bytes(std::span(&length, 1)), root);
    text.resize(length);
    broadcast(std::as_writable_bytes(std::span(text)), root);
    return text;
  }

  std::shared_ptr<mpi::Channel> channel_;
  int rank_on_node_;
};

std::shared_ptr<Communicator> world_communicator() {
  if (mpi::is_finalized()) fail("Ranks::world: MPI has been finalised, and cannot start again");
  static const std::shared_ptr<Communicator> world = [] {
    mpi::start();
    return std::make_shared<MpiCommunicator>(MPI_COMM_WORLD);
  }();
  return world;
}

std::shared_ptr<Communicator> duplicate_of(std::span<const std::byte> handle) {
  MPI_Comm communicator = MPI_COMM_NULL;
  const std::span place = std::as_writable_bytes(std::span(&communicator, 1));
  if (handle.size() != place.size()) {
    fail("ranks_of: the communicator is another MPI's; build Tilewright with the MPI that you use");
  }
  std::ranges::copy(handle, place.begin());
  if (!mpi::is_initialized() || mpi::is_finalized()) {
    fail("ranks_of: MPI is not running; call this between MPI_Init and MPI_Finalize");
  }
  if (communicator == MPI_COMM_NULL) fail("ranks_of: the communicator is MPI_COMM_NULL");
  int joins_two_groups = 0;
  call(MPI_Comm_test_inter, communicator, &joins_two_groups);
  if (joins_two_groups != 0) fail("ranks_of: merge an intercommunicator with MPI_Intercomm_merge");
  return std::make_shared<MpiCommunicator>(communicator);
}

}  // namespace

const MpiPlugin* tilewright_mpi_plugin() {
  static constexpr MpiPlugin plugin = {world_communicator, duplicate_of};
  return &plugin;
}

}  // namespace tilewright::detail
