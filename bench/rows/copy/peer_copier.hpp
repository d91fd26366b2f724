// Copies between rank 0, which makes them all, and rank 1: a passive peer, or one on another
// device.
//
// The source is filled anew before each run, and all that was copied is checked after it. Those
// steps reach the peer only through ferry_copy(), so they leave nothing of its memory in a cache.
#pragma once

#include "bench/harness/thread_ranks.hpp"
#include "bench/options.hpp"
#include "bench/rows/copy/platform.hpp"

namespace ferry::bench {

inline constexpr int kManyQueues = 4;

enum class Peer { kPassive, kReal };

struct Copies {
  Batch batch;
  bool pushes;
  bool waits_for_each = true;  // or else only for the last

  // `bytes` in one row, or in rows of 2 KiB with gaps; as many as a batch should have.
  static Copies of(uint64_t bytes, bool in_rows, bool pushes, uint64_t largest);
  uint64_t bytes() const { return batch.width * batch.height; }
};

std::unique_ptr<Platform> open_platform(const std::string& backend);

class PeerCopier {
 public:
  // `spare_bytes` of heap and `workspace_bytes` are for the caller.
  PeerCopier(const Options& options, Peer peer, uint64_t largest, size_t spare_bytes = 0,
             size_t workspace_bytes = 0);

  bool usable() const { return world().usable(); }
  const ThreadRanks& ranks() const { return ranks_; }
  const World& world() const { return ranks_[0]; }
  Platform& platform() const { return *platform_; }
  std::string describe() const;
  int groups(const Copies& copies) const;

  // Each returns the microseconds of one copy, and throws if any was wrong.
  double by_units(const Copies& copies);
  double by_host(const Copies& copies, int queues);  // each copy is shared out among the queues
  double by_trigger(const Copies& copies);
  double by_kernel(const Copies& copies);

  // Repeats the first of the copies on the side stream, while `work` runs.
  void beside(const Copies& copies, ferry_carrier carrier, int repeats,
              const std::function<void()>& work);

 private:
  ferry_stream stream() const { return world().stream(); }
  Pattern pattern(const Batch& batch) const;
  void launch_on_all(const Kernel& kernel, const Batch& batch) const;
  void prepare(const Copies& copies);
  void verify(const Copies& copies);
  double time_checked(const Copies& copies, const std::function<void()>& enqueue);
  Transfer direct(const Copies& copies, int copy) const;
  void submit(const Copies& copies, int copy, int queue, int queues, ferry_stream stream) const;
  std::vector<ferry_triggered_transfer> gated(const Copies& copies) const;

  ThreadRanks ranks_;
  std::unique_ptr<Platform> platform_;
  std::byte* block_ = nullptr;
  uint64_t* wrong_ = nullptr;
  std::array<ferry_queue*, kManyQueues> queues_{};  // the world frees them
  ferry_handle handle_{};
  uint64_t seed_ = 0;
};

void add_beside_rows(const Options& options, Peer peer, const std::string& stem);

}  // namespace ferry::bench
