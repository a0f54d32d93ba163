// Reading and writing whole files. Every failure is an Error that names the path and the cause.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace tilewright::detail {

// `op` names the caller in Errors.
std::string read_file(std::string_view op, const std::filesystem::path&);
void write_file(std::string_view op, const std::filesystem::path&, std::string_view contents);

// A file that appears whole or not at all: it is written beside its path and renamed by commit().
// A symbolic link is followed, and a pipe or device is written directly.
class AtomicFile {
 public:
  AtomicFile(std::string_view op, std::filesystem::path);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();  // without a commit, leaves what was there before

  void write(std::string_view bytes);  // unbuffered
  void commit();

 private:
  [[noreturn]] void fail_with_errno() const;

  std::string op_;
  std::filesystem::path path_, destination_, temporary_;
  int descriptor_ = -1;
};

}  // namespace tilewright::detail
