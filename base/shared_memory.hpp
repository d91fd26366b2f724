// Host memory that other processes map through a descriptor. It has no name in any file system, so
// nothing is left behind when a process dies.
#pragma once

#include <cstddef>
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

class SharedMemory {
 public:
  // New, zeroed and not yet touched. Refuses more than the machine has.
  explicit SharedMemory(size_t bytes);
  // Another mapping of the memory behind `descriptor`.
  SharedMemory(const FileDescriptor& descriptor, size_t bytes);
  SharedMemory(const SharedMemory&) = delete;
  SharedMemory& operator=(const SharedMemory&) = delete;
  ~SharedMemory();

  std::byte* data() const { return data_; }
  size_t size() const { return size_; }                             // in whole pages
  const FileDescriptor& descriptor() const { return descriptor_; }  // of new memory only

 private:
  void map(const FileDescriptor& descriptor);

  FileDescriptor descriptor_;
  std::byte* data_ = nullptr;
  size_t size_;
};

}  // namespace ferry
