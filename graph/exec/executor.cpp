// The defaults suit a backend that holds every variable whole.
#include "graph/exec/executor.hpp"

#include <tilewright/opencl.hpp>
#include <tilewright/report.hpp>
#include "graph/base/error.hpp"

namespace tilewright::detail {

std::vector<Box> Executor::local_boxes(const Node& variable) const {
  if (variable.size() == 0) return {};
  return {Box::whole(variable.shape)};
}

void Executor::read_local(const Node& variable, const Box& box, std::byte* bytes) {
  read(variable, box, bytes);
}

void Executor::gather(const Node& variable, const Box& box, int, std::byte* bytes) {
  if (bytes != nullptr) read(variable, box, bytes);
}

void Executor::gather_once(const StatementPtr& program, int, const Streams& streams) {
  if (streams) run_once(program, streams);
}

tilewright::Traffic Executor::traffic() const { return {}; }

std::vector<DeviceArray> Executor::lend(const Node&) {
  fail("device_arrays: only the opencl backend keeps variables on a device");
}

Report Executor::report() const {
  fail("report: only Backend::simulator counts cycles; choose it, or call estimate");
}

}  // namespace tilewright::detail
