// One rank's world, with what a vendor-neutral program needs around it.
#pragma once

#include <ferry/ferry.h>

#include <memory>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

namespace ferry::cli {

class Rank {
 public:
  // Collective. It sets the size of the host heap itself.
  explicit Rank(ferry_world_options options);

  ferry_world* world() const { return world_.get(); }
  const ferry_world_info& info() const { return info_; }
  int rank() const { return info_.rank; }
  int ranks() const { return info_.ranks; }
  bool passive() const { return passive_; }  // its peers are
  int running() const { return passive_ ? 1 : ranks(); }
  ferry_stream stream() const { return info_.stream; }

  // These return once the stream is idle, and throw the world's fault.
  void synchronize() const;
  void barrier() const;
  void copy(void* to, const void* from, size_t bytes) const;

  // Collective. Device memory that lasts as long as the world.
  template <typename T>
  T* allocate(size_t count) const {
    return static_cast<T*>(allocate(FERRY_MEMORY_DEVICE, count * sizeof(T)));
  }

  // Collective. Every running rank's value, in rank order.
  template <typename T>
  std::vector<T> all_gather(const T& mine) {
    static_assert(std::is_trivially_copyable_v<T> && sizeof(T) <= kSlotBytes);
    if (passive_) return {mine};
    std::vector<T> all(ranks());
    post(&mine, sizeof mine);
    for (int peer = 0; peer < ranks(); ++peer) fetch(&all[peer], peer, sizeof mine);
    synchronize();
    return all;
  }

  // Collective. Rank 0 gets every rank's bytes, and the others nothing.
  std::vector<std::string> gather(std::string_view mine);

  // Collective. For each rank, the lowest rank that uses the same device.
  std::vector<int> device_leaders();

 private:
  // Values cross through two slots of the host heap, in turn. A barrier publishes a slot, and the
  // following one shows that every rank has read it.
  static constexpr size_t kSlotBytes = size_t{1} << 20;

  void* allocate(ferry_memory memory, size_t bytes) const;
  void post(const void* data, size_t bytes);
  void fetch(void* data, int peer, size_t bytes) const;

  std::unique_ptr<ferry_world, decltype(&ferry_world_destroy)> world_{nullptr, ferry_world_destroy};
  ferry_world_info info_ = {sizeof(ferry_world_info)};
  bool passive_;
  char* slots_ = nullptr;
  size_t slot_offset_ = 0;
};

// "engine", "cu" or "none"
const char* carrier_name(int32_t carrier);

template <typename T>
std::string_view bytes_of(const std::vector<T>& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)};
}

}  // namespace ferry::cli
