// Host memory that other processes map through a descriptor. It has no name in any file system, so
// nothing is left behind when a process dies.
#pragma once

#include <cstddef>

#include "base/file.hpp"

namespace ferry {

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
