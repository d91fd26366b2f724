#include "tools/ferry/launcher.hpp"

#include <unistd.h>

#include <array>
#include <charconv>
#include <cstdlib>
#include <functional>
#include <string_view>

#include "tools/ferry/failure.hpp"

namespace ferry::cli {
namespace {

struct Convention {
  const char* name;
  const char* rank;
  const char* ranks;
  const char* local_ranks;
  const char* nodes;
  std::array<const char*, 3> job;
};

// Innermost first, as srun may start mpirun or torchrun. A batch script also has SLURM_PROCID, but
// only a job step has a number of tasks of its own.
constexpr std::array<Convention, 4> kConventions = {{
    {"torchrun",
     "RANK",
     "WORLD_SIZE",
     "LOCAL_WORLD_SIZE",
     nullptr,
     {"MASTER_PORT", "TORCHELASTIC_RUN_ID", "TORCHELASTIC_RESTART_COUNT"}},
    {"mpirun",
     "OMPI_COMM_WORLD_RANK",
     "OMPI_COMM_WORLD_SIZE",
     "OMPI_COMM_WORLD_LOCAL_SIZE",
     nullptr,
     {"PMIX_NAMESPACE", "PMIX_SERVER_TMPDIR", "OMPI_MCA_ess_base_jobid"}},
    {"mpiexec",
     "PMI_RANK",
     "PMI_SIZE",
     "MPI_LOCALNRANKS",
     "SLURM_STEP_NUM_NODES",
     {"PMI_JOBID", "PMI_KVSNAME"}},
    {"srun",
     "SLURM_PROCID",
     "SLURM_STEP_NUM_TASKS",
     nullptr,
     "SLURM_STEP_NUM_NODES",
     {"SLURM_JOB_ID", "SLURM_STEP_ID"}},
}};

std::string_view variable(const char* name) {
  const char* value = name ? std::getenv(name) : nullptr;
  return value ? value : "";
}

int number(const char* name, int fallback = 0) {
  const std::string_view text = variable(name);
  if (text.empty()) return fallback;
  int value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error != std::errc() || end != text.end() || value < 0) {
    fail_usage("the launcher's variable {} is '{}', which is not a count", name, text);
  }
  return value;
}

}  // namespace

std::optional<Launcher> find_launcher() {
  for (const Convention& convention : kConventions) {
    if (variable(convention.rank).empty() || variable(convention.ranks).empty()) continue;
    Launcher launcher{convention.name, number(convention.rank), number(convention.ranks), ""};
    if (launcher.rank >= launcher.ranks || launcher.ranks > FERRY_MAX_RANKS) {
      fail_usage("{} is {} and {} is {}; a world has from 1 to {} ranks, numbered from 0",
                 convention.rank, launcher.rank, convention.ranks, launcher.ranks, FERRY_MAX_RANKS);
    }
    if (number(convention.local_ranks, launcher.ranks) != launcher.ranks ||
        number(convention.nodes, 1) != 1) {
      fail_usage("{} spread the ranks over several nodes; this version runs on one", launcher.name);
    }

    std::string job;
    for (const char* name : convention.job) {
      if (!variable(name).empty()) job += fmt::format("{}={} ", name, variable(name));
    }
    if (job.empty()) job = std::to_string(getppid());
    launcher.rendezvous = fmt::format("{}-{:x}", launcher.name, std::hash<std::string>()(job));
    return launcher;
  }
  return std::nullopt;
}

}  // namespace ferry::cli
