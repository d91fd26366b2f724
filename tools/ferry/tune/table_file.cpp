#include "tools/ferry/tune/table_file.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <filesystem>
#include <thread>

#include "base/file.hpp"
#include "tools/common/failure.hpp"
#include "tools/ferry/io/atomic_file.hpp"

namespace ferry::cli {
namespace {

using namespace std::chrono_literals;

// Its holder removes the file, so a lock counts only if the file still has its name.
class Lock {
 public:
  explicit Lock(std::string path) : path_(std::move(path)) {
    const auto deadline = std::chrono::steady_clock::now() + 60s;
    while (!take()) {
      if (std::chrono::steady_clock::now() > deadline) {
        fail_run("another process has held '{}' for a minute", path_);
      }
      std::this_thread::sleep_for(2ms);
    }
  }
  Lock(const Lock&) = delete;
  Lock& operator=(const Lock&) = delete;
  ~Lock() { unlink(path_.c_str()); }

 private:
  bool take() {
    file_ = FileDescriptor(open(path_.c_str(), O_CREAT | O_RDWR | O_CLOEXEC | O_NOFOLLOW, 0666));
    if (!file_) fail_errno(fmt::format("cannot create '{}'", path_));
    // Some cluster file systems have no locks, and a lone tune needs none.
    const bool locked =
        flock(file_.get(), LOCK_EX | LOCK_NB) == 0 || (errno != EWOULDBLOCK && errno != EINTR);
    struct stat held {};
    struct stat named {};
    return locked && fstat(file_.get(), &held) == 0 && stat(path_.c_str(), &named) == 0 &&
           held.st_ino == named.st_ino;
  }

  std::string path_;
  FileDescriptor file_;
};

}  // namespace

std::vector<TableEntry> read_table_if_any(const std::string& path) {
  if (access(path.c_str(), F_OK) != 0 && errno == ENOENT) return {};
  try {
    return read_table(path);
  } catch (const Error& error) {
    fail_usage("{}; it is left as it is", error.what());
  }
}

bool add_to_table(const std::string& path, const TableEntry& entry) {
  const Lock lock(std::filesystem::weakly_canonical(path).string() + ".lock");
  std::vector<TableEntry> entries = read_table_if_any(path);
  if (const auto old = std::ranges::find(entries, entry.key, &TableEntry::key);
      old != entries.end()) {
    if (entry.cut_short() && !old->cut_short()) return false;
    entries.erase(old);
  }
  entries.insert(std::ranges::lower_bound(entries, entry.key, {}, &TableEntry::key), entry);
  const std::string text = format_table(entries);
  if (text.size() > kLargestTable) {
    fail_run("'{}' is full: a table may have {} bytes", path, kLargestTable);
  }
  write_file(path, text);
  return true;
}

}  // namespace ferry::cli
