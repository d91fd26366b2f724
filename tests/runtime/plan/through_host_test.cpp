// Plans without peer access are sound, fit their memory, end on a single hardware queue, and fit
// together although each rank guesses its peers' tiles.
#include <gtest/gtest.h>

#include <random>
#include <set>

#include "runtime/plan/check/checker.hpp"
#include "runtime/plan/compute.hpp"
#include "runtime/plan/operations/collective.hpp"
#include "runtime/plan/walk.hpp"
#include "tests/runtime/plan/plans.hpp"

namespace ferry {
namespace {

Hardware without_peer_access(Hardware hardware = hopper()) {
  hardware.peer_access = false;
  return hardware;
}

// The stream and the queues of each rank take turns in the order of their enqueueing.
class OneHardwareQueue {
 public:
  explicit OneHardwareQueue(const Plan& plan) : effects_(plan), work_(plan.ranks.size()) {
    for (int rank = 0; rank < std::ssize(plan.ranks); ++rank) {
      const RankPlan& part = plan.ranks[rank];
      std::vector<StartStep> due;
      for (int at = 0; at < std::ssize(part.stream); ++at) {
        const auto* start = std::get_if<StartStep>(&part.stream[at]);
        if (start != nullptr) due.push_back(*start);
        if (start != nullptr && start->with_next) continue;
        add(rank, at, part.stream[at]);
        for (const StartStep& each : std::exchange(due, {})) {
          for (const QueuePlan& queue : std::span(part.queues).subspan(each.first, each.count)) {
            for (const Step& step : queue.steps) add(rank, step);
          }
        }
      }
    }
  }

  bool ends() const {
    std::set<Word> raised;
    std::vector<size_t> done(work_.size());
    for (bool moved = true; std::exchange(moved, false);) {
      for (size_t rank = 0; rank < work_.size(); ++rank) {
        for (size_t& at = done[rank]; at < work_[rank].size(); ++at, moved = true) {
          const auto& [word, raises] = work_[rank][at];
          if (!raises && !raised.contains(word)) break;
          raised.insert(word);
        }
      }
    }
    return std::ranges::equal(done, work_, {}, {}, &Work::size);
  }

 private:
  enum Kind { kDevice, kHost, kNetwork };
  using Word = std::tuple<Kind, int, int>;
  using Work = std::vector<std::pair<Word, bool>>;

  void await(Kind kind, int rank, int index) {
    work_[rank].push_back({{kind, rank, index}, false});
  }
  void raise(int by, Kind kind, int rank, int index) {
    work_[by].push_back({{kind, rank, index}, true});
  }

  void add(int rank, int at, const StreamStep& step) {
    if (const auto* wait = std::get_if<AwaitStep>(&step)) {
      for (int index = 0; index < kRoundSignals; ++index) {
        if (wait->signals[index]) await(kDevice, rank, index);
      }
    } else if (std::holds_alternative<ComputeStep>(step)) {
      for (const Guard& chunk : effects_.at(rank, at).awaits) await(kDevice, rank, chunk.signal);
      for (const Guard& gate : effects_.at(rank, at).opens) raise(rank, kDevice, rank, gate.signal);
    }
  }

  void add(int rank, const Step& step) {
    std::visit(
        Overloaded{
            [&](const WaitStep& wait) { await(kDevice, rank, wait.index); },
            [&](const SignalStep& signal) { raise(rank, kDevice, signal.rank, signal.index); },
            [&](const HostWaitStep& wait) { await(kHost, rank, wait.word); },
            [&](const HostSignalStep& signal) { raise(rank, kHost, signal.rank, signal.word); },
            [&](const ReceiveStep& receive) { await(kNetwork, rank, receive.copy.to.area); },
            [&](const SendStep& send) {
              raise(rank, kNetwork, send.copy.to.rank, send.copy.to.area);
            },
            [](const CopyStep&) {}},
        step);
  }

  PlanEffects effects_;
  std::vector<Work> work_;  // by rank
};

void expect_sound_through_host(const Plan& plan, int64_t workspace) {
  ASSERT_EQ(find_flaw(plan), std::nullopt);
  EXPECT_TRUE(plan.through_host);
  EXPECT_FALSE(plan.lends_buffers());
  EXPECT_LE(plan.workspace_bytes(), workspace);
  EXPECT_TRUE(plan.slices || OneHardwareQueue(plan).ends());
}

class HostDraws {
 public:
  explicit HostDraws(uint64_t seed) : random_(seed) { ranks = seed % 61 == 0 ? 33 : 2 + below(7); }

