// The outputs of a call that failed, and of all calls after it, have every bit set. On a GPU the
// calls are replayed, so that no host code sees the fault first.
#include "tests/conformance/harness/jobs.hpp"

namespace ferry::conformance {
namespace {

using Trial = std::function<void(World&, const Call&, const Graph&)>;

// Each way to do each operation gets a world and a good call, then the trial. Slow devices take a
// sample.
void for_every_job(Rank& rank, const Trial& trial) {
  const bool vendors_too = rank.is_on_host();
  int number = 0;
  for (const Jobs& kinds : every_job(vendors_too)) {
    for (const Job& kind : kinds) {
      Dice dice(rank, ++number);
      const auto* plain = std::get_if<Case>(&kind);
      if (plain != nullptr && plain->way != Way::kCall) continue;
      if (is_small() && !dice.one_in(8)) continue;
      Job job = random_job(kind, rank.count(), dice, true);
      if (auto* problem = std::get_if<Problem>(&job)) {
        problem->gathered = gathers_a(problem->operation) && dice.one_in(3);
      }
      World world(
          rank, {.settings = vendors_too ? "vendor_gemm=1" : "", .kernel_queues = !spans_nodes()});
      const Call call(world, job);
      const Graph replay = world.capture([&] { static_cast<void>(call.call()); });
      call.load(1);
      world.run(replay);
      call.verify(1);
      call.load(2);
      world.expect_a_fault();
      trial(world, call, replay);
    }
  }
}

ferry_status attempt(World& world, const Graph& enqueue) {
  return world.attempt([&] {
    enqueue();
    return FERRY_OK;
  });
}

FERRY_SCENARIO(Spoiling, AfterALateRank, .threads = {2}, .small_threads = {2}) {
  for_every_job(rank, [&](World& world, const Call& call, const Graph& replay) {
    require(ferry_world_set_timeout(world.get(), 1));
    for (const int caller : {0, 1}) {
      attempt(
          world, rank.index() == caller ? replay : [] {});
      if (rank.index() <= caller) call.verify_spoiled();
    }
    expect_error(ferry_world_check(world.get()), FERRY_ERROR_TIMEOUT, "for rank 1");
  });
}

FERRY_SCENARIO(Spoiling, AfterAMismatchAndEverAfter, .threads = {3}, .small_threads = {2},
               .nodes = {"aabb"}) {
  for_every_job(rank, [&](World& world, const Call& call, const Graph& replay) {
    if (rank.index() == 1) require(ferry_skip(world.get(), world.stream()));
    const Graph eager = [&] { EXPECT_NE(call.call(), FERRY_OK); };
    for (const Graph& enqueue : {replay, replay, eager}) {
      expect_error(attempt(world, enqueue), FERRY_ERROR_MISMATCH, "refused on some ranks only");
      call.verify_spoiled();
      call.load(3);
    }
  });
}

// No wait lasts long enough to look at the fault page.
FERRY_SCENARIO(Spoiling, AfterAnAbort, .threads = {2}, .small_threads = {2}) {
  for_every_job(rank, [&](World& world, const Call& call, const Graph& replay) {
    rank.meet();
    if (rank.index() == 0) require(ferry_world_abort(world.get()));
    expect_error(attempt(world, replay), FERRY_ERROR_ABORTED, "rank 0");
    call.verify_spoiled();
  });
}

// Many workgroups, each with several tiles or slices.
FERRY_SCENARIO(Spoiling, LargeOutputs, .threads = {2}, .processes = {2}) {
  const int64_t m = rank.is_on_host() ? 500 : 4000;
  const auto by = [](ferry_mover mover) { return ferry_tuning{.mover = mover}; };
  for (const Job& job : Jobs{Problem{m, 2 * m, 256}, Problem{.m = m, .n = m, .k = 250},
                             Case{{FERRY_ALL_REDUCE, by(FERRY_MOVER_CU)}, 1000 * m},
                             Case{{FERRY_ALL_GATHER, by(FERRY_MOVER_ENGINE)}, 1000 * m}}) {
    World world(rank, {.workspace = 32 * kMiB});
    const Call call(world, job);
    const Graph replay = world.capture([&] { static_cast<void>(call.call()); });
    call.load(1);
    if (rank.index() == 0) require(ferry_skip(world.get(), world.stream()));
    world.expect_a_fault();
    EXPECT_EQ(attempt(world, replay), FERRY_ERROR_MISMATCH);
    call.verify_spoiled();
  }
}

// Rank 0 has long given up, and keeps looking at its C while rank 1's engine writes there.
FERRY_SCENARIO(Spoiling, ALateRanksEngineBringsNoNumbers, .threads = {2}) {
  for (const ferry_gemm_operation operation : {FERRY_GEMM_AG, FERRY_GEMM_AR, FERRY_GEMM_A2A}) {
    World world(rank, {.device_heap = 16 * kMiB, .workspace = 32 * kMiB});
    const ferry_form form = sums(operation) ? FERRY_FORM_TWO_STAGE : FERRY_FORM_AUTO;
    const Gemm gemm(world, {.m = 2048,
                            .n = 2048,
                            .k = 64,
                            .tuning = {.form = form},
                            .operation = operation,
                            .c = Place::kDeviceHeap});
    const Graph replay = world.capture([&] { static_cast<void>(gemm.call(world.stream())); });
    gemm.load(1);
    world.expect_a_fault();
    require(ferry_world_set_timeout(world.get(), 1));
    attempt(
        world, rank.index() == 0 ? replay : [] {});
    attempt(world, [&] {
      for (int step = 0; step < 5; ++step) rank.index() == 0 ? gemm.verify_spoiled() : replay();
    });
  }
}

FERRY_SCENARIO(Spoiling, OpenAllGather, .threads = {2}, .small_threads = {2}) {
  World world(rank);
  const Collective gather(world, {{FERRY_ALL_GATHER}, 1000, FERRY_BF16, Place::kDeviceHeap});
  const Graph replay = world.capture([&] {
    if (ferry_collective_begin(world.get(), &gather.args(), world.stream()) == FERRY_OK) {
      static_cast<void>(ferry_finish(world.get(), world.stream()));
    }
  });
  gather.load(1);
  if (rank.index() == 0) require(ferry_skip(world.get(), world.stream()));
  EXPECT_EQ(attempt(world, replay), FERRY_ERROR_MISMATCH);
  gather.verify_spoiled();
}

}  // namespace
}  // namespace ferry::conformance
