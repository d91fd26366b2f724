// What /proc tells about other processes: peers, and those between a launcher and this one.
#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

namespace ferry {

// Each is "NAME=VALUE".
using Variables = std::vector<std::string>;

struct Origin {
  // The nearest ancestor that did not start with the variables itself; 0 outside this container.
  pid_t process;
  std::vector<pid_t> wrappers;  // those between, such as a script or a profiler
};

Origin origin_of(const Variables& variables);

// These are empty for a process that is hidden.
std::string process_name(pid_t process);
std::string process_start_time(pid_t process);

// By a signal or by a debugger.
bool is_stopped(pid_t process);

// A shell that reads its commands from a terminal.
bool is_interactive_shell(pid_t process);

// Whether a process of this user started with all of `variables`, and not with `but`.
bool any_process_has(const Variables& variables, const std::string& but);

}  // namespace ferry
