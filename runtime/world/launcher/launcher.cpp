#include "runtime/world/launcher/launcher.hpp"

#include <algorithm>
#include <tuple>

#include "base/digest.hpp"
#include "base/error.hpp"
#include "base/text.hpp"
#include "runtime/world/launcher/candidates.hpp"

namespace ferry {
namespace {

int number(const char* name, int fallback = 0) {
  const std::string_view text = variable(name);
  if (text.empty()) return fallback;
  const auto value = parse_number<int>(text);
  if (!value || value < 0) {
    fail(FERRY_ERROR_INVALID_ARGUMENT, "the launcher's variable {} is '{}', which is not a count",
         name, text);
  }
  return *value;
}

int ranks_of(const Candidate& candidate) {
  return candidate.names->ranks != nullptr ? number(candidate.names->ranks)
                                           : std::stoi(candidate.ranks);
}

// Nothing shows that the launcher started another task, nor that it is more than a leftover.
bool is_weak(const Candidate& candidate) {
  const std::string_view local_ranks = variable(candidate.names->local_ranks);
  if (!candidate.ranks.empty()) return candidate.ranks == "1" && local_ranks.empty();
  return candidate.rank == "0" && (local_ranks.empty() || local_ranks == "1");
}

// The launcher nearest to this process. Of those equally near, a weak candidate must not turn a
// task of several into a world of one.
Candidate find_innermost(std::vector<Candidate> candidates) {
  // A wrapper may copy a task's rank, and no more, to another launcher's variable.
  if (std::ranges::any_of(candidates, [](auto& c) { return !c.ranks.empty() && c.ranks != "1"; })) {
    std::erase_if(candidates, [](const Candidate& c) {
      return c.ranks.empty() && (c.names->ranks != nullptr || c.names->by_script);
    });
  }
  return *std::ranges::min_element(candidates, {}, [](const Candidate& candidate) {
    return std::tuple(candidate.distance(), is_weak(candidate), candidate.ranks.empty());
  });
}

// The launcher, then those that it may merely repeat. One that does not count the ranks of the node
// is often a script that exports RANK, or the PMI plug-in of another.
std::vector<Candidate> with_repeated(const Candidate& own,
                                     const std::vector<Candidate>& candidates) {
  std::vector<Candidate> found{own};
  if (own.counts_its_node()) return found;
  for (const Candidate& other : candidates) {
    const bool repeats = other.ranks.empty() ? other.distance() == own.distance() &&
                                                   other.rank == own.rank && other.counts_its_node()
                                             : other.ranks == own.ranks;
    if (repeats && other.names != own.names) found.push_back(other);
  }
  return found;
}

// Even rank 0, alone on its node, may have fellows on other nodes.
void require_size(Candidate& candidate) {
  const LauncherVariables& names = *candidate.names;
  if (candidate.ranks.empty() && names.has_pmix_server) {
    if (const std::optional<JobSize> size = ask_pmix_size()) candidate.take(*size);
  }
  if (!candidate.ranks.empty()) return;
  fail(FERRY_ERROR_UNSUPPORTED,
       "{} started this process ({} is '{}'), but does not tell how many ranks its job has; give "
       "each task RANK, WORLD_SIZE and LOCAL_WORLD_SIZE, which are 0, 1 and 1 to run alone",
       names.launcher, names.rank, candidate.rank);
}

void require_one_node(const Candidate& candidate, int ranks) {
  const LauncherVariables& names = *candidate.names;
  const char* proof = number(names.nodes) > 1 ? names.nodes : nullptr;
  const char* local_ranks =
      variable(names.local_ranks).empty() ? names.lent_local_ranks : names.local_ranks;
  if (number(local_ranks, ranks) < ranks) proof = local_ranks;
  if (proof == nullptr && !candidate.on_several_nodes) return;
  fail(FERRY_ERROR_UNSUPPORTED,
       "{} spread {} ranks over several nodes{}; such a world needs the mpi module, and a program "
       "that calls ferry_mpi_options() of <ferry/mpi.h>",
       names.launcher, ranks,
       proof != nullptr ? fmt::format(" ({} is {})", proof, variable(proof)) : "");
}

// MPICH's mpiexec does not name its jobs, so there its process does.
std::string name_job(const std::vector<Candidate>& candidates) {
  std::string job;
  for (const Candidate& candidate : candidates) {
    for (const char* name : candidate.names->job) {
      if (!variable(name).empty()) job += fmt::format("{}={} ", name, variable(name));
    }
  }
  // Every job of a machine may inherit one address.
  if (job.empty() || job == fmt::format("MASTER_ADDR={} ", variable("MASTER_ADDR"))) {
    const pid_t process = candidates.front().origin.process;
    job = fmt::format("{} {} ", process, process_start_time(process));
  }
  job += variable("SLURM_JOB_ID");
  return fmt::format("{}-{:016x}", candidates.front().names->launcher, digest_of(job));
}

}  // namespace

std::optional<Launch> find_launch() {
  const std::vector<Candidate> all = find_candidates();
  if (all.empty()) return std::nullopt;
  Candidate innermost = find_innermost(all);
  require_size(innermost);
  const LauncherVariables& own = *innermost.names;
  const int rank = number(own.rank), ranks = ranks_of(innermost);
  const std::vector<Candidate> candidates = with_repeated(innermost, all);
  for (const Candidate& candidate : candidates) require_one_node(candidate, ranks);
  if (rank >= ranks || ranks > FERRY_MAX_RANKS) {
    fail(FERRY_ERROR_INVALID_ARGUMENT,
         "{} is {} and {} is {}; a world has from 1 to {} ranks, numbered from 0", own.rank, rank,
         own.ranks != nullptr ? own.ranks : "the job's size", ranks, FERRY_MAX_RANKS);
  }
  return Launch{own.launcher, rank, ranks, name_job(candidates)};
}

}  // namespace ferry
