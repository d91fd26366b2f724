#include "runtime/world/launcher/candidates.hpp"

#include "base/text.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <thread>

namespace ferry {
namespace {

bool is_set(const char* name) { return !variable(name).empty(); }

// PBS counts a job's tasks from 1, which is its script. TORQUE also numbers those of pbsdsh.
bool is_pbs_task() {
  const auto passes = [](const char* name, uint64_t most) {
    return std::strtoull(std::string(variable(name)).c_str(), nullptr, 16) > most;
  };
  return passes("PBS_TASKNUM", 1) || passes("PBS_VNODENUM", 0) || passes("PBS_NODENUM", 0);
}

constexpr std::array kLaunchers = std::to_array<LauncherVariables>({
    // DeepSpeed sets the same, but counts nodes.
    {.launcher = "torchrun",
     .rank = "RANK",
     .ranks = "WORLD_SIZE",
     .local_ranks = "LOCAL_WORLD_SIZE",
     .nodes = "CROSS_SIZE",
     .job = {"MASTER_ADDR", "MASTER_PORT", "TORCHELASTIC_RUN_ID", "TORCHELASTIC_RESTART_COUNT"},
     .applies = [] { return is_set("RANK") && is_set("WORLD_SIZE"); },
     .by_script = true},
    {.launcher = "horovodrun",
     .rank = "HOROVOD_RANK",
     .ranks = "HOROVOD_SIZE",
     .local_ranks = "HOROVOD_LOCAL_SIZE",
     .job = {"HOROVOD_GLOO_RENDEZVOUS_ADDR", "HOROVOD_GLOO_RENDEZVOUS_PORT"}},
    {.launcher = "mpirun",
     .rank = "OMPI_COMM_WORLD_RANK",
     .ranks = "OMPI_COMM_WORLD_SIZE",
     .local_ranks = "OMPI_COMM_WORLD_LOCAL_SIZE",
     .job = {"PMIX_NAMESPACE", "PMIX_SERVER_TMPDIR", "OMPI_MCA_orte_precondition_transports"}},
    {"mpirun_rsh", "MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE", "MV2_COMM_WORLD_LOCAL_SIZE"},
    {"mpirun_rsh", "MVP_COMM_WORLD_RANK", "MVP_COMM_WORLD_SIZE", "MVP_COMM_WORLD_LOCAL_SIZE"},
    {"mpirun", "MPI_RANKID", "MPI_NRANKS", "MPI_LOCALNRANKS"},  // Platform MPI
    {.launcher = "mpiexec",
     .rank = "PMI_RANK",
     .ranks = "PMI_SIZE",
     .local_ranks = "MPI_LOCALNRANKS",
     .job = {"PMI_JOBID", "PMI_KVSNAME"},
     .lent_local_ranks = "PMI_LOCAL_SIZE"},
    {.launcher = "jsrun",
     .rank = "JSM_NAMESPACE_RANK",
     .ranks = "JSM_NAMESPACE_SIZE",
     .local_ranks = "JSM_NAMESPACE_LOCAL_SIZE",
     .job = {"PMIX_NAMESPACE"}},
    {.launcher = "poe",
     .rank = "MP_CHILD",
     .ranks = "MP_PROCS",
     .job = {"MP_PARTITION"},
     .applies = [] { return is_set("MP_CHILD") && is_set("MP_PROCS"); }},
    // Job ids repeat between instances of Flux.
    {.launcher = "flux",
     .rank = "FLUX_TASK_RANK",
     .ranks = "FLUX_JOB_SIZE",
     .nodes = "FLUX_JOB_NNODES",
     .job = {"FLUX_JOB_ID", "FLUX_URI"},
     .terminal = "FLUX_TERMINUS_SESSION",
     .daemon = "flux-shell"},
    // A batch script also has SLURM_PROCID, but only a job step has a number of tasks of its own.
    {.launcher = "srun",
     .rank = "SLURM_PROCID",
     .ranks = "SLURM_STEP_NUM_TASKS",
     .nodes = "SLURM_STEP_NUM_NODES",
     .job = {"SLURM_JOB_ID", "SLURM_STEP_ID", "SLURM_RESTART_COUNT"},
     .applies = [] { return is_set("SLURM_PROCID") && is_set("SLURM_STEP_NUM_TASKS"); },
     .terminal = "SLURM_PTY_PORT",
     .daemon = "slurmstepd"},

    // No variable of the rest gives the number of ranks.
    {.launcher = "PALS",
     .rank = "PALS_RANKID",
     .local_ranks = "PALS_LOCAL_SIZE",
     .job = {"PALS_APID", "PALS_APINFO"}},
    {.launcher = "PMIx",
     .rank = "PMIX_RANK",
     .job = {"PMIX_NAMESPACE", "PMIX_SERVER_TMPDIR"},
     .has_pmix_server = true},
    {"mpiexec", "PMI_ID"},
    {"aprun", "ALPS_APP_PE"},
    {.launcher = "Lightning",
     .rank = "LOCAL_RANK",
     .applies =
         [] {
           return is_set("LOCAL_RANK") && !is_set("RANK") && is_set("WORLD_SIZE") &&
                  variable("WORLD_SIZE") != "1";
         },
     .by_script = true},
    {.launcher = "blaunch",
     .rank = "LSF_PM_TASKID",
     .applies = [] { return is_set("LSF_PM_TASKID") && variable("LSB_DJOB_NUMPROC") != "1"; }},
    {.launcher = "pbsdsh", .rank = "PBS_TASKNUM", .applies = is_pbs_task},
    // It runs the program once on each host of this list.
    {.launcher = "SageMaker",
     .rank = "SM_HOSTS",
     .applies = [] { return variable("SM_HOSTS").find(',') != std::string_view::npos; }},
});

Variables values_of(std::initializer_list<const char*> names) {
  Variables values;
  for (const char* name : names) {
    if (is_set(name)) values.push_back(fmt::format("{}={}", name, variable(name)));
  }
  return values;
}

// Those that all tasks on this node share.
Variables job_variables(const LauncherVariables& c) {
  return values_of({c.ranks, c.local_ranks, c.nodes, c.job[0], c.job[1], c.job[2], c.job[3]});
}

// An outer launcher may have given an ancestor the same rank, so the job's variables count too,
// unless a wrapper may have added them.
Candidate make_candidate(const LauncherVariables& names) {
  Variables own = names.by_script ? values_of({names.ranks}) : job_variables(names);
  own.push_back(fmt::format("{}={}", names.rank, variable(names.rank)));
  Candidate candidate{&names, origin_of(own), std::string(variable(names.rank)),
                      std::string(variable(names.ranks)), false};
  if (std::string_view(names.launcher) == "PALS") {
    if (const auto size = read_pals_size(std::string(variable("PALS_APINFO"))))
      candidate.take(*size);
  }
  return candidate;
}

// The other tasks may start a little later than this one.
bool has_fellow_tasks(const Candidate& candidate) {
  using namespace std::chrono_literals;
  if (candidate.ranks == "1") return false;
  const LauncherVariables& names = *candidate.names;
  const auto deadline = std::chrono::steady_clock::now() + 500ms;
  while (!any_process_has(job_variables(names), fmt::format("{}=0", names.rank))) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(50ms);
  }
  return true;
}

// Slurm numbers its batch, external and interactive steps down from 2^32, and may print them
// signed. A batch script that a task submits inherits that task's variables.
bool is_slurm_script_or_shell(const Candidate& candidate) {
  if (std::string_view(candidate.names->launcher) != "srun") return false;
  constexpr uint32_t kFirstSpecialStep = 0xfffffff0;
  const auto step = std::strtoll(std::string(variable("SLURM_STEP_ID")).c_str(), nullptr, 10);
  return static_cast<uint32_t>(step) >= kFirstSpecialStep ||
         std::ranges::count(candidate.origin.wrappers, "slurm_script", process_name) > 0;
}

// The mark of a terminal is not enough: the tasks of a job that is started from such a shell
// inherit it, and a program can be given a terminal too.
bool is_under_a_shell(const Candidate& candidate) {
  const LauncherVariables& names = *candidate.names;
  if (!is_set(names.terminal) || candidate.rank != "0") return false;
  if (std::ranges::any_of(candidate.origin.wrappers, is_interactive_shell)) return true;
  const std::string parent = process_name(candidate.origin.process);
  if (parent.empty() || parent == names.daemon) return false;
  // It has left its ancestors behind, as a program that a shell has detached does.
  return !has_fellow_tasks(candidate);
}

// Launchers set each other's variables for the sake of MPI libraries.
bool comes_with(const Candidate& candidate, const Candidate& shell) {
  const LauncherVariables& names = *candidate.names;
  if (&names == shell.names) return true;
  const bool own_launcher = names.ranks != nullptr && is_set(names.local_ranks);
  return candidate.distance() >= shell.distance() && !names.by_script && candidate.rank == "0" &&
         (candidate.ranks.empty() || (candidate.ranks == shell.ranks && !own_launcher));
}

}  // namespace

void Candidate::take(const JobSize& size) {
  ranks = std::to_string(size.ranks);
  on_several_nodes = !size.on_one_node;
}

bool Candidate::counts_its_node() const {
  return is_set(names->local_ranks) || is_set(names->nodes);
}

std::vector<Candidate> find_candidates() {
  std::vector<Candidate> all;
  for (const LauncherVariables& names : kLaunchers) {
    if (names.applies != nullptr ? names.applies() : is_set(names.rank)) {
      all.push_back(make_candidate(names));
    }
  }
  std::vector<Candidate> candidates = all;
  for (const Candidate& shell : all) {
    if (!is_slurm_script_or_shell(shell) && !is_under_a_shell(shell)) continue;
    std::erase_if(candidates,
                  [&](const Candidate& candidate) { return comes_with(candidate, shell); });
  }
  return candidates;
}

}  // namespace ferry
