#include "tools/ferry/io/atomic_file.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <random>
#include <system_error>

#include "tools/ferry/failure.hpp"

namespace ferry {
namespace {

namespace fs = std::filesystem;

// The file being written. Unless the path is a device or a pipe, it is a draft beside the target,
// which has no name while it is written if the file system allows that.
class Draft {
 public:
  explicit Draft(const std::string& path) : path_(path), target_(follow_links(path)) {
    struct stat existing {};
    const bool exists = stat(path.c_str(), &existing) == 0;
    if (!exists && (errno != ENOENT || path.empty())) refuse(kExitUsage, errno);
    if (S_ISDIR(existing.st_mode) || !target_.has_filename()) refuse(kExitUsage, EISDIR);
    if (exists && access(path.c_str(), W_OK) != 0) refuse(kExitUsage, errno);
    is_stream_ = exists && !S_ISREG(existing.st_mode);
    if (is_stream_) return;

    const fs::path folder = target_.has_parent_path() ? target_.parent_path() : ".";
    name_ = folder / fmt::format(".ferry-{}-{:08x}", getpid(), std::random_device()());
    if (access("/proc/self/fd", X_OK) == 0) {
      descriptor_ = open(folder.c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666);
    }
    if (descriptor_ < 0) {
      descriptor_ = open(name_.c_str(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0666);
      if (descriptor_ < 0) refuse(kExitUsage, errno);
      is_named_ = true;
    }
    if (exists) fchmod(descriptor_, existing.st_mode & 0777);
  }
  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;
  ~Draft() {
    if (descriptor_ >= 0) close(descriptor_);
    if (is_named_) unlink(name_.c_str());
  }

  void commit(std::initializer_list<std::string_view> pieces) {
    if (is_stream_) {
      descriptor_ = open(path_.c_str(), O_WRONLY | O_CLOEXEC);
      require(descriptor_ >= 0);
    }
    for (std::string_view piece : pieces) {
      while (!piece.empty()) {
        const ssize_t written = write(descriptor_, piece.data(), piece.size());
        require(written >= 0 || errno == EINTR);
        if (written > 0) piece.remove_prefix(written);
      }
    }
    if (is_stream_) return;

    require(fsync(descriptor_) == 0 || errno == EINVAL);
    if (!is_named_) {
      const std::string self = fmt::format("/proc/self/fd/{}", descriptor_);
      require(linkat(AT_FDCWD, self.c_str(), AT_FDCWD, name_.c_str(), AT_SYMLINK_FOLLOW) == 0);
      is_named_ = true;
    }
    require(rename(name_.c_str(), target_.c_str()) == 0);
    is_named_ = false;
  }

 private:
  static fs::path follow_links(fs::path path) {
    std::error_code error;
    for (int depth = 0; depth < 40 && fs::is_symlink(path, error); ++depth) {
      path = path.parent_path() / fs::read_symlink(path, error);
    }
    return path;
  }

  [[noreturn]] void refuse(int exit_status, int code) const {
    throw Failure(exit_status, fmt::format("cannot write '{}': {}", path_,
                                           std::generic_category().message(code)));
  }
  void require(bool succeeded) const {
    if (!succeeded) refuse(kExitFailed, errno);
  }

  std::string path_;
  fs::path target_;
  fs::path name_;
  int descriptor_ = -1;
  bool is_stream_ = false;
  bool is_named_ = false;
};

}  // namespace

void require_writable(const std::string& path) { const Draft draft(path); }

void write_file(const std::string& path, std::initializer_list<std::string_view> pieces) {
  Draft(path).commit(pieces);
}

}  // namespace ferry
