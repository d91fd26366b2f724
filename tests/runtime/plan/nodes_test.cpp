// Plans of worlds that span nodes are sound, fit their memory, and send no more than they must.
#include <gtest/gtest.h>

#include <random>

#include "runtime/plan/check/checker.hpp"
#include "runtime/plan/operations/collective.hpp"
#include "tests/runtime/plan/plans.hpp"

namespace ferry {
namespace {

Hardware hardware_on(const std::vector<uint64_t>& labels, int queues = 1) {
  Hardware hardware = hopper_like(queues);
  hardware.nodes = Nodes(labels);
  return hardware;
}

class Draws {
 public:
  explicit Draws(uint64_t seed) : random_(seed) {
    ranks = seed % 25 == 0 ? kMaxRanks : 2 + below(11);
    std::vector<uint64_t> labels(ranks);
    const int nodes = 2 + below(ranks);
    for (uint64_t& label : labels) label = below(nodes);
    labels[1 + below(ranks - 1)] = labels[0] + 1;
    hardware = hardware_on(labels, 1 + below(7));
  }

  int below(int limit) { return static_cast<int>(random_() % limit); }
  int64_t size() { return below(3) == 0 ? below(2 * ranks) : below(1 << (4 + below(12))); }

  // Parts of whole `unit`s, some of them empty.
  std::vector<int64_t> counts(int64_t unit) {
    std::vector<int64_t> all(ranks);
    for (int64_t& count : all) count = below(3) == 0 ? 0 : unit * size();
    return all;
  }

  int ranks;
  Hardware hardware;

 private:
  std::mt19937_64 random_;
};

int64_t elements_sent(const Plan& plan, int rank) {
  int64_t elements = 0;
  for (const QueuePlan& queue : plan.ranks[rank].queues) {
    for (const Step& step : queue.steps) {
      const auto* send = std::get_if<SendStep>(&step);
      if (send != nullptr) elements += plan.area(send->copy.from).rect.area();
    }
  }
  return elements;
}

void expect_sound(const Plan& plan, int64_t workspace) {
  EXPECT_EQ(find_flaw(plan), std::nullopt);
  EXPECT_LE(plan.workspace_bytes(), kWorkspaceFactor * workspace);
  EXPECT_LE(plan.bytes_in(Space::kStaging), kStagingFactor * workspace);
}

TEST(AcrossNodes, SeededAgGemms) {
  for (uint64_t seed = 1; seed <= 150; ++seed) {
    SCOPED_TRACE(seed);
    Draws draw(seed);
    const std::vector<int64_t> rows = draw.counts(1);
    const bool even = draw.below(2) == 0;
    GemmProblem problem =
        read_shape({.m = even ? draw.size() : std::reduce(rows.begin(), rows.end()),
                    .n = draw.size(),
                    .k = 1 + draw.size(),
                    .m_counts = even ? nullptr : rows.data()},
                   draw.ranks);
    problem.tuning = {.chunk_bytes = draw.below(2) * draw.size(), .k_slices = draw.below(4)};
    problem.rank = draw.below(draw.ranks);
    problem.hands_over_a = draw.below(2) == 0;
    const Plan plan = plan_gemm(problem, draw.hardware);
    expect_sound(plan, gemm_workspace(problem));
    for (int rank = 0; rank < draw.ranks; ++rank) {
      EXPECT_EQ(elements_sent(plan, rank),
                int64_t{problem.m.count(rank)} * problem.k.size * (plan.nodes.count() - 1));
    }
    problem = in_fp8(problem, seed);
    expect_sound(plan_gemm(problem, draw.hardware), gemm_workspace(problem));
  }
}

TEST(AcrossNodes, SeededCollectives) {
  for (uint64_t seed = 1; seed <= 300; ++seed) {
    SCOPED_TRACE(seed);
    Draws draw(seed);
    const bool sums = seed % 2 == 0;
    const int64_t row = sums ? 1 : 1 + draw.below(2) * draw.below(100);
    const std::vector<int64_t> parts = draw.counts(row);
    const bool even = sums || draw.below(2) == 0;
    CollectiveProblem problem =
        read_collective({.operation = sums ? FERRY_ALL_REDUCE : FERRY_ALL_GATHER,
                         .dtype = draw.below(sums ? 3 : 4),
                         .count = even ? row * draw.size() * (1 + draw.below(99))
                                       : std::reduce(parts.begin(), parts.end()),
                         .counts = even ? nullptr : parts.data(),
                         .row_length = row},
                        draw.ranks);
    problem.tuning.chunk_bytes = draw.below(2) * draw.size();
    problem.in_place = draw.below(2) == 0;
    problem.output_in_heap = draw.below(2) == 0;
    problem.open = !sums && problem.output_in_heap && draw.below(2) == 0;
    const Plan plan = plan_collective(problem, draw.hardware);
    expect_sound(plan, collective_workspace(problem));
    for (int rank = 0; rank < draw.ranks; ++rank) {
      int64_t terms = 0;
      for (const int peer : plan.nodes.ranks_off(plan.nodes.of(rank), draw.ranks)) {
        terms += sums ? problem.counts[peer] : 0;
      }
      EXPECT_EQ(elements_sent(plan, rank), terms + problem.counts[rank] * (plan.nodes.count() - 1));
    }
  }
}

// A sender names the receiver's area from its own plan, and gathered_a is each rank's own choice.
TEST(AcrossNodes, HopsDoNotDependOnGatheredA) {
  const auto first_copy = [](bool hands_over_a) {
    GemmProblem problem = even_problem(4, 8, 8, 64);
    problem.hands_over_a = hands_over_a;
    const Plan plan = plan_gemm(problem, hardware_on({0, 0, 1, 1}));
    return std::get<SendStep>(plan.ranks[0].queues[0].steps[1]).copy;
  };
  EXPECT_EQ(first_copy(true), first_copy(false));
}

TEST(AcrossNodes, EqualNodesShareTheReceiving) {
  const Plan plan = plan_gemm(even_problem(6, 6, 6, 64), hardware_on({7, 7, 7, 3, 3, 3}));
  for (int rank = 0; rank < 6; ++rank) {
    EXPECT_EQ(std::get<SendStep>(plan.ranks[rank].queues[0].steps[1]).copy.to.rank, (rank + 3) % 6);
  }
}

// Each rank's queues are: [copy, send], [receive, copy, signal], and the one to its neighbour.
class BrokenNetworkCopy : public testing::Test {
 protected:
  std::vector<Step>& steps(int rank, int queue) { return plan_.ranks[rank].queues[queue].steps; }
  void expect_flaw(const std::string& text) const {
    const std::string flaw = find_flaw(plan_).value_or("none");
    EXPECT_NE(flaw.find(text), std::string::npos) << flaw;
  }

