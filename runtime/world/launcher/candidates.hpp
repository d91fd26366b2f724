// The launchers that Ferry knows, and what their variables say of this process.
#pragma once

#include <array>
#include <string>
#include <vector>

#include "base/processes.hpp"
#include "runtime/world/launcher/job_size.hpp"

namespace ferry {

// A launcher's variables, by name. Those that it lacks are null.
struct LauncherVariables {
  const char* launcher;
  const char* rank;
  const char* ranks = nullptr;
  const char* local_ranks = nullptr;
  const char* nodes = nullptr;
  std::array<const char*, 4> job{};
  // Stands in for `local_ranks`, but other launchers set it too, for the sake of Cray's MPI.
  const char* lent_local_ranks = nullptr;
  bool (*applies)() = nullptr;  // where `rank` alone proves nothing
  bool by_script = false;       // scripts and container images set these variables too
  bool has_pmix_server = false;
  // A launcher that also starts shells: what marks a task with a terminal, and the tasks' parent.
  const char* terminal = nullptr;
  const char* daemon = nullptr;
};

// That this process is a task of a launcher. Its variables may as well be an ancestor's.
struct Candidate {
  const LauncherVariables* names;
  Origin origin;
  std::string rank;
  std::string ranks;      // empty if unknown
  bool on_several_nodes;  // by a source other than the variables

  void take(const JobSize& size);
  bool counts_its_node() const;
  size_t distance() const { return origin.wrappers.size(); }
};

// In the order in which launchers usually nest, innermost first. Batch scripts and interactive
// shells are left out.
std::vector<Candidate> find_candidates();

}  // namespace ferry
