#include "runtime/plan/choose/collective_method.hpp"

#include <algorithm>

#include "base/in_range.hpp"
#include "kernels/common/mailbox.hpp"

namespace ferry {
namespace {

// What the launches round an engine's copies cost beyond one kernel.
constexpr double kLaunchSeconds = 10e-6;
// Up to this much read by each rank, a second stage's wait costs more than its traffic saves.
constexpr int64_t kOneStageSumBytes = 640 << 10;
// From this size, writes, which need no answer, make better use of a mesh of eight than reads.
constexpr int64_t kWriteBytes = 4 << 20;
// From this size of a shard, staging it costs more than a wait for the peers' last read.
constexpr int64_t kLendBytes = 64 << 10;
// A workgroup has all of such a slice in flight at once.
constexpr int64_t kGroupBytes = 4 << 10;

void refuse_foreign_tuning(const CollectiveProblem& problem) {
  const Tuning& tuning = problem.tuning;
  const auto refuse_if = [&](bool given, const char* what) {
    if (!given) return;
    fail(FERRY_ERROR_INVALID_ARGUMENT, "{} takes no {}", name_of(problem.operation), what);
  };
  refuse_if(tuning.mover == FERRY_MOVER_LOAD, "mover load, which needs a GEMM");
  refuse_if(tuning.phases != FERRY_PHASES_OVERLAPPED, "phases");
  refuse_if(tuning.k_slices != 0, "k_slices");
  refuse_if(tuning.tile_m != 0 || tuning.tile_n != 0, "tile_m or tile_n");
  refuse_if(tuning.group_m != 0, "group_m");
  refuse_if(tuning.gemm != FERRY_MULTIPLIER_AUTO, "gemm");
  refuse_if(tuning.queues != 0, "queues");
  refuse_if(tuning.route == FERRY_ROUTE_RING, "route ring");
  if (problem.operation == FERRY_ALL_REDUCE) {
    refuse_if(tuning.direction != FERRY_DIRECTION_AUTO, "direction; its form decides that");
  } else {
    refuse_if(tuning.form != FERRY_FORM_AUTO, "form; only all-reduce does");
  }
  in_range<int>(tuning.mover_units, 0, Mailbox::kMaxGroups, "mover_units");
}

void refuse_impossible(const CollectiveProblem& problem) {
  const auto refuse_if = [](bool impossible, const char* why) {
    if (impossible) fail(FERRY_ERROR_INVALID_ARGUMENT, "{}", why);
  };
  const bool gathers = problem.operation == FERRY_ALL_GATHER;
  const bool pushes = problem.tuning.direction == FERRY_DIRECTION_PUSH;
  const bool moves = problem.count > 0 && problem.ranks > 1;
  refuse_if(problem.open && !gathers, "only an all-gather can be an open call");
  refuse_if(problem.open && pushes && moves && !problem.output_in_heap,
            "an open all-gather with direction push needs its output in the heap");
  if (!problem.passive_peers) return;
  refuse_if(!gathers, "passive peers take part in no collective but all-gather");
  refuse_if(pushes, "passive peers cannot push");
  refuse_if(moves && !problem.input_in_heap, "with passive peers, input must be in the heap");
}

// The mover that the call asks for in one way or another, if it does.
ferry_mover demanded_mover(const CollectiveProblem& problem) {
  const Tuning& tuning = problem.tuning;
  const char* engines = tuning.mover == FERRY_MOVER_ENGINE   ? "mover engine"
                        : tuning.form == FERRY_FORM_ENGINE   ? "form engine"
                        : tuning.issuer != FERRY_ISSUER_AUTO ? "an issuer"
                        : problem.traced                     ? "a trace"
                        : problem.open                       ? "an open call"
                                                             : nullptr;
  const bool form_by_units = tuning.form != FERRY_FORM_AUTO && tuning.form != FERRY_FORM_ENGINE;
  const char* units = tuning.mover == FERRY_MOVER_CU             ? "mover cu"
                      : form_by_units                            ? "this form"
                      : tuning.mover_units != 0                  ? "mover_units"
                      : tuning.chunk_bytes != 0 && !problem.open ? "chunk_bytes"
                                                                 : nullptr;
  if (engines != nullptr && units != nullptr) {
    fail(FERRY_ERROR_INVALID_ARGUMENT, "in {}, {} needs engines, but {} needs compute units",
         name_of(problem.operation), engines, units);
  }
  if (engines != nullptr) return FERRY_MOVER_ENGINE;
  return units != nullptr ? FERRY_MOVER_CU : FERRY_MOVER_AUTO;
}

int64_t longest_part_bytes(const CollectiveProblem& problem) {
  return std::ranges::max(problem.counts) * element_bytes(problem.dtype);
}

// Engines pay once a part takes longer on its link than starting them does. A sum needs compute
// units in any case, and an all-reduce starts its engines twice.
bool engines_pay(const CollectiveProblem& problem, const Rates& rates) {
  if (problem.on_cpu || problem.ranks == 1) return false;
  const double fixed = kLaunchSeconds + rates.chunk_seconds;
  const double factor = problem.operation == FERRY_ALL_REDUCE ? 4 : problem.sums() ? 2 : 1;
  return static_cast<double>(longest_part_bytes(problem)) >
         factor * fixed * rates.link_bytes_per_second;
}

ferry_form form_for_units(const CollectiveProblem& problem, const Hardware& hardware) {
  if (problem.tuning.form != FERRY_FORM_AUTO) return problem.tuning.form;
  const int64_t bytes = problem.count * element_bytes(problem.dtype);
  if (problem.ranks <= 2 || bytes * problem.ranks <= kOneStageSumBytes) return FERRY_FORM_ONE_STAGE;
  // Where some links are indirect, a read's round trip is longer still.
  const bool writes = hardware.prefer_ring || (problem.ranks >= 8 && bytes > kWriteBytes);
  return writes && !problem.on_cpu ? FERRY_FORM_WRITE : FERRY_FORM_TWO_STAGE;
}

// A pull is the default: it fills any memory without a copy at the receiver, and writes nothing of
// a peer that turns out to disagree. Terms of a sum go to the workspace in any case.
ferry_direction direction_of(const CollectiveProblem& problem, ferry_mover mover) {
  if (problem.tuning.direction != FERRY_DIRECTION_AUTO) return problem.tuning.direction;
  const bool scatters = problem.operation == FERRY_REDUCE_SCATTER && mover == FERRY_MOVER_ENGINE;
  return scatters ? FERRY_DIRECTION_PUSH : FERRY_DIRECTION_PULL;
}

Method by_engines(const CollectiveProblem& problem) {
  return {FERRY_MOVER_ENGINE, direction_of(problem, FERRY_MOVER_ENGINE),
          problem.operation == FERRY_ALL_REDUCE ? FERRY_FORM_ENGINE : FERRY_FORM_AUTO};
}

Method by_units(const CollectiveProblem& problem, const Hardware& hardware) {
  Method method{FERRY_MOVER_CU, direction_of(problem, FERRY_MOVER_CU)};
  if (problem.operation == FERRY_ALL_REDUCE) method.form = form_for_units(problem, hardware);
  if (method.form == FERRY_FORM_WRITE) method.direction = FERRY_DIRECTION_PUSH;
  const int64_t longest = method.form == FERRY_FORM_ONE_STAGE
                              ? problem.count * element_bytes(problem.dtype)
                              : longest_part_bytes(problem);
  method.lends =
      problem.passive_peers || (problem.operation == FERRY_ALL_GATHER &&
                                method.direction == FERRY_DIRECTION_PULL && longest >= kLendBytes);
  int64_t units = problem.tuning.mover_units;
  if (units == 0 && !problem.on_cpu) units = ceil_div(longest, kGroupBytes);
  // Workgroups wait for their counterparts, so all must be resident; threads always are.
  const int most =
      lesser(problem.on_cpu ? Mailbox::kMaxGroups : hardware.units, Mailbox::kMaxGroups);
  method.units = static_cast<int>(std::clamp<int64_t>(units, 1, greater(most, 1)));
  return method;
}

}  // namespace

void require_sense(const CollectiveProblem& problem) {
  refuse_foreign_tuning(problem);
  refuse_impossible(problem);
}

std::vector<Method> choose_methods(const CollectiveProblem& problem, const Hardware& hardware) {
  require_sense(problem);
  const ferry_mover demanded = demanded_mover(problem);
  if (demanded == FERRY_MOVER_ENGINE) return {by_engines(problem)};
  if (demanded == FERRY_MOVER_AUTO && engines_pay(problem, hardware.rates)) {
    return {by_engines(problem), by_units(problem, hardware)};
  }
  return {by_units(problem, hardware)};
}

}  // namespace ferry
