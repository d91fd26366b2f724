// Recognises torchrun, mpirun and srun by their environment variables.
#pragma once

#include <optional>
#include <string>

namespace ferry::cli {

struct Launcher {
  std::string name;
  int rank = 0;
  int ranks = 1;
  std::string rendezvous;  // the same for every rank of the job
};

// Throws Failure for a job that spans nodes, or for variables that make no sense.
std::optional<Launcher> find_launcher();

}  // namespace ferry::cli
