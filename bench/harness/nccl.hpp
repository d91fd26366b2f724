// NCCL or RCCL, whichever serves the back end, if the loader finds it.
#pragma once

#include "base/shared_library.hpp"
#include "bench/harness/collective_data.hpp"
#include "bench/harness/thread_ranks.hpp"

namespace ferry::bench {

class Nccl {
 public:
  // Such as "2.28.9"; empty if the library is not installed.
  static std::string version(const std::string& backend);
  // It takes only ranks that have a GPU each, and vectors that divide evenly.
  static bool serves(const ThreadRanks& ranks, const Collective& collective);

  explicit Nccl(const ThreadRanks& ranks);
  Nccl(const Nccl&) = delete;
  Nccl& operator=(const Nccl&) = delete;
  ~Nccl();

  // On the rank's own stream. A collective's first call connects the ranks, so each makes that from
  // a thread of its own, and outside a graph capture.
  void enqueue(const Collective& collective, int rank, const Slot& slot) const;

 private:
  template <typename... Args>
  void call(const char* name, Args... args) const;

  const ThreadRanks& ranks_;
  SharedLibrary library_;
  std::vector<void*> communicators_;  // by rank
};

}  // namespace ferry::bench
