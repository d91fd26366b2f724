// A world whose ranks all live in this process.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "bench/harness/world.hpp"

namespace ferry::bench {

using RankWork = std::function<void(int rank)>;

class ThreadRanks {
 public:
  // Sets the rank, the device and the rendezvous of `options`. Passive peers are not counted.
  explicit ThreadRanks(ferry_world_options options, int device = FERRY_DEVICE_BY_RANK);

  int size() const { return static_cast<int>(worlds_.size()); }
  const World& operator[](int rank) const { return *worlds_[rank]; }

  // Runs `work` on a thread for each rank, and waits for them all. The first exception aborts the
  // world, so that the other ranks return, and is thrown again here.
  void each(const RankWork& work) const;

 private:
  std::vector<std::unique_ptr<World>> worlds_;
};

// Runs a batch of calls on every rank's own stream, and returns the slowest rank's microseconds.
using Timer = std::function<double()>;

// The batch is replayed from graphs on `cuda`, and else enqueued anew each time.
Timer make_timer(const ThreadRanks& ranks, const RankWork& batch);

// For ranks on `cuda`. Null in a build without it.
Timer graph_timer(const ThreadRanks& ranks, const RankWork& batch);

}  // namespace ferry::bench
