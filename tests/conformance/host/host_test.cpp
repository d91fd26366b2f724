// What only the host back end can arrange or afford.
#include "tests/conformance/harness/gemm.hpp"

namespace ferry::conformance {
namespace {

// Rank 1's engines are the broken ones. No rank that lacks data may report a good result.
void check_broken_engines(Rank& rank, const char* setting, ferry_status expected) {
  for (const int direction : {FERRY_DIRECTION_PUSH, FERRY_DIRECTION_PULL}) {
    World world(rank, {.settings = rank.index() == 1 ? setting : ""});
    const Gemm gemm(world, {.m = 48, .n = 24, .k = 64, .tuning = {.direction = direction}});
    gemm.load(1);
    require(ferry_world_set_timeout(world.get(), 400));
    expect_error(world.attempt([&] { return gemm.call(world.stream()); }), expected, "rank");
  }
}

FERRY_SCENARIO(Host, StalledEngine, .threads = {3}, .processes = {2}) {
  check_broken_engines(rank, "stall_after=0", FERRY_ERROR_TIMEOUT);
}

FERRY_SCENARIO(Host, FailedEngine, .threads = {3}, .processes = {2}) {
  check_broken_engines(rank, "fail_after=0", FERRY_ERROR_SYSTEM);
}

// Processes that share a GPU take turns on it, which would make this take minutes there.
FERRY_SCENARIO(Host, BackToBack, .processes = {3, 4, 8}) {
  World world(rank);
  check_series(world, mixed_problems(rank.count()), 1000);
}

}  // namespace
}  // namespace ferry::conformance
