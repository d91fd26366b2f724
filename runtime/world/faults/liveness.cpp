#include "runtime/world/faults/liveness.hpp"

#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

#include "base/processes.hpp"
#include "ferry/detail/portable.hpp"

namespace ferry {
namespace {

// 0 if there is no /proc.
uint64_t own_pid_namespace() {
  struct stat space {};
  return stat("/proc/self/ns/pid", &space) == 0 ? space.st_ino : 0;
}

}  // namespace

void Liveness::enter() noexcept {
  pid = getpid();
  pid_namespace = own_pid_namespace();
  pthread_mutexattr_t attributes;
  pthread_mutexattr_init(&attributes);
  pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
  pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
  pthread_mutex_init(&life, &attributes);
  pthread_mutexattr_destroy(&attributes);
  pthread_mutex_lock(&life);
  store_relaxed<uint32_t>(&state, kHere);
}

void Liveness::exit() noexcept { pthread_mutex_unlock(&life); }

bool Liveness::is_gone() noexcept {
  if (load_relaxed(&state) == kHere && load_relaxed(&ended) == 0) {
    const int result = pthread_mutex_trylock(&life);
    if (result == EOWNERDEAD) store_relaxed(&ended, 1U);
    if (result == EOWNERDEAD || result == 0) pthread_mutex_unlock(&life);
  }
  return load_relaxed(&ended) != 0 || load_relaxed(&state) == kLeft;
}

std::optional<std::string> Liveness::absence(int rank) {
  const bool gone = is_gone();
  if (load_relaxed(&state) == kLeft) return fmt::format("rank {} has destroyed its world", rank);
  if (load_relaxed(&state) != kHere) return std::nullopt;
  if (gone) return fmt::format("the process of rank {} has ended", rank);
  if (pid_namespace != 0 && pid_namespace == own_pid_namespace() && is_stopped(pid)) {
    return fmt::format("the process of rank {} is stopped", rank);
  }
  return std::nullopt;
}

}  // namespace ferry
