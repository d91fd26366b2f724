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
      StreamHold::load();
      const Stream stream(ranks[rank].stream());
      graphs_.insert(graphs_.begin(), {stream, stream.capture([&] { batch(rank); })});
    }
  }

  double time() {
    ranks_.each([&](int rank) {
      use_device(rank);
      start_.hold(graphs_[rank].stream);
      graphs_[rank].stream.replay(graphs_[rank].graph);
    });
    start_.release();
    double slowest = 0;
    for (const RankGraph& rank : graphs_) slowest = std::max(slowest, rank.stream.replay_time());
    for (int rank = 0; rank < ranks_.size(); ++rank) ranks_[rank].synchronize();
    return slowest;
  }

 private:
  struct RankGraph {
    Stream stream;
    Graph graph;
  };

  void use_device(int rank) const { check(cudaSetDevice(ranks_[rank].info().device)); }

  const ThreadRanks& ranks_;
  StreamHold start_;
  std::vector<RankGraph> graphs_;  // by rank
};

}  // namespace

Timer graph_timer(const ThreadRanks& ranks, const RankWork& batch) {
  return [replays = std::make_shared<Replays>(ranks, batch)] { return replays->time(); };
}

}  // namespace ferry::bench
