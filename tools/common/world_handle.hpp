// Owns one rank's world. A failed call is thrown.
#pragma once

#include <memory>

#include "tools/common/failure.hpp"

namespace ferry {

// The heap that a block of this size takes.
constexpr size_t heap_for(size_t bytes) { return bytes + 256; }

class WorldHandle {
 public:
  // Collective. It sets `options.size`.
  explicit WorldHandle(ferry_world_options options) {
    options.size = sizeof options;
    ferry_world* world = nullptr;
    check(ferry_world_create(&options, &world));
    world_.reset(world);
    check(ferry_world_get_info(world, &info_));
  }

  ferry_world* get() const { return world_.get(); }
  const ferry_world_info& info() const { return info_; }
  ferry_stream stream() const { return info_.stream; }
  bool usable() const { return ferry_world_check(get()) == FERRY_OK; }

  // Collective. It lasts as long as the world.
  template <typename T = std::byte>
  T* allocate(size_t count, ferry_memory memory = FERRY_MEMORY_DEVICE) const {
    void* block = nullptr;
    check(ferry_alloc(get(), memory, count * sizeof(T), &block));
    return static_cast<T*>(block);
  }

  template <typename T>
  T* on_rank(int rank, T* block) const {
    void* address = nullptr;
    check(ferry_peer_pointer(get(), block, rank, &address));
    return static_cast<T*>(address);
  }

  // These return once the world's own stream is idle, and throw the world's fault.
  void synchronize() const { check(ferry_synchronize(get(), stream())); }
  void barrier() const {
    check(ferry_barrier(get(), stream()));
    synchronize();
  }
  void copy(void* to, const void* from, size_t bytes) const {
    synchronize();  // or a driver would wait for other ranks inside its copy of pageable memory
    if (bytes > 0) check(ferry_copy(get(), to, from, bytes, stream()));
    synchronize();
  }

 private:
  std::unique_ptr<ferry_world, decltype(&ferry_world_destroy)> world_{nullptr, ferry_world_destroy};
  ferry_world_info info_{sizeof info_};
};

}  // namespace ferry
