// Under a memory cap of 8 GiB, the C API refuses what is past its limits, and names the cause.
#include <ferry/collective.h>
#include <gtest/gtest.h>
#include <sys/resource.h>

#include <string>

namespace {

class Limits : public testing::Test {
 protected:
  void SetUp() override {
    const rlimit cap{rlim_t{8} << 30, rlim_t{8} << 30};
    ASSERT_EQ(setrlimit(RLIMIT_AS, &cap), 0);
    ASSERT_EQ(ferry_world_create(&options_, &world_), FERRY_OK) << ferry_last_error();
  }

  void TearDown() override {
    EXPECT_EQ(ferry_world_check(world_), FERRY_OK);
    ferry_world_destroy(world_);
    rusage usage{};
    getrusage(RUSAGE_SELF, &usage);
    EXPECT_LT(usage.ru_maxrss, 256 << 10);  // KiB
  }

  static void expect_refusal(ferry_status status, const std::string& name, int64_t value) {
    EXPECT_NE(status, FERRY_OK);
    const std::string message = ferry_last_error();
    EXPECT_NE(message.find(name + " is " + std::to_string(value)), std::string::npos) << message;
  }

  ferry_world_options options_{.size = sizeof options_, .ranks = 1, .backend = "host"};
  ferry_world* world_ = nullptr;
  size_t bytes_ = 0;
};

TEST_F(Limits, Ranks) {
  const ferry_gemm_args gemm{.size = sizeof gemm, .m = 1, .n = 1, .k = 1};
  const ferry_collective_args collective{.size = sizeof collective, .count = 1};
  for (const int32_t ranks : {0, FERRY_MAX_RANKS + 1, 1'000'000}) {
    options_.ranks = ranks;
    ferry_world* other = nullptr;
    expect_refusal(ferry_world_create(&options_, &other), "ranks", ranks);
    expect_refusal(ferry_gemm_workspace(&gemm, ranks, &bytes_), "ranks", ranks);
    expect_refusal(ferry_collective_workspace(&collective, ranks, &bytes_), "ranks", ranks);
  }
}

TEST_F(Limits, Dimensions) {
  using Args = ferry_gemm_args;
  for (int operation = FERRY_AG_GEMM; operation < ferry_gemm_operation_count(); ++operation) {
    for (const auto& [field, name] : {std::pair{&Args::m, "m"}, {&Args::n, "n"}, {&Args::k, "k"}}) {
      for (const int64_t size :
           {int64_t{-1}, int64_t{FERRY_MAX_DIMENSION} + 1, int64_t{1} << 34, int64_t{1} << 62}) {
        Args args{.size = sizeof args, .operation = operation, .m = 1, .n = 1, .k = 1};
        args.*field = size;
        ferry_plan_info info{sizeof info};
        expect_refusal(ferry_gemm_workspace(&args, 2, &bytes_), name, size);
        expect_refusal(ferry_gemm_explain(world_, &args, &info), name, size);
        expect_refusal(ferry_gemm(world_, &args, nullptr), name, size);
      }
    }
  }
}

TEST_F(Limits, Counts) {
  for (int operation = FERRY_ALL_GATHER; operation <= FERRY_REDUCE_SCATTER; ++operation) {
    for (const int64_t count : {int64_t{-1}, FERRY_MAX_COUNT + 1, int64_t{1} << 62}) {
      const ferry_collective_args args{.size = sizeof args, .operation = operation, .count = count};
      expect_refusal(ferry_collective_workspace(&args, 2, &bytes_), "count", count);
      expect_refusal(ferry_collective(world_, &args, nullptr), "count", count);
    }
  }
  ferry_signals* signals = nullptr;
  expect_refusal(ferry_signals_create(world_, INT32_MAX, &signals), "count", INT32_MAX);
}

TEST_F(Limits, Memory) {
  using Options = ferry_world_options;
  for (const auto& [field, name] : {std::pair{&Options::device_heap_bytes, "device_heap_bytes"},
                                    {&Options::host_heap_bytes, "host_heap_bytes"},
                                    {&Options::workspace_bytes, "workspace_bytes"}}) {
    Options options = options_;
    ferry_world* other = nullptr;
    options.*field = size_t{1} << 62;
    expect_refusal(ferry_world_create(&options, &other), name, int64_t{1} << 62);
    options.*field = size_t{9} << 30;
    EXPECT_EQ(ferry_world_create(&options, &other), FERRY_ERROR_OUT_OF_MEMORY) << name;
  }
  void* block = nullptr;
  EXPECT_EQ(ferry_alloc(world_, FERRY_MEMORY_DEVICE, SIZE_MAX, &block), FERRY_ERROR_OUT_OF_MEMORY);
}

// As a program built against a later release has it.
template <typename T>
struct Newer {
  T known;
  uint64_t novelty;
};

TEST_F(Limits, UnknownFieldsAreZero) {
  Newer<ferry_world_info> info{{sizeof info}, UINT64_MAX};
  EXPECT_EQ(ferry_world_get_info(world_, &info.known), FERRY_OK);
  EXPECT_EQ(info.known.ranks, 1);
  EXPECT_EQ(info.novelty, 0U);

  Newer<ferry_gemm_args> args{{.size = sizeof args, .m = 1, .n = 1, .k = 1}, 0};
  EXPECT_EQ(ferry_gemm_workspace(&args.known, 2, &bytes_), FERRY_OK);
  args.novelty = 1;
  EXPECT_EQ(ferry_gemm_workspace(&args.known, 2, &bytes_), FERRY_ERROR_UNSUPPORTED);
}

}  // namespace
