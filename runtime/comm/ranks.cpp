#include <tilewright/engine.hpp>
#include "graph/base/files.hpp"
#include "graph/node/node.hpp"
#include "runtime/comm/communicator.hpp"
#include "runtime/comm/launcher.hpp"
#include "runtime/comm/mpi_plugin.hpp"

namespace tilewright {

Ranks Ranks::world() {
  const auto world = detail::mpi_plugin("Ranks::world").world();
  detail::check_launcher(world->size());
  return detail::Internals::wrap<Ranks>(world);
}

Ranks detail::ranks_of_handle(std::span<const std::byte> mpi_comm) {
  return Internals::wrap<Ranks>(mpi_plugin("ranks_of").duplicate(mpi_comm));
}

Ranks Ranks::launched() {
  const std::optional<detail::Launcher> launcher = detail::find_launcher();
  return launcher && launcher->may_have_several ? world() : Ranks();
}

int Ranks::rank() const { return node_ ? node_->rank() : 0; }
int Ranks::size() const { return node_ ? node_->size() : 1; }

void check_writable(const std::filesystem::path& path, const Ranks& ranks) {
  const auto check = [&] {
    if (ranks.rank() == 0) detail::check_destination("save", path);
  };
  if (ranks.size() == 1) return check();
  detail::run_collectively(*detail::Internals::node(ranks), "check_writable", check);
}

void save_file(const std::filesystem::path& path,
               const std::function<void(const WriteBytes&)>& produce) {
  detail::AtomicFile file("save", path);
  produce([&](std::span<const std::byte> bytes) {
    file.write({reinterpret_cast<const char*>(bytes.data()), bytes.size()});
  });
  file.commit();
}

}  // namespace tilewright
