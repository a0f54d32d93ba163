#include "runtime/comm/mpi_plugin.hpp"

#include <dlfcn.h>

#include <filesystem>
#include <string>

#include "graph/base/error.hpp"
#include "graph/base/files.hpp"

namespace tilewright::detail {
namespace {

// libtilewright-mpi.so.1 lies beside libtilewright.so.1.
std::filesystem::path plugin_path() {
  std::filesystem::path path = library_file();
  std::string name = path.filename();
  return path.replace_filename(name.insert(name.find('.'), "-mpi"));
}

const MpiPlugin* load_plugin(std::string_view op) {
  const std::filesystem::path path = plugin_path();
  if (std::error_code unknown; !exists(path, unknown)) {
    fail("{}: this Tilewright was built without MPI; install MPI and build it again", op);
  }
  // Global, since an MPI's own components look for its symbols there.
  void* const library = dlopen(path.c_str(), RTLD_NOW | RTLD_GLOBAL);
  if (library == nullptr) {
    fail("{}: MPI cannot be loaded ({}); install the MPI that Tilewright was built with", op,
         dlerror());
  }
  void* const entry = dlsym(library, "tilewright_mpi_plugin");
  invariant(entry != nullptr);
  return reinterpret_cast<decltype(&tilewright_mpi_plugin)>(entry)();
}

}  // namespace

const MpiPlugin& mpi_plugin(std::string_view op) {
  static const MpiPlugin* const plugin = load_plugin(op);
  return *plugin;
}

}  // namespace tilewright::detail
