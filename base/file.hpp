// Descriptors, and files that are read or written whole.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

namespace ferry {

class FileDescriptor {
 public:
  FileDescriptor() = default;
  explicit FileDescriptor(int descriptor) : descriptor_(descriptor) {}
  FileDescriptor(FileDescriptor&& other) noexcept
      : descriptor_(std::exchange(other.descriptor_, -1)) {}
  FileDescriptor& operator=(FileDescriptor&& other) noexcept {
    std::swap(descriptor_, other.descriptor_);
    return *this;
  }
  ~FileDescriptor();

  int get() const { return descriptor_; }
  explicit operator bool() const { return descriptor_ >= 0; }
  FileDescriptor duplicate() const;

 private:
  int descriptor_ = -1;
};

// The file's bytes. Empty, with errno set, if it cannot be read. Fails if it has more than
// `most_bytes`.
std::optional<std::string> read_file(const std::filesystem::path& path, size_t most_bytes);

void write_text_file(const std::filesystem::path& path, std::string_view text);

}  // namespace ferry
