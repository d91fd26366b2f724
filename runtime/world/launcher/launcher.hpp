// Tells which launcher, if any, started this process as a task of its job.
#pragma once

#include <optional>
#include <string>

namespace ferry {

struct Launch {
  const char* launcher;
  int rank;
  int ranks;
  std::string job;  // the same for every rank of the job, and for no other job on this machine
};

// Throws for a job that spans nodes or has no known size, or for variables that make no sense.
std::optional<Launch> find_launch();

}  // namespace ferry
