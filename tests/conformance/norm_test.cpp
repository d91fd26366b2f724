// The residual and the RMSNorm inside the all-reduce and the GEMM-AR.
#include "tests/conformance/harness/norm.hpp"

#include <cmath>

#include "tests/conformance/harness/jobs.hpp"
#include "tests/conformance/harness/scaled_gemm.hpp"

namespace ferry::conformance {
namespace {

constexpr std::array<int64_t, 6> kQuantized{0, 0, 0, FERRY_E4M3FN, FERRY_E4M3FNUZ, FERRY_E5M2};

NormCase with_random_shape(NormCase problem, int ranks, Dice& dice) {
  const bool fused = problem.k > 0;
  problem.rows = dice.one_in(3) ? dice.below(ranks + 1) : 1 + dice.below(scaled(40, 6));
  problem.columns = 1 + dice.below(dice.one_in(3) ? 9 : scaled(fused ? 700 : 2600, 300));
  if (dice.one_in(2)) problem.columns = (problem.columns + 7) / 8 * 8;
  problem.dtype = static_cast<ferry_dtype>(dice.below(fused ? 2 : 3));
  problem.quantize = dice.pick(kQuantized);
  problem.unit_offset = dice.one_in(3);
  problem.in_place = dice.one_in(2);
  problem.skew = dice.one_in(3) ? 1 + dice.below(7) : 0;
  problem.place = dice.one_in(3) ? Place::kDeviceHeap : Place::kOrdinary;
  if (fused) {
    problem.k = 1 + dice.below(12 * ranks);
    problem.bias = dice.one_in(2);
    problem.average = dice.one_in(4);
    problem.gap = dice.one_in(3) ? dice.below(9) : 0;
  } else if (problem.tuning.form != FERRY_FORM_ENGINE) {
    if (dice.one_in(2)) problem.tuning.mover_units = 1 + dice.below(5);
    if (dice.one_in(2)) problem.tuning.chunk_bytes = 1 + dice.below(4000);
  }
  return problem;
}

FERRY_SCENARIO(Norm, Shapes, .threads = {1, 2, 3, 8}, .processes = {2}, .small_threads = {2}) {
  World world(rank, {.kernel_queues = true});
  const bool slow = rank.count() > 3 || (!rank.team().threads && !rank.is_on_host());
  int number = 0;
  for (int pass = 0; pass < scaled(slow ? 1 : 4, 1); ++pass) {
    for (const NormCase& method : every_norm_method()) {
      Dice dice(rank, ++number);
      NormCall(world, with_random_shape(method, rank.count(), dice)).run(number);
    }
  }
}

// The rows are longer than a workgroup takes at once, and are shared by several where it is polled.
FERRY_SCENARIO(Norm, EveryFormGivesTheSameBits, .threads = {3}, .small_threads = {2}) {
  World world(rank);
  for (NormCase problem : {NormCase{scaled(4, 2), 8712, 0, {}, FERRY_BF16, FERRY_E4M3FN},
                           NormCase{scaled(5, 1), scaled(9001, 2501), 0, {}, FERRY_F32}}) {
    const NormOutputs first = NormCall(world, problem).run(10);
    for (const NormCase& method : every_norm_method()) {
      if (method.k > 0 || method.tuning.form == FERRY_FORM_AUTO) continue;
      problem.tuning = method.tuning;
      if (method.tuning.form != FERRY_FORM_ENGINE) problem.tuning.mover_units = scaled(12, 4);
      problem.skew = 1 - problem.skew;
      EXPECT_TRUE(NormCall(world, problem).run(10) == first) << "form " << method.tuning.form;
    }
  }
}

FERRY_SCENARIO(Norm, Decoding, .threads = {8}, .small_threads = {2}) {
  World world(rank);
  for (const int64_t quantize : {int64_t{0}, int64_t{FERRY_E4M3FNUZ}}) {
    NormCall call(world, {.rows = 2, .columns = 7168, .quantize = quantize, .in_place = true});
    for (int seed = 0; seed < scaled(3, 1); ++seed) call.run(seed);
    EXPECT_EQ(call.explain().mover, FERRY_MOVER_CU);
  }
}

FERRY_SCENARIO(Norm, AfterFp8Operands, .threads = {1, 3}, .small_threads = {2}) {
  World world(rank);
  const ferry_dtype fp8 = fp8_types(world).front();
  for (const ferry_form form : {FERRY_FORM_ONE_STAGE, FERRY_FORM_TWO_STAGE}) {
    NormCall call(world, {.rows = 13,
                          .columns = 80,
                          .k = int64_t{16} * rank.count(),
                          .tuning = {.form = form},
                          .quantize = fp8,
                          .bias = true,
                          .operands = fp8});
    call.run(1);
    call.gemm.a_scales.data = call.norm.scales;
    expect_error(call.call(), FERRY_ERROR_INVALID_ARGUMENT, "scales overlaps a_scales");
  }
}

// The sums come in pieces, as the terms arrive or as the rank's own tiles finish.
FERRY_SCENARIO(Norm, Prefill, .threads = {3}) {
  World world(rank, {.workspace = 128 * kMiB});
  const int64_t size = rank.is_on_host() ? 1 : 4;
  for (const ferry_form form : {FERRY_FORM_ONE_STAGE, FERRY_FORM_TWO_STAGE}) {
    for (const int64_t k : {8, 48}) {
      NormCall(world, {.rows = 523 * size,
                       .columns = 384 * size,
                       .k = k * rank.count(),
                       .tuning = {.mover = FERRY_MOVER_ENGINE, .form = form},
                       .quantize = k == 8 ? FERRY_E5M2 : 0,
                       .in_place = true})
          .run(1);
    }
  }
  for (const ferry_form form : {FERRY_FORM_AUTO, FERRY_FORM_WRITE, FERRY_FORM_ENGINE}) {
    NormCall(world, {301 * size, 1024 * size, 0, {.form = form}, FERRY_F16}).run(2);
  }
}

// The inbox has room for one row at a time, so the workgroups that share it take several in turn.
FERRY_SCENARIO(Norm, SharedRowsInTurn, .threads = {2}) {
  World world(rank);
  const ferry_tuning polled{
      .direction = FERRY_DIRECTION_PUSH, .form = FERRY_FORM_ONE_STAGE, .mover_units = 4};
  NormCall call(world, {5, 100'001, 0, polled, FERRY_F32, FERRY_E5M2});
  EXPECT_EQ(call.explain().mover_units, 4);
  call.run(9);
  call.run(10);
}

// Longer than the mailbox. Without peer access, only engines can take them.
FERRY_SCENARIO(Norm, LongRows, .threads = {2}) {
  World world(rank, {.workspace = 16 * kMiB});
  NormCall call(world, {1, 1'100'001, 0, {}, FERRY_F32});
  const ferry_tuning polled{
      .size = sizeof polled, .direction = FERRY_DIRECTION_PUSH, .form = FERRY_FORM_ONE_STAGE};
  const ferry_tuning* own = std::exchange(call.collective.tuning, &polled);
  expect_error(call.call(), FERRY_ERROR_INVALID_ARGUMENT, "rows of 4400004 bytes are too long");
  call.collective.tuning = own;
  call.run(0);

  ferry_plan_info info{sizeof info};
  NormCall longer(world, {1, 4'500'000, 0, {}, FERRY_F32});
  expect_error(ferry_collective_explain(world.get(), &longer.collective, &info),
               FERRY_ERROR_OUT_OF_MEMORY, "the call needs a workspace");
}

FERRY_SCENARIO(Norm, TheStatedWorkspaceIsEnough, .threads = {1, 3}) {
  for (const NormCase& method : every_norm_method()) {
    if (method.tuning.mover > FERRY_MOVER_ENGINE || method.tuning.issuer == FERRY_ISSUER_KERNEL)
      continue;
    NormCase problem = method;
    problem.rows = 700;
    problem.columns = 3;
    problem.quantize = FERRY_E4M3FN;
    size_t bytes = 0;
    {
      World world(rank);
      const NormCall call(world, problem);
      require(method.k > 0 ? ferry_gemm_workspace(&call.gemm, rank.count(), &bytes)
                           : ferry_collective_workspace(&call.collective, rank.count(), &bytes));
    }
    World world(rank, {.workspace = bytes});
    NormCall(world, problem).run(1);
  }
}

// Each replay is mixed with eager calls, which share the inbox and the workspace.
FERRY_SCENARIO(Norm, Graphs, .threads = {3}, .small_threads = {2}) {
  World world(rank, {.kernel_queues = true});
  const Collective plain(
      world, {{FERRY_ALL_REDUCE, {.direction = FERRY_DIRECTION_PUSH, .form = FERRY_FORM_ONE_STAGE}},
              scaled(20'000, 2000)});
  int number = 0;
  for (const NormCase& method : every_norm_method()) {
    Dice dice(rank, ++number);
    if (is_small() && !dice.one_in(4)) continue;
    NormCall call(world, with_random_shape(method, rank.count(), dice));
    const Graph replay = world.capture([&] { require(call.call()); });
    for (int seed = 0; seed < scaled(3, 2); ++seed) {
      call.load(seed);
      world.run([&] {
        world.jostle(number + seed);
        replay();
      });
      call.verify();
      seed == 1 ? void(call.run(seed + 7)) : plain.run(seed);
    }
  }
}

FERRY_SCENARIO(Norm, AllResultsAreNanAfterAFault, .threads = {2}, .small_threads = {2}) {
  int number = 0;
  for (NormCase problem : every_norm_method()) {
    Dice dice(rank, ++number);
    if (is_small() && !dice.one_in(4)) continue;
    problem = with_random_shape(problem, rank.count(), dice);
    problem.rows += 2;
    problem.quantize = kQuantized[2 + number % 4];
    World world(rank, {.kernel_queues = true});
    NormCall call(world, problem);
    const Graph replay = world.capture([&] { static_cast<void>(call.call()); });
    call.load(1);
    world.expect_a_fault();
    // Rank 1 disagrees, or comes too late.
    const bool late = number % 2 == 0;
    if (late) require(ferry_world_set_timeout(world.get(), 1));
    if (!late && rank.index() == 1) require(ferry_skip(world.get(), world.stream()));
    for (int turn = 0; turn < 3; ++turn) {
      const bool calls = !late || turn > 0 || rank.index() == 0;
      const ferry_status status = world.attempt([&] {
        if (turn == 2) return call.call();
        if (calls) replay();
        return FERRY_OK;
      });
      if (calls) {
        EXPECT_EQ(status, late ? FERRY_ERROR_TIMEOUT : FERRY_ERROR_MISMATCH);
        call.verify_spoiled();
      }
      call.load(2 + turn);
    }
  }
}

FERRY_SCENARIO(Norm, RanksMustAgree, .threads = {2}) {
  const std::vector<std::function<void(NormCall&)>> changes{
      [](NormCall& call) { call.norm.eps *= 10; },
      [](NormCall& call) { call.norm.unit_offset = 1; },
      [](NormCall& call) { call.norm.quantize = FERRY_E4M3FNUZ; },
      [](NormCall& call) {
        call.collective.row_length *= 2;
        call.gemm.tag = 1;
      }};
  for (const int64_t k : {0, 8}) {
    for (const auto& change : changes) {
      World world(rank);
      NormCall call(world, {.rows = 4, .columns = 64, .k = k, .quantize = FERRY_E4M3FN});
      if (rank.index() == 1) change(call);
      // A longer row needs a longer weight.
      call.norm.weight = call.norm.residual;
      world.expect_a_fault();
      expect_error(world.attempt([&] { return call.call(); }), FERRY_ERROR_MISMATCH, "norms");
    }
  }
}

FERRY_SCENARIO(Norm, Refusals, .threads = {2}, .small_threads = {2}) {
  World world(rank);
  for (const int64_t k : {0, 8}) {
    NormCall call(world, {.rows = 4, .columns = 64, .k = k, .quantize = FERRY_E5M2});
    ferry_norm& norm = call.norm;
    const auto refuses = [&, good = std::tuple(norm, call.collective, call.gemm)](
                             const std::string& cause, const auto& change, Line at = here()) {
      change();
      expect_error(call.call(), FERRY_ERROR_INVALID_ARGUMENT, cause, at);
      std::tie(norm, call.collective, call.gemm) = good;
    };
    auto* const total = static_cast<std::byte*>(norm.total);
    refuses("norm->size is 0", [&] { norm.size = 0; });
    refuses("eps is -1", [&] { norm.eps = -1; });
    refuses("eps is nan", [&] { norm.eps = NAN; });
    refuses("quantize is 1", [&] { norm.quantize = FERRY_F16; });
    refuses("quantize is 7", [&] { norm.quantize = 7; });
    refuses("scales is given", [&] { norm.quantize = 0; });
    refuses("scales is null", [&] { norm.scales = nullptr; });
    refuses("residual is null", [&] { norm.residual = nullptr; });
    refuses("weight is null", [&] { norm.weight = nullptr; });
    refuses("total is null", [&] { norm.total = nullptr; });
    refuses("total is not aligned", [&] { norm.total = total + 1; });
    refuses("total overlaps residual", [&] { norm.residual = total + 2; });
    refuses("total overlaps weight", [&] { norm.weight = total; });
    refuses("scales overlaps total", [&] { norm.scales = static_cast<float*>(norm.total); });
    refuses(" overlaps total", [&] { call.collective.output = call.gemm.c = total; });
    refuses("total overlaps ", [&] { call.collective.input = call.gemm.a = total; });
    refuses("takes no norm", [&] {
      call.collective.operation = FERRY_REDUCE_SCATTER;
      call.gemm.operation = FERRY_GEMM_RS;
    });
    for (const ferry_dtype fp8 : {FERRY_E4M3FN, FERRY_E4M3FNUZ, FERRY_E5M2}) {
      refuses("dtype is ", [&] { call.collective.dtype = call.gemm.dtype = fp8; });
    }
    if (k > 0) {
      refuses("rows of no elements have no scale", [&] { call.gemm.n = 0; });
    } else {
      refuses("with a norm, row_length is 0", [&] { call.collective.row_length = 0; });
      refuses("no multiple of row_length", [&] { call.collective.row_length = 7; });
      refuses("is quantised", [&] { call.collective.input = call.collective.output; });
    }
    call.run(1);
  }
}

FERRY_SCENARIO(Norm, IsRefusedAcrossNodes, .nodes = {"ab"}) {
  World world(rank);
  expect_error(NormCall(world, {4, 64}).call(), FERRY_ERROR_UNSUPPORTED,
               "a norm does not work across nodes");
}

}  // namespace
}  // namespace ferry::conformance
