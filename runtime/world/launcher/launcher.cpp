#include "runtime/world/launcher/launcher.hpp"

#include <algorithm>
#include <tuple>

#include "base/digest.hpp"
#include "base/error.hpp"
#include "base/text.hpp"
#include "runtime/world/launcher/claims.hpp"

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

int ranks_of(const Claim& claim) {
  return claim.convention->ranks != nullptr ? number(claim.convention->ranks)
                                            : std::stoi(claim.ranks);
}

// Nothing shows that the launcher started another task, nor that it is more than a leftover.
bool is_weak(const Claim& claim) {
  const std::string_view local_ranks = variable(claim.convention->local_ranks);
  if (!claim.ranks.empty()) return claim.ranks == "1" && local_ranks.empty();
  return claim.rank == "0" && (local_ranks.empty() || local_ranks == "1");
}

// The launcher nearest to this process. Of those equally near, a weak claim must not turn a task of
// several into a world of one.
Claim find_innermost(std::vector<Claim> claims) {
  // A wrapper may copy a task's rank, and no more, to another launcher's variable.
  if (std::ranges::any_of(claims, [](auto& c) { return !c.ranks.empty() && c.ranks != "1"; })) {
    std::erase_if(claims, [](const Claim& c) {
      return c.ranks.empty() && (c.convention->ranks != nullptr || c.convention->by_script);
    });
  }
  return *std::ranges::min_element(claims, {}, [](const Claim& claim) {
    return std::tuple(claim.distance(), is_weak(claim), claim.ranks.empty());
  });
}

// The launcher, then those that it may merely repeat. One that does not count the ranks of the node
// is often a script that exports RANK, or the PMI plug-in of another.
std::vector<Claim> with_repeated(const Claim& own, const std::vector<Claim>& claims) {
  std::vector<Claim> found{own};
  if (own.counts_its_node()) return found;
  for (const Claim& other : claims) {
    const bool repeats = other.ranks.empty() ? other.distance() == own.distance() &&
                                                   other.rank == own.rank && other.counts_its_node()
                                             : other.ranks == own.ranks;
    if (repeats && other.convention != own.convention) found.push_back(other);
  }
  return found;
}

// Even rank 0, alone on its node, may have fellows on other nodes.
void require_size(Claim& claim) {
  const Convention& convention = *claim.convention;
  if (claim.ranks.empty() && convention.has_pmix_server) {
    if (const std::optional<JobSize> size = ask_pmix_size()) claim.take(*size);
  }
  if (!claim.ranks.empty()) return;
  fail(FERRY_ERROR_UNSUPPORTED,
       "{} started this process ({} is '{}'), but does not tell how many ranks its job has; give "
       "each task RANK, WORLD_SIZE and LOCAL_WORLD_SIZE, which are 0, 1 and 1 to run alone",
       convention.launcher, convention.rank, claim.rank);
}

void require_one_node(const Claim& claim, int ranks) {
  const Convention& convention = *claim.convention;
  const char* proof = number(convention.nodes) > 1 ? convention.nodes : nullptr;
  const char* local_ranks = variable(convention.local_ranks).empty() ? convention.lent_local_ranks
                                                                     : convention.local_ranks;
  if (number(local_ranks, ranks) < ranks) proof = local_ranks;
  if (proof == nullptr && !claim.on_several_nodes) return;
  fail(FERRY_ERROR_UNSUPPORTED,
       "{} spread {} ranks over several nodes{}; such a world needs the mpi module, and a program "
       "that calls ferry_mpi_options() of <ferry/mpi.h>",
       convention.launcher, ranks,
       proof != nullptr ? fmt::format(" ({} is {})", proof, variable(proof)) : "");
}

// MPICH's mpiexec does not name its jobs, so there its process does.
std::string name_job(const std::vector<Claim>& claims) {
  std::string job;
  for (const Claim& claim : claims) {
    for (const char* name : claim.convention->job) {
      if (!variable(name).empty()) job += fmt::format("{}={} ", name, variable(name));
    }
  }
  // Every job of a machine may inherit one address.
  if (job.empty() || job == fmt::format("MASTER_ADDR={} ", variable("MASTER_ADDR"))) {
    const pid_t process = claims.front().origin.process;
    job = fmt::format("{} {} ", process, process_start_time(process));
  }
  job += variable("SLURM_JOB_ID");
  Digest digest;
  digest.add_bytes(job.data(), job.size());
  return fmt::format("{}-{:016x}", claims.front().convention->launcher, digest.value());
}

}  // namespace

std::optional<Launch> find_launch() {
  const std::vector<Claim> all = find_claims();
  if (all.empty()) return std::nullopt;
  Claim innermost = find_innermost(all);
  require_size(innermost);
  const Convention& own = *innermost.convention;
  const int rank = number(own.rank), ranks = ranks_of(innermost);
  const std::vector<Claim> claims = with_repeated(innermost, all);
  for (const Claim& claim : claims) require_one_node(claim, ranks);
  if (rank >= ranks || ranks > FERRY_MAX_RANKS) {
    fail(FERRY_ERROR_INVALID_ARGUMENT,
         "{} is {} and {} is {}; a world has from 1 to {} ranks, numbered from 0", own.rank, rank,
         own.ranks != nullptr ? own.ranks : "the job's size", ranks, FERRY_MAX_RANKS);
  }
  return Launch{own.launcher, rank, ranks, name_job(claims)};
}

}  // namespace ferry
