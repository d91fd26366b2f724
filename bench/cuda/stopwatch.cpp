// Times thread ranks' graphs. Every graph has been launched before any starts, so the time holds no
// launch skew; and nothing is allocated or loaded while a rank may be waiting for another.
#include <algorithm>

#include "bench/cuda/timing.hpp"
#include "bench/harness/thread_ranks.hpp"

namespace ferry::bench {
namespace {

class Replays {
 public:
  Replays(const ThreadRanks& ranks, const RankWork& batch) : ranks_(ranks) {
    for (int rank = ranks.size() - 1; rank >= 0; --rank) {  // ends on device 0
      use_device(rank);
      StartLine::load();
      const Stream stream(ranks[rank].info().stream);
      lanes_.insert(lanes_.begin(), {stream, stream.capture([&] { batch(rank); })});
    }
  }

  double time() {
    ranks_.each([&](int rank) {
      use_device(rank);
      start_.hold(lanes_[rank].stream);
      lanes_[rank].stream.replay(lanes_[rank].graph);
    });
    start_.release();
    double slowest = 0;
    for (const Lane& lane : lanes_) slowest = std::max(slowest, lane.stream.replay_time());
    for (int rank = 0; rank < ranks_.size(); ++rank) ranks_[rank].synchronize();
    return slowest;
  }

 private:
  struct Lane {
    Stream stream;
    Graph graph;
  };

  void use_device(int rank) const { check(cudaSetDevice(ranks_[rank].info().device)); }

  const ThreadRanks& ranks_;
  StartLine start_;
  std::vector<Lane> lanes_;  // by rank
};

}  // namespace

Stopwatch graph_stopwatch(const ThreadRanks& ranks, const RankWork& batch) {
  return [replays = std::make_shared<Replays>(ranks, batch)] { return replays->time(); };
}

}  // namespace ferry::bench
