// Whether a rank of this node is still there.
//
// It lies beside the fault page. Its own rank writes it, and the store to `state` publishes it. A
// thread of that rank holds `life` meanwhile, so the system marks that mutex when the process ends,
// in whichever namespace and however long a driver then takes to let go. The peer that finds the
// mark sets `ended`.
#pragma once

#include <pthread.h>

#include <cstdint>
#include <optional>
#include <string>

namespace ferry {

struct Liveness {
  enum State : uint32_t {
    kUnknown,  // it is passive or remote
    kHere,
    kLeft,      // it destroyed a world that had no fault
    kInformed,  // it has met the fault, so whatever it does now is no cause
  };

  uint32_t state;
  uint32_t ended;
  int32_t pid;
  uint64_t pid_namespace;
  pthread_mutex_t life;

  // One thread calls both.
  void enter() noexcept;
  void exit() noexcept;

  // Whether it has destroyed a world without a fault, or its process has ended.
  bool is_gone() noexcept;
  // Why the rank will not answer, if that can be told from here.
  std::optional<std::string> absence(int rank);
};

}  // namespace ferry
