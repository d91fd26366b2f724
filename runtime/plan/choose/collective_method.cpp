#include "runtime/plan/choose/collective_method.hpp"

#include <algorithm>
#include <cmath>

#include "base/in_range.hpp"
#include "runtime/plan/choose/collective_time.hpp"
#include "runtime/plan/cut/slices.hpp"

namespace ferry {
namespace {

// A workgroup has all of such a slice in flight at once. One that polls has a word on each of its
// first lanes, and leaves the last ones to the handshake.
constexpr int64_t kGroupBytes = 4 << 10, kPollingGroupBytes = 2 << 10;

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
    refuse_if(tuning.direction != FERRY_DIRECTION_AUTO && tuning.form != FERRY_FORM_ONE_STAGE,
              "direction, except in form one-stage");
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

int groups_for(const CollectiveProblem& problem, const Method& method, int resident) {
  int64_t groups = problem.tuning.mover_units;
  if (groups == 0 && !problem.on_cpu) {
    const int64_t longest = longest_bytes(problem, method);
    const int64_t row = problem.normed ? problem.row_bytes() : longest;
    groups = longest / row * ceil_div(row, method.polls() ? kPollingGroupBytes : kGroupBytes);
  }
  // Workgroups wait for their counterparts, so all must be resident; threads always are.
  const int most = lesser(problem.on_cpu ? Mailbox::kMaxGroups : resident, Mailbox::kMaxGroups);
  return static_cast<int>(std::clamp<int64_t>(groups, 1, greater(most, 1)));
}

// The forms and directions that the tuning leaves to compute units.
std::vector<Method> ways_by_units(const CollectiveProblem& problem, const Hardware& hardware) {
  if (problem.operation != FERRY_ALL_REDUCE)
    return {{FERRY_MOVER_CU, direction_of(problem, FERRY_MOVER_CU)}};
  std::vector<Method> ways{{FERRY_MOVER_CU, FERRY_DIRECTION_PULL, FERRY_FORM_ONE_STAGE},
                           {FERRY_MOVER_CU, FERRY_DIRECTION_PULL, FERRY_FORM_TWO_STAGE},
                           {FERRY_MOVER_CU, FERRY_DIRECTION_PUSH, FERRY_FORM_ONE_STAGE},
                           {FERRY_MOVER_CU, FERRY_DIRECTION_PUSH, FERRY_FORM_WRITE}};
  const Tuning& tuning = problem.tuning;
  std::erase_if(ways, [&](const Method& way) {
    if (tuning.form != FERRY_FORM_AUTO && way.form != tuning.form) return true;
    if (tuning.direction != FERRY_DIRECTION_AUTO) return way.direction != tuning.direction;
    // Pushed data would cross a link twice: a processor's store first fetches the line, and without
    // peer access a rank's own slots are in host memory.
    return (problem.on_cpu || !hardware.peer_access) && way.direction == FERRY_DIRECTION_PUSH &&
           tuning.form != FERRY_FORM_WRITE;
  });
  // With nothing to poll, only a handshake remains.
  for (Method& way : ways) {
    if (way.polls() && problem.count == 0) way.direction = FERRY_DIRECTION_PULL;
  }
  return ways;
}

// In the space where it is faster.
Method place_slots(const CollectiveProblem& problem, const Hardware& hardware, Method way) {
  const auto seconds = [&](const Method& method) {
    return collective_seconds(problem, method, hardware);
  };
  way.units = groups_for(problem, way, hardware.units);
  way.space = Space::kMailbox;
  way.lends = false;
  // An all-to-all in place may need the workspace for its input, on some ranks only.
  if (!way.polls() && problem.operation != FERRY_ALL_TO_ALL && !problem.passive_peers &&
      hardware.peer_access) {
    Method roomier = way;
    roomier.space = Space::kWorkspace;
    if (seconds(roomier) < seconds(way)) way = roomier;
  }
  // The space is then for a buffer that turns out to lie outside the heap.
  if (problem.operation == FERRY_ALL_GATHER && way.direction == FERRY_DIRECTION_PULL) {
    Method lending = way;
    lending.lends = true;
    if (problem.passive_peers || seconds(lending) < seconds(way)) way = lending;
  }
  return way;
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
  std::vector<Method> methods = ways_by_units(problem, hardware);
  for (Method& method : methods) method = place_slots(problem, hardware, method);
  // A processor's engines are threads too, and a lone rank has none.
  if (demanded == FERRY_MOVER_AUTO && !problem.on_cpu && problem.ranks > 1)
    methods.push_back(by_engines(problem));
  std::ranges::stable_sort(methods, {}, [&](const Method& method) {
    return collective_seconds(problem, method, hardware);
  });
  if (!problem.normed) return methods;

  // A workgroup stages whole rows, which may be too long for that.
  std::erase_if(methods, [&](const Method& method) {
    return std::isinf(collective_seconds(problem, method, hardware));
  });
  if (!methods.empty()) return methods;
  if (demanded == FERRY_MOVER_AUTO) return {by_engines(problem)};
  fail(FERRY_ERROR_INVALID_ARGUMENT,
       "with a norm, rows of {} bytes are too long for this tuning; form engine takes any",
       problem.row_bytes());
}

}  // namespace ferry
