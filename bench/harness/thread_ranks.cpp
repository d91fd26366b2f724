#include "bench/harness/thread_ranks.hpp"

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <thread>

namespace ferry::bench {

ThreadRanks::ThreadRanks(ferry_world_options options, int device)
    : worlds_(options.passive_peers != 0 ? 1 : options.ranks) {
  static int worlds = 0;
  const std::string rendezvous = fmt::format("ferry-bench-{}-{}", getpid(), worlds++);
  if (options.passive_peers == 0) options.rendezvous = rendezvous.c_str();
  options.device = device;
  each([&](int rank) {
    ferry_world_options own = options;
    own.rank = rank;
    worlds_[rank] = std::make_unique<World>(own);
  });
}

void ThreadRanks::each(const RankWork& work) const {
  std::atomic_flag failed;
  std::exception_ptr first;  // written by the thread that sets `failed`, and read after the joins
  const auto run = [&](int rank) {
    try {
      work(rank);
    } catch (...) {
      if (!failed.test_and_set()) first = std::current_exception();
      if (worlds_[rank] != nullptr) ferry_world_abort(worlds_[rank]->get());
    }
  };
  std::vector<std::jthread> threads(size());
  for (int rank = 0; rank < size(); ++rank) threads[rank] = std::jthread(run, rank);
  threads.clear();
  if (first) std::rethrow_exception(first);
}

Timer make_timer(const ThreadRanks& ranks, const RankWork& batch) {
  if (ranks[0].info().backend == std::string_view("cuda")) {
    if (Timer timer = graph_timer(ranks, batch)) return timer;
  }
  return [&ranks, batch] {
    std::vector<double> microseconds(ranks.size());
    ranks.each([&](int rank) {
      const World& world = ranks[rank];
      world.barrier();
      microseconds[rank] = time_on_host([&] {
        batch(rank);
        world.synchronize();
      });
    });
    return std::ranges::max(microseconds);
  };
}

}  // namespace ferry::bench
