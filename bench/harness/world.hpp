// Owns one rank's world. A failed call is thrown.
#pragma once

#include <ferry/ferry.h>

#include <memory>
#include <string>

namespace ferry::bench {

void check(ferry_status status);

// The heap that a block of this size takes.
constexpr size_t heap_for(size_t bytes) { return bytes + 256; }

class World {
 public:
  // Sets `options.size`. Its timeout starts to hold once the world exists.
  explicit World(ferry_world_options options);

  ferry_world* get() const { return world_.get(); }
  const ferry_world_info& info() const { return info_; }
  bool usable() const { return ferry_world_check(get()) == FERRY_OK; }

  template <typename T = std::byte>
  T* allocate(size_t count) const {
    void* block = nullptr;
    check(ferry_alloc(get(), FERRY_MEMORY_DEVICE, count * sizeof(T), &block));
    return static_cast<T*>(block);
  }

  template <typename T>
  T* on_rank(int rank, T* block) const {
    void* address = nullptr;
    check(ferry_peer_pointer(get(), block, rank, &address));
    return static_cast<T*>(address);
  }

  // On the world's own stream.
  void synchronize() const { check(ferry_synchronize(get(), info_.stream)); }
  void copy(void* to, const void* from, size_t bytes) const;  // blocks

 private:
  std::unique_ptr<ferry_world, void (*)(ferry_world*)> world_{nullptr, ferry_world_destroy};
  ferry_world_info info_{sizeof info_};
};

// Such as "tile 128x256, carried by engine".
std::string describe(const ferry_plan_info& plan);

size_t workspace_for(const ferry_gemm_args& args, int ranks);

}  // namespace ferry::bench
