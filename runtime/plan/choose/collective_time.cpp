#include "runtime/plan/choose/collective_time.hpp"

#include <algorithm>
#include <limits>

#include "runtime/plan/cut/slices.hpp"

namespace ferry {
namespace {

// A workgroup's read sends a request, which takes room from the peer's data on the way out. Through
// other GPUs or sockets, its round trip also grows beyond what the workgroups can cover.
constexpr double kReadEfficiency = 0.9, kIndirectReadEfficiency = 0.5;

// What each rank does. Copies count in lengths of the longest part.
struct Work {
  int stages;  // in each of which a part crosses to or from every peer
  int local;   // reads and writes of its own memory, outside those stages
  int slots;   // that it stages parts in
};

// The fence waits for the stores as the end of a kernel does; then the flag crosses the link.
double barrier_seconds(const Rates& rates) { return rates.launch_seconds + rates.trip_seconds; }

Work work_of_units(const CollectiveProblem& problem, const Method& method) {
  const int ranks = problem.ranks, peers = ranks - 1;
  const bool pushes = method.direction == FERRY_DIRECTION_PUSH;
  const int sum = ranks + 1;
  switch (problem.operation) {
    case FERRY_ALL_GATHER:
      return pushes ? Work{1, 2 * peers, peers} : method.lends ? Work{1, 0, 0} : Work{1, 2, 1};
    case FERRY_ALL_TO_ALL:
      return {1, 2 * ranks, ranks};
    case FERRY_REDUCE_SCATTER:
      return {1, pushes ? sum : 2 * peers, peers};
    default:
      if (method.form == FERRY_FORM_ONE_STAGE)
        return pushes ? Work{1, sum + ranks, ranks} : Work{1, 2, 1};
      if (!pushes) return {2, 2 * ranks, ranks};
      return {2, sum + 2 * peers, 2 * peers + (problem.normed ? 1 : 0)};
  }
}

// A workgroup takes its rows in turn, and waits for memory about twice for so many bytes of each.
double norm_seconds(const CollectiveProblem& problem, const Slices& slices, const Rates& rates) {
  constexpr int64_t kBytesAtOnce = 16 << 10;
  if (!problem.normed) return 0;
  const int64_t turns = slices.polled
                            ? ceil_div<int64_t>(slices.count, slices.groups)
                            : ceil_div<int64_t>(problem.count / problem.row_length, slices.groups) *
                                  ceil_div(problem.row_bytes(), kBytesAtOnce);
  return static_cast<double>(turns) * rates.launch_seconds;
}

double seconds_by_units(const CollectiveProblem& problem, const Method& method,
                        const Hardware& hardware) {
  const Rates& rates = hardware.rates;
  const Work work = work_of_units(problem, method);
  const std::optional<Slices> slices = cut_slices(problem, method, work.slots, work.stages);
  if (!slices) return std::numeric_limits<double>::infinity();
  const auto laps = static_cast<double>(ceil_div<int64_t>(slices->count, slices->groups));
  const auto part = static_cast<double>(longest_bytes(problem, method));
  const int peers = problem.ranks - 1;
  const bool pushes = method.direction == FERRY_DIRECTION_PUSH;

  double links = rates.link_bytes_per_second * std::clamp(peers, 1, rates.queues);
  if (!pushes) links *= hardware.prefer_ring ? kIndirectReadEfficiency : kReadEfficiency;
  const double groups =
      slices->groups * (pushes ? rates.send_bytes_per_second : rates.fetch_bytes_per_second);
  const double stage = std::max(laps * rates.trip_seconds / (pushes ? 2 : 1) + peers * part / links,
                                peers * part / groups);

  // Polling needs only the fence between two slices. Any memory but the mailbox needs guards.
  double barriers = method.lends ? 2 : laps * work.stages;
  if (method.polls()) barriers -= 1;
  if (method.space == Space::kWorkspace && !method.lends) barriers += pushes ? 2 : 1;
  // Without peer access, the rank's own slots lie across the link too.
  const double staging = hardware.peer_access ? 0 : work.slots * part / links;
  return rates.launch_seconds + work.stages * stage + staging + barriers * barrier_seconds(rates) +
         work.local * part / rates.memory_bytes_per_second + norm_seconds(problem, *slices, rates);
}

// A kernel makes a barrier before and after each stage.
double seconds_by_engines(const CollectiveProblem& problem, const Method& method,
                          const Rates& rates) {
  const auto part = static_cast<double>(longest_bytes(problem, method));
  const int stages = problem.operation == FERRY_ALL_REDUCE ? 2 : 1;
  const double stage =
      rates.start_seconds + ceil_div(problem.ranks - 1, rates.queues) *
                                (rates.chunk_seconds + part / rates.link_bytes_per_second);
  const double sum =
      rates.launch_seconds + (problem.ranks + 1) * part / rates.memory_bytes_per_second;
  // After a norm, the normed rows are gathered beside the total.
  const double normed =
      problem.normed ? stage * element_bytes(*problem.normed) / element_bytes(problem.dtype) : 0;
  return stages * stage + normed + 2 * stages * (rates.launch_seconds + barrier_seconds(rates)) +
         (problem.sums() ? sum : 0);
}

}  // namespace

double collective_seconds(const CollectiveProblem& problem, const Method& method,
                          const Hardware& hardware) {
  return method.mover == FERRY_MOVER_ENGINE ? seconds_by_engines(problem, method, hardware.rates)
                                            : seconds_by_units(problem, method, hardware);
}

}  // namespace ferry
