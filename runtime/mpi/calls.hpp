// MPI's calls, with Errors for failures and no limit on sizes.
#pragma once

#include <mpi.h>

#include "runtime/communicator.hpp"

namespace tilewright::detail::mpi {

void check(int status);
void check_thread();  // that MPI lets this one call it
bool is_finalized();
void wait(MPI_Request&);

// So many bytes as a count and a datatype. Counts are ints, so a large size needs a type of its
// own.
class ByteCount {
 public:
  explicit ByteCount(std::size_t bytes);
  ByteCount(const ByteCount&) = delete;
  ByteCount& operator=(const ByteCount&) = delete;
  ~ByteCount();

  [[nodiscard]] int count() const { return count_; }
  [[nodiscard]] MPI_Datatype type() const { return type_; }

 private:
  int count_ = 1;
  MPI_Datatype type_ = MPI_BYTE;
};

std::unique_ptr<Request> sending(MPI_Comm, std::span<const std::byte>, int to);
std::unique_ptr<Request> receiving(MPI_Comm, std::span<std::byte>, int from);
std::unique_ptr<Request> all_gathering(MPI_Comm, std::span<std::byte>, const Shape& offsets);

}  // namespace tilewright::detail::mpi