  int below(int limit) { return static_cast<int>(random_() % limit); }
  int64_t size() { return below(4) == 0 ? 1 + below(2 * ranks) : 1 + below(1 << (5 + below(9))); }

  // Of any lengths, 0 among them.
  std::vector<int64_t> counts(int64_t total, int parts) {
    std::vector<int64_t> all(parts);
    for (int64_t& count : all) total -= count = below(3) == 0 ? 0 : below(total + 1);
    all[below(parts)] += total;
    return all;
  }

  GemmProblem gemm(ferry_gemm_operation operation) {
    ferry_gemm_args args{.operation = operation, .m = size(), .n = size(), .k = size()};
    const auto m = counts(args.m, ranks), k = counts(args.k, ranks);
    const GemmOperation& row = gemm_operations()[operation];
    if (row.splits(FERRY_DIMENSION_M) && below(2) == 0) args.m_counts = m.data();
    if (row.splits(FERRY_DIMENSION_K) && below(2) == 0) args.k_counts = k.data();
    GemmProblem problem = read_shape(args, ranks);
    problem.tuning = {.chunk_bytes = below(2) * 64 * size(),
                      .phases = below(5) == 0 ? FERRY_PHASES_SERIAL : FERRY_PHASES_OVERLAPPED,
                      .gemm = below(3) == 0 ? FERRY_MULTIPLIER_VENDOR : FERRY_MULTIPLIER_FERRY};
    if (operation == FERRY_GEMM_AR) problem.tuning.form = static_cast<ferry_form>(below(3));
    problem.rank = below(ranks);
    problem.in_heap = below(2) == 0;
    problem.hands_over_a = row.gathers_a() && below(2) == 0;
    return below(3) == 0 ? in_fp8(problem, random_()) : problem;
  }

  int ranks;

 private:
  std::mt19937_64 random_;
};

TEST(ThroughHost, SeededGemms) {
  for (uint64_t seed = 1; seed <= 630; ++seed) {
    SCOPED_TRACE(seed);
    const GemmProblem problem = HostDraws(seed).gemm(kGemmOperations[seed % 7]);
    expect_sound_through_host(plan_gemm(problem, without_peer_access()), gemm_workspace(problem));
  }
}

TEST(ThroughHost, SeededAgGemmsAcrossNodes) {
  for (uint64_t seed = 1; seed <= 60; ++seed) {
    SCOPED_TRACE(seed);
    HostDraws draw(seed);
    const GemmProblem problem = draw.gemm(FERRY_AG_GEMM);
    std::vector<uint64_t> labels(draw.ranks);
    for (uint64_t& label : labels) label = draw.below(2);
    labels.back() = 1 - labels.front();
    Hardware hardware = without_peer_access();
    hardware.nodes = Nodes(labels);
    expect_sound_through_host(plan_gemm(problem, hardware),
                              kWorkspaceFactor * gemm_workspace(problem));
  }
}

TEST(ThroughHost, SeededCollectives) {
  for (uint64_t seed = 1; seed <= 400; ++seed) {
    SCOPED_TRACE(seed);
    HostDraws draw(seed);
    ferry_collective_args args{.operation = static_cast<int32_t>(seed % 4),
                               .count = draw.size() * (1 + draw.below(2) * draw.size())};
    const std::vector<int64_t> counts =
        draw.counts(args.count, draw.ranks * (args.operation == FERRY_ALL_TO_ALL ? draw.ranks : 1));
    if (args.operation != FERRY_ALL_REDUCE && draw.below(2) == 0) args.counts = counts.data();
    CollectiveProblem problem = read_collective(args, draw.ranks);
    problem.tuning.mover = static_cast<ferry_mover>(draw.below(3));
    if (args.operation != FERRY_ALL_REDUCE)
      problem.tuning.direction = static_cast<ferry_direction>(draw.below(3));
    problem.in_place = draw.below(2) == 0;
    problem.input_in_heap = problem.output_in_heap = draw.below(2) == 0;
    problem.open = args.operation == FERRY_ALL_GATHER && problem.output_in_heap &&
                   problem.tuning.mover != FERRY_MOVER_CU;
    expect_sound_through_host(plan_collective(problem, without_peer_access()),
                              collective_workspace(problem));
  }
}

// Each rank has another device, and so other tiles and output chunks than its peers expect.
TEST(ThroughHost, TheRanksOwnPartsFitTogether) {
  for (const ferry_gemm_operation operation : kGemmOperations) {
    for (const int ranks : {2, 3, 4}) {
      SCOPED_TRACE(name_of(operation));
      GemmProblem problem =
          even_problem(ranks, 5001, 4100, 3000, {.gemm = FERRY_MULTIPLIER_FERRY}, operation);
      Plan whole;
      for (; problem.rank < ranks; ++problem.rank) {
        Hardware hardware = without_peer_access();
        hardware.units = 132 - 37 * problem.rank;
        if (problem.rank % 2 == 1) hardware.kernels = {{64, 128, 1, 4e12, 128}};
        Plan own = plan_gemm(problem, hardware);
        if (problem.rank == 0) whole = own;
        whole.ranks[problem.rank] = own.ranks[problem.rank];
        whole.areas[problem.rank] = own.areas[problem.rank];
      }
      expect_sound_through_host(whole, gemm_workspace(problem));
    }
  }
}

int64_t bytes_to_host(const Plan& plan, int rank) {
  int64_t bytes = 0;
  for (const QueuePlan& queue : plan.ranks[rank].queues) {
    for (const Step& step : queue.steps) {
      const auto* copy = std::get_if<CopyStep>(&step);
      if (copy != nullptr && plan.area(copy->to).space == Space::kHostBuffer)
        bytes += plan.bytes({copy->to, copy->rect});
    }
  }
  return bytes;
}

TEST(ThroughHost, WhatAllRanksGetLeavesItsOwnerOnce) {
  for (const ferry_gemm_operation operation : {FERRY_AG_GEMM, FERRY_GEMM_AG}) {
    const Plan plan =
        plan_gemm(even_problem(8, 8192, 4096, 4096, {}, operation), without_peer_access());
    for (int rank = 0; rank < 8; ++rank) EXPECT_EQ(bytes_to_host(plan, rank), 1024 * 4096 * 2);
  }
}

// An all-gather of two ranks. Queue 0 copies and signals, band by band; queue 1 waits and copies.
class ThroughHostFlaws : public testing::Test {
 protected:
  ThroughHostFlaws() {
    CollectiveProblem problem =
        read_collective({.operation = FERRY_ALL_GATHER, .count = 32 << 20}, 2);
    problem.tuning.mover = FERRY_MOVER_ENGINE;
    plan = plan_collective(problem, without_peer_access());
  }

