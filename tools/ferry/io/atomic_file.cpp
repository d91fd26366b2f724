#include "tools/ferry/io/atomic_file.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.hpp"
#include "tools/common/failure.hpp"

namespace ferry {
namespace {

namespace fs = std::filesystem;

// Unless the path is a device or a pipe, what is written is a temporary file beside the target.
class OutputFile {
 public:
  explicit OutputFile(const std::string& path) : path_(path), target_(path) {
    std::error_code error;
    for (int depth = 0; depth < 40 && fs::is_symlink(target_, error); ++depth) {
      target_ = target_.parent_path() / fs::read_symlink(target_, error);
    }
    struct stat existing {};
    const bool exists = stat(path.c_str(), &existing) == 0;
    if (!exists && (errno != ENOENT || path.empty())) refuse(errno);
    if (S_ISDIR(existing.st_mode) || !target_.has_filename()) refuse(EISDIR);
    if (exists && access(path.c_str(), W_OK) != 0) refuse(errno);
    if (exists && !S_ISREG(existing.st_mode)) return;

    temporary_ = target_.parent_path() / ".ferry-XXXXXX";
    file_ = FileDescriptor(mkostemp(temporary_.data(), O_CLOEXEC));
    if (!file_) refuse(errno);
    const mode_t mask = umask(077);  // it can be read only by setting it
    umask(mask);
    fchmod(file_.get(), exists ? existing.st_mode & 0777 : 0666 & ~mask);
  }
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;
  ~OutputFile() {
    if (!temporary_.empty()) unlink(temporary_.c_str());
  }

  void commit(const std::vector<std::string_view>& pieces) {
    if (temporary_.empty()) file_ = FileDescriptor(open(path_.c_str(), O_WRONLY | O_CLOEXEC));
    require(file_.get() >= 0);
    for (std::string_view piece : pieces) {
      while (!piece.empty()) {
        const ssize_t written = write(file_.get(), piece.data(), piece.size());
        require(written >= 0 || errno == EINTR);
        if (written > 0) piece.remove_prefix(written);
      }
    }
    if (temporary_.empty()) return;
    require(fsync(file_.get()) == 0 || errno == EINVAL);
    require(rename(temporary_.c_str(), target_.c_str()) == 0);
    temporary_.clear();
  }

 private:
  [[noreturn]] void refuse(int code, ferry_status status = FERRY_ERROR_INVALID_ARGUMENT) const {
    fail(status, "cannot write '{}': {}", path_, std::generic_category().message(code));
  }
  void require(bool succeeded) const {
    if (!succeeded) refuse(errno, FERRY_ERROR_SYSTEM);
  }

  std::string path_;
  fs::path target_;
  std::string temporary_;
  FileDescriptor file_;
};

}  // namespace

void require_writable(const std::string& path) { const OutputFile probe(path); }

void write_file(const std::string& path, const std::vector<std::string_view>& pieces) {
  OutputFile(path).commit(pieces);
}

}  // namespace ferry
