#include "base/shared_memory.hpp"

#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.hpp"
#include "ferry/detail/portable.hpp"

namespace ferry {
namespace {

size_t whole_pages(size_t bytes) {
  const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  const size_t installed = page * static_cast<size_t>(sysconf(_SC_PHYS_PAGES));
  // Shared memory is not accounted when it is mapped, so too much would end in a kill later.
  if (bytes > installed) {
    fail(FERRY_ERROR_OUT_OF_MEMORY, "{} bytes of host memory were asked for; the machine has {}",
         bytes, installed);
  }
  return round_up(greater<size_t>(bytes, 1), page);
}

}  // namespace

SharedMemory::SharedMemory(size_t bytes) : size_(whole_pages(bytes)) {
  descriptor_ = FileDescriptor(memfd_create("ferry", MFD_CLOEXEC));
  if (!descriptor_) fail_errno("cannot create shared memory");
  if (ftruncate(descriptor_.get(), static_cast<off_t>(size_)) != 0) {
    fail_errno(fmt::format("cannot reserve {} bytes of shared memory", size_));
  }
  map(descriptor_);
}

SharedMemory::SharedMemory(const FileDescriptor& descriptor, size_t bytes)
    : size_(whole_pages(bytes)) {
  struct stat status {};
  if (fstat(descriptor.get(), &status) != 0) fail_errno("cannot examine a peer's memory");
  if (static_cast<size_t>(status.st_size) < size_) {
    fail(FERRY_ERROR_MISMATCH, "a peer shared {} bytes instead of {}", status.st_size, size_);
  }
  map(descriptor);
}

SharedMemory::~SharedMemory() { munmap(data_, size_); }

void SharedMemory::map(const FileDescriptor& descriptor) {
  void* address = mmap(nullptr, size_, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor.get(), 0);
  if (address == MAP_FAILED) fail_errno(fmt::format("cannot map {} bytes of shared memory", size_));
  data_ = static_cast<std::byte*>(address);
  madvise(data_, size_, MADV_HUGEPAGE);  // a hint: engines translate fewer pages
}

}  // namespace ferry
