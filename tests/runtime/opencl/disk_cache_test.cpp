// Where the cache lies, who may write to it, and how large it grows.
#include <boost/test/unit_test.hpp>

#include <sys/stat.h>

#include <chrono>
#include <cstdint>

#include "runtime/opencl/disk_cache.hpp"
#include "tests/support/checks.hpp"

using namespace tilewright;
using namespace tilewright::testing;
using detail::DiskCache;

BOOST_AUTO_TEST_SUITE(disk_cache)

BOOST_AUTO_TEST_CASE(the_longest_unused_go_first_and_other_files_stay) {
  namespace fs = std::filesystem;
  const Scratch scratch;
  const auto notes = scratch.file("notes", "mine"),
             lookalike = scratch.file(std::string(16, 'a'), "");
  constexpr std::uintmax_t most_bytes = 100'000;
  const DiskCache cache(scratch / "", most_bytes);
  for (int key = 0; key < 30; ++key) {
    std::uintmax_t bytes = 0;
    cache.put(text(key), std::string(20'000, 'k'));
    for (const fs::directory_entry& file : fs::directory_iterator(scratch / "")) {
      bytes += file.file_size();
      fs::last_write_time(file, file.last_write_time() - std::chrono::hours(2));
    }
    BOOST_TEST(bytes <= most_bytes);
    BOOST_TEST(cache.find("0").has_value());
  }
  for (int key = 1; key < 30; ++key) BOOST_TEST(cache.find(text(key)).has_value() == (key >= 27));
  cache.put("vast", std::string(most_bytes, 'k'));
  BOOST_TEST(!cache.find("vast"));
  BOOST_TEST(cache.find("29").has_value());
  BOOST_TEST((fs::exists(notes) && fs::exists(lookalike)));
}

BOOST_AUTO_TEST_CASE(only_its_owner_may_write_whatever_the_umask) {
  namespace fs = std::filesystem;
  const Scratch scratch;
  const ChangedVariable caches("XDG_CACHE_HOME", scratch / "caches");
  const mode_t before = umask(002);
  for (const char* folder : {"caches/tilewright", "chosen"})
    fs::create_directories(scratch / folder);
  for (const char* folder : {"caches/tilewright", "chosen", "new/below"}) {
    DiskCache(scratch / folder).put("key", "code");
    BOOST_CHECK(fs::directory_iterator(scratch / folder)->status().permissions() ==
                fs::perms{0600});
  }
  umask(before);
  for (const char* folder : {"caches/tilewright", "new", "new/below"}) {
    BOOST_CHECK(fs::status(scratch / folder).permissions() == fs::perms::owner_all);
  }
  BOOST_CHECK(fs::status(scratch / "chosen").permissions() == fs::perms{0775});
}

BOOST_AUTO_TEST_CASE(a_relative_xdg_cache_home_is_passed_over) {
  const ChangedVariable restored("TILEWRIGHT_CACHE", ""), home("HOME", "/home/a");
  unsetenv("TILEWRIGHT_CACHE");
  for (const char* relative : {"", ".", "caches"}) {
    const ChangedVariable caches("XDG_CACHE_HOME", relative);
    BOOST_TEST(DiskCache::default_folder() == "/home/a/.cache/tilewright");
  }
  const ChangedVariable caches("XDG_CACHE_HOME", "/caches");
  BOOST_TEST(DiskCache::default_folder() == "/caches/tilewright");
}

BOOST_AUTO_TEST_SUITE_END()