  Plan plan_ = plan_gemm(even_problem(4, 4, 4, 64), hardware_on({0, 0, 1, 1}));
};

TEST_F(BrokenNetworkCopy, SentBeforeItIsStaged) {
  std::swap(steps(0, 0)[0], steps(0, 0)[1]);
  expect_flaw("before they arrive");
}

TEST_F(BrokenNetworkCopy, ReadBeforeItHasLanded) {
  std::swap(steps(2, 1)[0], steps(2, 1)[1]);
  expect_flaw("before they arrive");
}

TEST_F(BrokenNetworkCopy, PassedOnBeforeItHasLanded) {
  std::erase_if(steps(2, 2),
                [](const Step& step) { return std::holds_alternative<WaitStep>(step); });
  expect_flaw("before they arrive");
}

TEST_F(BrokenNetworkCopy, NeverSent) {
  steps(0, 0).pop_back();
  expect_flaw("rank 2 does not receive the very copies");
}

TEST_F(BrokenNetworkCopy, InACycle) {
  for (const int rank : {0, 2}) {
    steps(rank, 1).push_back(steps(rank, 0).back());
    steps(rank, 0).pop_back();
  }
  expect_flaw("held up for ever");
}

TEST_F(BrokenNetworkCopy, CrossesTwice) {
  NetworkCopy copy = std::get<SendStep>(steps(0, 0)[1]).copy;
  copy.to = plan_.allocate(3, plan_.area(copy.to));
  steps(0, 0).emplace_back(SendStep{copy});
  steps(3, 1).emplace_back(ReceiveStep{copy, 0});
  expect_flaw("twice");
}

TEST_F(BrokenNetworkCopy, AnEngineReachesAnotherNode) {
  plan_ = plan_gemm(even_problem(4, 4, 4, 64), hopper_like());
  plan_.nodes = hardware_on({0, 0, 1, 1}).nodes;
  expect_flaw("on another node");
}

}  // namespace
}  // namespace ferry
