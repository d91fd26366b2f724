#include "runtime/world/presence.hpp"

#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <fstream>
#include <sstream>

#include "ferry/detail/portable.hpp"

namespace ferry {
namespace {

// 0 if there is no /proc.
uint64_t own_pid_namespace() {
  struct stat space {};
  return stat("/proc/self/ns/pid", &space) == 0 ? space.st_ino : 0;
}

// As /proc has it, and 'Z' for a process that is gone or on its way out.
char state_of(pid_t pid) {
  constexpr unsigned kExiting = 4;  // PF_EXITING: a driver can take long to let go
  if (kill(pid, 0) != 0 && errno == ESRCH) return 'Z';
  std::string line;
  std::getline(std::ifstream(fmt::format("/proc/{}/stat", pid)), line, '\0');
  std::istringstream fields(line.substr(line.rfind(')') + 1));  // the name may hold anything
  char state = '?';
  long skipped = 0;
  unsigned flags = 0;
  fields >> state >> skipped >> skipped >> skipped >> skipped >> skipped >> flags;
  return (flags & kExiting) != 0 ? 'Z' : state;
}

}  // namespace

void Presence::enter() {
  pid = getpid();
  pid_namespace = own_pid_namespace();
  store_relaxed<uint32_t>(&state, kHere);
}

std::optional<std::string> Presence::absence(int rank) const {
  if (load_relaxed(&state) == kLeft) return fmt::format("rank {} has destroyed its world", rank);
  if (load_relaxed(&state) != kHere || pid_namespace == 0 || pid_namespace != own_pid_namespace()) {
    return std::nullopt;
  }
  const char found = state_of(pid);
  if (load_relaxed(&state) != kHere) return std::nullopt;
  if (found == 'Z') return fmt::format("the process of rank {} has ended", rank);
  if (found == 'T' || found == 't') return fmt::format("the process of rank {} is stopped", rank);
  return std::nullopt;
}

}  // namespace ferry
