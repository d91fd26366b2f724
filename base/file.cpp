#include "base/file.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <fstream>

#include "base/error.hpp"

namespace ferry {

FileDescriptor::~FileDescriptor() {
  if (descriptor_ >= 0) close(descriptor_);
}

FileDescriptor FileDescriptor::duplicate() const {
  FileDescriptor copy(fcntl(descriptor_, F_DUPFD_CLOEXEC, 0));
  if (!copy) fail_errno("cannot duplicate a descriptor");
  return copy;
}

std::optional<std::string> read_file(const std::filesystem::path& path, size_t most_bytes) {
  const FileDescriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file) return std::nullopt;
  std::string bytes;
  std::array<char, 8192> block;
  while (const ssize_t count = TEMP_FAILURE_RETRY(read(file.get(), block.data(), block.size()))) {
    if (count < 0) return std::nullopt;
    bytes.append(block.data(), count);
    if (bytes.size() > most_bytes) {
      fail(FERRY_ERROR_INVALID_ARGUMENT, "{} is larger than the limit of {} KiB", path.string(),
           most_bytes >> 10);
    }
  }
  return bytes;
}

void write_text_file(const std::filesystem::path& path, std::string_view text) {
  if (!(std::ofstream(path) << text).flush()) fail_errno("cannot write " + path.string());
}

}  // namespace ferry