  std::vector<Step>& steps(int queue) { return plan.ranks[0].queues[queue].steps; }
  void expect_flaw(const char* words) const {
    const std::string flaw = find_flaw(plan).value_or("none");
    EXPECT_NE(flaw.find(words), std::string::npos) << flaw;
  }

  Plan plan;
};

TEST_F(ThroughHostFlaws, NoneInALargeShardWhichGoesInBands) {
  EXPECT_EQ(find_flaw(plan), std::nullopt);
  const auto is_wait = [](const Step& step) { return std::holds_alternative<HostWaitStep>(step); };
  EXPECT_GT(std::ranges::count_if(steps(1), is_wait), 4);
}

TEST_F(ThroughHostFlaws, SignalBeforeItsCopy) {
  std::swap(steps(0)[0], steps(0)[1]);
  expect_flaw("before they arrive");
}

TEST_F(ThroughHostFlaws, CopyBeforeItsWait) {
  std::swap(steps(1)[0], steps(1)[1]);
  expect_flaw("before they arrive");
}

TEST_F(ThroughHostFlaws, SignalThatNobodyAwaits) {
  steps(1).erase(steps(1).begin());
  expect_flaw("does not await the very host signals");
}

TEST_F(ThroughHostFlaws, SignalRaisedTwice) {
  steps(0)[3] = steps(0)[1];
  expect_flaw("raised twice");
}

TEST_F(ThroughHostFlaws, SignalToAPeersDevice) {
  steps(0).emplace_back(SignalStep{1, 100});
  expect_flaw("without peer access");
}

TEST_F(ThroughHostFlaws, CopyToAPeersDevice) {
  auto& copy = std::get<CopyStep>(steps(0)[0]);
  copy.to = plan.add_workspace(1, 0, copy.rect);
  expect_flaw("cannot reach");
}

TEST_F(ThroughHostFlaws, CopyToAPeersHostBuffer) {
  auto& copy = std::get<CopyStep>(steps(1)[1]);
  copy.to = copy.from;
  expect_flaw("writes the host buffer");
}

}  // namespace
}  // namespace ferry
