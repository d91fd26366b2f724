// The checker rejects every mutant of a plan of each operation, done in each way.
#include <gtest/gtest.h>

#include <map>

#include "runtime/plan/check/checker.hpp"
#include "runtime/plan/operations/collective.hpp"
#include "tests/runtime/plan/mutants.hpp"
#include "tests/runtime/plan/plans.hpp"

namespace ferry {
namespace {

constexpr int kRanks = 3;

class Mutants : public testing::Test {
 protected:
  void expect_all_rejected(const char* operation, const Plan& plan) {
    SCOPED_TRACE(fmt::format("{}, mover {}, issuer {}, direction {}, route {}, form {}", operation,
                             +plan.mover, +plan.issuer, +plan.direction, +plan.route, +plan.form));
    ASSERT_EQ(find_flaw(plan), std::nullopt);
    for (int rank = 0; rank < std::ssize(plan.ranks); ++rank) {
      Mutator::for_each(plan, rank, [&](const Mutation& mutation, const Plan& mutant) {
        ++counts_[mutation.kind];
        EXPECT_TRUE(find_flaw(mutant)) << mutation.kind << ": " << mutation.place;
      });
    }
  }

  void expect_kinds(std::initializer_list<const char*> kinds) {
    for (const char* kind : kinds) EXPECT_GT(counts_[kind], 0) << kind;
    for (const auto& [kind, count] : counts_) fmt::print("{:6} {}\n", count, kind);
  }

  // Each shard comes in several chunks. The kernel joins no strips, so no signal stands in for
  // another.
  static GemmProblem gemm(ferry_gemm_operation operation, Tuning tuning, int ranks = kRanks,
                          int k = 256) {
    tuning.chunk_bytes = int64_t{128} * 256 * kElementBytes;
    tuning.k_slices = gemm_operations()[operation].moves_a() ? 2 : 0;
    return even_problem(ranks, 256 * ranks, 768, k, tuning, operation);
  }
  // With one queue, pushes of A start early.
  static Hardware hardware(int queues) {
    GemmKernel kernel{128, 256, 1, 6e12};
    kernel.yields = queues == 1;
    return hardware_with({kernel}, queues);
  }

