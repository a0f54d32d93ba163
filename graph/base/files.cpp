#include "graph/base/files.hpp"

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <memory>
#include <random>
#include <utility>

#include "graph/base/error.hpp"

namespace tilewright::detail {
namespace {

std::string cause() { return std::generic_category().message(errno); }

// Found when the library is loaded, since its name may be relative to the working folder.
const std::filesystem::path own_file = []() noexcept {
  Dl_info library = {};
  std::error_code unknown;
  const bool is_found = dladdr(reinterpret_cast<void*>(&cause), &library) != 0;
  return is_found ? std::filesystem::absolute(library.dli_fname, unknown) : std::filesystem::path();
}();

struct Closer {
  void operator()(std::FILE* file) const { static_cast<void>(std::fclose(file)); }
};

// Which of standard output and error writes to the file; -1 if neither. They may append to it, so
// it must not be replaced.
int standard_stream_on(const struct stat& file) {
  for (const int stream : {STDOUT_FILENO, STDERR_FILENO}) {
    struct stat own = {};
    const bool is_open = ::fstat(stream, &own) == 0;
    if (is_open && own.st_dev == file.st_dev && own.st_ino == file.st_ino) return stream;
  }
  return -1;
}

std::filesystem::path folder_of(const std::filesystem::path& file) {
  return file.has_parent_path() ? file.parent_path() : ".";
}

// In a sticky folder, such as /tmp, only the owner of a file or of the folder may replace the file.
bool may_replace(const std::filesystem::path& path, const struct stat& file) {
  if (::access(path.c_str(), W_OK) != 0) return false;
  struct stat folder = {};
  if (::stat(folder_of(path).c_str(), &folder) != 0) return false;
  const uid_t user = ::geteuid();
  errno = EPERM;
  return (folder.st_mode & S_ISVTX) == 0 || user == 0 || user == file.st_uid ||
         user == folder.st_uid;
}

std::string path_of_descriptor(int descriptor) {
  return fmt::format("/proc/self/fd/{}", descriptor);
}

[[noreturn]] void fail_to_write(std::string_view op, const std::filesystem::path& path) {
  const bool lacks_folder = errno == ENOENT && !path.empty();
  const std::string why = lacks_folder ? "its folder does not exist" : cause();
  fail("{}: cannot write '{}': {}", op, path.string(), why);
}

}  // namespace

std::filesystem::path library_file() { return own_file; }

std::string read_file(std::string_view op, const std::filesystem::path& path) {
  const std::unique_ptr<std::FILE, Closer> file(std::fopen(path.c_str(), "rbe"));
  if (!file) fail("{}: cannot read '{}': {}", op, path.string(), cause());
  std::string contents;
  try {
    std::error_code has_no_size;  // a pipe
    if (const auto size = file_size(path, has_no_size); !has_no_size) contents.reserve(size);
    std::array<char, 1 << 16> chunk{};
    while (const std::size_t count = std::fread(chunk.data(), 1, chunk.size(), file.get())) {
      contents.append(chunk.data(), count);
    }
  } catch (const std::bad_alloc&) {
    fail("{}: cannot read '{}': out of host memory", op, path.string());
  }
  if (std::ferror(file.get()) != 0) fail("{}: cannot read '{}': {}", op, path.string(), cause());
  return contents;
}

void write_file(std::string_view op, const std::filesystem::path& path, std::string_view contents) {
  AtomicFile file(op, path);
  file.write(contents);
  file.commit();
}

void check_destination(std::string_view op, const std::filesystem::path& path) {
  // Opening a pipe would wait for its reader, and closing it would end that reader's input.
  struct stat file = {};
  if (::stat(path.c_str(), &file) != 0 || !S_ISFIFO(file.st_mode) ||
      standard_stream_on(file) >= 0) {
    const AtomicFile uncommitted(op, path);
  } else if (::access(path.c_str(), W_OK) != 0) {
    fail_to_write(op, path);
  }
}

AtomicFile::AtomicFile(std::string_view op, std::filesystem::path path)
    : op_(op), path_(std::move(path)) {
  struct stat old = {};
  const bool exists = ::stat(path_.c_str(), &old) == 0;
  if (!exists && (errno != ENOENT || !path_.has_filename())) fail_with_errno();
  if (const int stream = exists ? standard_stream_on(old) : -1; stream >= 0) {
    static_cast<void>(std::fflush(stdout));
    descriptor_ = ::fcntl(stream, F_DUPFD_CLOEXEC, 0);
  } else if (exists && !S_ISREG(old.st_mode)) {
    descriptor_ = ::open(path_.c_str(), O_WRONLY | O_CLOEXEC);
  } else {
    std::error_code unresolved;
    destination_ = weakly_canonical(path_, unresolved);
    if (unresolved) destination_ = path_;
    if (exists && !may_replace(destination_, old)) fail_with_errno();
    open_beside_destination();
    if (descriptor_ >= 0 && exists) ::fchmod(descriptor_, old.st_mode & 0777);
  }
  if (descriptor_ < 0) fail_with_errno();
}

AtomicFile::~AtomicFile() {
  if (descriptor_ >= 0) ::close(descriptor_);
}

void AtomicFile::open_beside_destination() {
  descriptor_ = ::open(folder_of(destination_).c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666);
  if (descriptor_ >= 0) {
    if (::access(path_of_descriptor(descriptor_).c_str(), F_OK) == 0) return;
    ::close(descriptor_);  // without /proc it could not be given a name
  }
  descriptor_ = ::open(hidden_name(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
}

const char* AtomicFile::hidden_name() {
  std::random_device random;
  const std::string name = fmt::format(".{:08x}{:08x}.part", random(), random());
  return hidden_.emplace(folder_of(destination_) / name).c_str();
}

bool AtomicFile::link_to(const char* name) const {
  const std::string unnamed = path_of_descriptor(descriptor_);
  return ::linkat(AT_FDCWD, unnamed.c_str(), AT_FDCWD, name, AT_SYMLINK_FOLLOW) == 0;
}

void AtomicFile::write(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = ::write(descriptor_, bytes.data(), bytes.size());
    if (count < 0 && errno != EINTR) fail_with_errno();
    if (count > 0) bytes.remove_prefix(count);
  }
}

void AtomicFile::commit() {
  if (!destination_.empty()) {
    if (::fsync(descriptor_) != 0) fail_with_errno();
    // A link cannot replace a file. Only a rename can, and it needs a name to start from.
    if (!hidden_ && !link_to(destination_.c_str()) && !link_to(hidden_name())) fail_with_errno();
  }
  if (::close(std::exchange(descriptor_, -1)) != 0) fail_with_errno();
  if (hidden_ && std::rename(hidden_->c_str(), destination_.c_str()) != 0) fail_with_errno();
  hidden_.reset();
}

void AtomicFile::fail_with_errno() const { fail_to_write(op_, path_); }

}  // namespace tilewright::detail
