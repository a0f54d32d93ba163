// Reading and writing whole files. Every failure is an Error that names the path and the cause.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "graph/base/removal.hpp"

namespace tilewright::detail {

std::filesystem::path library_file();  // that holds this code

// `op` names the caller in Errors.
std::string read_file(std::string_view op, const std::filesystem::path&);
void write_file(std::string_view op, const std::filesystem::path&, std::string_view contents);
// The Error that writing there would give at its start. Changes nothing.
void check_destination(std::string_view op, const std::filesystem::path&);

// A file that appears whole or not at all. It has no name until commit(), so nothing stays if the
// process is killed; a file system that cannot do that gets a hidden name, with a Removal.
// A symbolic link is followed. A pipe, a device and the standard streams are written directly.
class AtomicFile {
 public:
  AtomicFile(std::string_view op, std::filesystem::path);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();  // without a commit, leaves what was there before

  void write(std::string_view bytes);  // unbuffered
  void commit();

 private:
  void open_beside_destination();
  const char* hidden_name();
  bool link_to(const char* name) const;
  [[noreturn]] void fail_with_errno() const;

  std::string op_;
  std::filesystem::path path_, destination_;  // no destination: written directly
  std::optional<Removal> hidden_;
  int descriptor_ = -1;
};

}  // namespace tilewright::detail
