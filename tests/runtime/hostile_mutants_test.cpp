// The hostile host engine exposes unsound plans without the checker's help.
//
// This program is libferry's own objects, linked so that a mutation takes the checker's place.
// Ranks are threads that call the C API with new data in each round, until a result is wrong.
#include <ferry/collective.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <atomic>
#include <optional>
#include <thread>

#include "base/half.hpp"
#include "tests/runtime/plan/mutants.hpp"

namespace ferry {
namespace {

constexpr int kRanks = 3;
constexpr int kSide = 48;  // M, N and K
constexpr int kElements = kSide * kSide;

// Rank 0 takes the last mutant of this kind of its own part.
thread_local std::string_view planted;

struct Case {
  const char* mutation;  // empty for none
  std::variant<ferry_gemm_operation, ferry_collective_operation> operation;
  ferry_direction direction = FERRY_DIRECTION_AUTO;
  ferry_route route = FERRY_ROUTE_AUTO;
  bool fp8 = false;  // A is then ones too, and its scale has the value
};

// In a round, all of A or of the input has one small value, and B is ones. So every element of the
// result is a known multiple of that value.
class Caller {
 public:
  Caller(const Case& given, int rank) : case_(given) {
    const std::string name = fmt::format("mutants-{}", getpid());
    const ferry_world_options options{.size = sizeof options,
                                      .rank = rank,
                                      .ranks = kRanks,
                                      .backend = "host",
                                      .rendezvous = name.c_str(),
                                      .device_heap_bytes = 1 << 16,
                                      .workspace_bytes = 1 << 20,
                                      .settings = "hostile=1"};
    EXPECT_EQ(ferry_world_create(&options, &world_), FERRY_OK) << ferry_last_error();
    for (uint16_t** block : {&input_, &b_, &output_}) {
      EXPECT_EQ(
          ferry_alloc(world_, FERRY_MEMORY_DEVICE, 2 * kElements, reinterpret_cast<void**>(block)),
          FERRY_OK);
    }
    std::fill_n(b_, kElements, to_half(FERRY_BF16, 1));
    tuning_.direction = given.direction;
    tuning_.route = given.route;
  }
  Caller(const Caller&) = delete;
  ~Caller() { ferry_world_destroy(world_); }

  ferry_world* world() const { return world_; }

  // Whether the result is right; nothing if the call failed.
  std::optional<bool> call(int value) {
    std::fill_n(input_, kElements, to_half(FERRY_BF16, value));
    int count = kElements, factor = 1;
    ferry_status status = FERRY_OK;
    if (const auto* gemm = std::get_if<ferry_gemm_operation>(&case_.operation)) {
      ferry_gemm_args args{.size = sizeof args,
                           .operation = *gemm,
                           .m = kSide,
                           .n = kSide,
                           .k = kSide,
                           .a = input_,
                           .b = b_,
                           .c = output_,
                           .tuning = &tuning_};
      const std::array scales{static_cast<float>(value), 1.0F};
      if (case_.fp8) {
        args.a = args.b = fp8_ones_.data();
        args.a_dtype = args.b_dtype = FERRY_E4M3FN;
        args.a_scales = {&scales.front()};
        args.b_scales = {&scales.back()};
      }
      status = ferry_gemm(world_, &args, nullptr);
      factor = kSide;
      if (gemm_operations()[*gemm].c != FERRY_DIMENSION_NONE) count /= kRanks;
    } else {
      const auto operation = std::get<ferry_collective_operation>(case_.operation);
      const ferry_collective_args args{.size = sizeof args,
                                       .operation = operation,
                                       .count = kElements,
                                       .input = input_,
                                       .output = output_,
                                       .tuning = &tuning_};
      status = ferry_collective(world_, &args, nullptr);
      if (operation == FERRY_ALL_REDUCE || operation == FERRY_REDUCE_SCATTER) factor = kRanks;
      if (operation == FERRY_REDUCE_SCATTER) count /= kRanks;
    }
    const bool right =
        std::count(output_, output_ + count, to_half(FERRY_BF16, value * factor)) == count;
    if (status != FERRY_OK || ferry_world_check(world_) != FERRY_OK) return std::nullopt;
    return right;
  }

 private:
  const Case& case_;
  ferry_world* world_ = nullptr;
  ferry_tuning tuning_{.size = sizeof tuning_, .mover = FERRY_MOVER_ENGINE};
  uint16_t *input_ = nullptr, *b_ = nullptr, *output_ = nullptr;
  std::vector<uint8_t> fp8_ones_ = std::vector<uint8_t>(kElements, 0x38);
};

// The round in which a wrong result first passed for a good one, or 0.
int first_wrong_round(const Case& given, int rounds) {
  std::atomic<int> wrong = 0;
  const auto run = [&](int rank) {
    planted = rank == 0 ? given.mutation : "";
    Caller caller(given, rank);
    for (int round = 1; round <= rounds; ++round) {
      const std::optional<bool> right = caller.call(1 + round % 4);
      if (right == true) continue;
      EXPECT_TRUE(right || wrong != 0) << ferry_last_error();
      if (right) wrong = round;
      ferry_world_abort(caller.world());
      return;
    }
  };
  std::vector<std::thread> ranks;
  ranks.reserve(kRanks);
  for (int rank = 0; rank < kRanks; ++rank) ranks.emplace_back(run, rank);
  for (std::thread& rank : ranks) rank.join();
  return wrong;
}

constexpr Case kCases[] = {
    {"signal before copy", FERRY_AG_GEMM},
    {"no tile wait", FERRY_AG_GEMM},
    {"no wait", FERRY_AG_GEMM, FERRY_DIRECTION_AUTO, FERRY_ROUTE_RING},
    {"signal before scales", FERRY_AG_GEMM, FERRY_DIRECTION_AUTO, FERRY_ROUTE_AUTO, true},
    {"no tile wait", FERRY_AG_GEMM_K, FERRY_DIRECTION_PULL},
    {"no gate", FERRY_GEMM_AG},
    {"signal not awaited", FERRY_GEMM_AG},
    {"sum before its term", FERRY_GEMM_RS},
    {"signal before copy", FERRY_GEMM_AR},
    {"no gate", FERRY_GEMM_A2A},
    {"no tile wait", FERRY_A2A_GEMM},
    {"no await", FERRY_ALL_GATHER, FERRY_DIRECTION_PULL},
    {"signal before copy", FERRY_ALL_TO_ALL, FERRY_DIRECTION_PUSH},
    {"signal before copy", FERRY_ALL_REDUCE},
    {"no join", FERRY_REDUCE_SCATTER, FERRY_DIRECTION_PULL},
};

TEST(HostileEngine, ExposesAMutantOfEachOperation) {
  for (Case given : kCases) {
    const int round = first_wrong_round(given, 20'000);
    EXPECT_GT(round, 0) << given.mutation;
    fmt::print("{}: wrong in round {}\n", given.mutation, round);
    given.mutation = "";
    EXPECT_EQ(first_wrong_round(given, 20), 0);
  }
}

}  // namespace

// The linker sends calls of find_flaw() here.
std::optional<std::string> mutate(Plan& plan) asm("__wrap_" FERRY_FIND_FLAW);
std::optional<std::string> mutate(Plan& plan) {
  if (planted.empty()) return std::nullopt;
  std::optional<Plan> chosen;
  Mutator::for_each(plan, 0, [&](const Mutation& mutation, const Plan& mutant) {
    if (mutation.kind == planted) chosen = mutant;
  });
  if (!chosen) return fmt::format("it has no mutant \"{}\"", planted);
  plan = *chosen;
  return std::nullopt;
}

}  // namespace ferry