  std::map<std::string, int> counts_;
};

TEST_F(Mutants, OfFusedGemmsAreRejected) {
  for (const ferry_gemm_operation operation : kGemmOperations) {
    for (const Tuning& way : ways_of(operation)) {
      for (const int queues : {1, kRanks - 1}) {
        GemmProblem problem = gemm(operation, way);
        problem.in_heap = queues > 1;
        expect_all_rejected(name_of(operation), plan_gemm(problem, hardware(queues)));
      }
    }
  }
  expect_kinds({"no handshake", "no join", "no await", "no tell", "no wait", "no gate",
                "earlier gate", "no tile wait", "signal before copy", "work before await"});
}

TEST_F(Mutants, WithScalesThatMoveAreRejected) {
  Hardware nodes = hardware(1);
  nodes.nodes = Nodes(std::vector<uint64_t>{0, 0, 1, 1});
  for (int variant = 0; variant < 6; ++variant) {
    SCOPED_TRACE(variant);
    for (const ferry_gemm_operation operation : {FERRY_AG_GEMM, FERRY_AG_GEMM_K, FERRY_A2A_GEMM}) {
      std::vector<Tuning> ways = ways_of(operation);
      ways.push_back({.gemm = FERRY_MULTIPLIER_VENDOR});
      for (const Tuning& way : ways) {
        GemmProblem problem = gemm(operation, way, kRanks, 256 * kRanks);
        if (way.gemm == FERRY_MULTIPLIER_VENDOR) problem.tuning.k_slices = 0;
        expect_all_rejected(name_of(operation),
                            plan_gemm(in_fp8(problem, variant), hardware(1 + variant % 2)));
      }
    }
    expect_all_rejected("ag-gemm",
                        plan_gemm(in_fp8(gemm(FERRY_AG_GEMM, {}, 4, 512), variant), nodes));
  }
  expect_kinds({"signal before scales", "no scales", "no copy", "no work", "copy before wait"});
}

// Behind a slow link terms come in pieces, and behind a fast one the sums follow the tiles.
TEST_F(Mutants, OfSumsBesideTheGemmAreRejected) {
  for (const ferry_gemm_operation operation : {FERRY_GEMM_RS, FERRY_GEMM_AR}) {
    for (const int queues : {1, kRanks - 1}) {
      for (const int k : {768, 24576}) {
        Hardware hardware = hopper(queues);
        hardware.rates.link_bytes_per_second = 350e9 / queues;
        Tuning tuning{.mover = FERRY_MOVER_ENGINE, .gemm = FERRY_MULTIPLIER_FERRY};
        if (operation == FERRY_GEMM_AR) tuning.form = FERRY_FORM_TWO_STAGE;
        expect_all_rejected(
            name_of(operation),
            plan_gemm(even_problem(kRanks, 4000, 6144, k, tuning, operation), hardware));
      }
    }
  }
  expect_kinds({"sum before its term", "sum before its tiles", "sum opens no gate"});
}

TEST_F(Mutants, WithTheVendorsGemmAreRejected) {
  for (const ferry_gemm_operation operation : kGemmOperations) {
    for (const ferry_mover mover : {FERRY_MOVER_ENGINE, FERRY_MOVER_CU}) {
      GemmProblem problem = gemm(operation, {.mover = mover, .gemm = FERRY_MULTIPLIER_VENDOR});
      problem.tuning.k_slices = 0;
      expect_all_rejected(name_of(operation), plan_gemm(problem, hopper_like()));
    }
  }
  expect_kinds({"no handshake", "no join", "no await", "work before await"});
}

TEST_F(Mutants, OfCollectivesAreRejected) {
  for (const auto operation :
       {FERRY_ALL_GATHER, FERRY_ALL_TO_ALL, FERRY_ALL_REDUCE, FERRY_REDUCE_SCATTER}) {
    std::vector<Tuning> ways;
    if (operation == FERRY_ALL_REDUCE) {
      for (const auto direction : {FERRY_DIRECTION_PUSH, FERRY_DIRECTION_PULL}) {
        ways.push_back({.direction = direction, .form = FERRY_FORM_ONE_STAGE});
      }
      for (const auto form : {FERRY_FORM_TWO_STAGE, FERRY_FORM_WRITE, FERRY_FORM_ENGINE}) {
        ways.push_back({.form = form});
      }
    } else {
      for (const auto direction : {FERRY_DIRECTION_PUSH, FERRY_DIRECTION_PULL}) {
        ways.push_back({.direction = direction, .mover = FERRY_MOVER_CU});
        ways.push_back({.direction = direction, .mover = FERRY_MOVER_ENGINE});
        ways.push_back({.direction = direction, .issuer = FERRY_ISSUER_KERNEL});
      }
    }
    for (const Tuning& way : ways) {
      for (const int variant : {0, 1, 2, 3}) {
        SCOPED_TRACE(variant);
        CollectiveProblem problem =
            read_collective({.operation = operation, .count = 3072}, kRanks);
        problem.tuning = way;
        problem.input_in_heap = problem.output_in_heap = variant % 2 == 1;
        problem.in_place = variant >= 2;
        expect_all_rejected(name_of(operation), plan_collective(problem, hardware(kRanks - 1)));
        if (operation != FERRY_ALL_GATHER || way.mover == FERRY_MOVER_CU || variant != 1) continue;
        problem.open = true;
        problem.tuning.chunk_bytes = 1024;
        expect_all_rejected("open all-gather", plan_collective(problem, hardware(1)));
      }
    }
  }
  expect_kinds({"no handshake", "no join", "no await", "rank not told", "tell before work",
                "handshake before work", "signal before copy",
                "signal neither raised nor awaited"});
}

TEST_F(Mutants, WithANormAreRejected) {
  for (const Tuning& way : ways_of(FERRY_GEMM_AR)) {
    GemmProblem problem = gemm(FERRY_GEMM_AR, way);
    problem.normed = FERRY_E4M3FN;
    expect_all_rejected("gemm-ar", plan_gemm(problem, hardware(kRanks - 1)));
  }
  const ferry_norm norm{};
  for (const auto form :
       {FERRY_FORM_ONE_STAGE, FERRY_FORM_TWO_STAGE, FERRY_FORM_WRITE, FERRY_FORM_ENGINE}) {
    CollectiveProblem problem = read_collective(
        {.operation = FERRY_ALL_REDUCE, .count = 3072, .row_length = 512, .norm = &norm}, kRanks);
    problem.tuning.form = form;
    expect_all_rejected("all-reduce", plan_collective(problem, hardware(kRanks - 1)));
  }
  expect_kinds({"no handshake", "no join", "no await", "no tell", "signal before copy"});
}

TEST_F(Mutants, AcrossNodesAreRejected) {
  Hardware nodes = hardware(1);
  nodes.nodes = Nodes(std::vector<uint64_t>{0, 0, 1, 1});
  expect_all_rejected("ag-gemm", plan_gemm(gemm(FERRY_AG_GEMM, {}, 4), nodes));
  for (const auto operation : {FERRY_ALL_GATHER, FERRY_ALL_REDUCE}) {
    const CollectiveProblem problem = read_collective({.operation = operation, .count = 4096}, 4);
    expect_all_rejected(name_of(operation), plan_collective(problem, nodes));
  }
  expect_kinds({"no send", "no receive", "send before copy", "copy before wait"});
}

}  // namespace
}  // namespace ferry
