#include "kernels/host/gemm.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <memory>
#include <random>
#include <thread>

#include "kernels/host/convert.hpp"
#include "tests/engines/host/lone_rank.hpp"
#include "tests/kernels/peer_cases.hpp"

namespace ferry::host {
namespace {

constexpr uint16_t kNaN = 0x7FFF;  // in both types
constexpr int kM = 131, kN = 267, kK = 581, kPad = 3;
constexpr int kOwnBegin = 70, kSlice = 320;

// Small integers, so that fp32 sums are exact in any order; padding is NaN.
struct Matrix {
  Matrix(ferry_dtype dtype, int rows, int columns, unsigned seed)
      : ld(columns + kPad), values(rows * ld), codes(rows * ld, kNaN) {
    std::mt19937 random(seed);
    for (float& value : values) value = static_cast<int>(random() % 31) - 15;
    for (int y = 0; y < rows; ++y) narrow(dtype, &values[y * ld], &codes[y * ld], columns);
  }

  int64_t ld;
  std::vector<float> values;
  std::vector<uint16_t> codes;
};

// The rank owns the last rows of A. The others come from rank 1, in two slices along K.
struct Problem : test::LoneRank {
  Problem(ferry_dtype dtype, ferry_dtype c_dtype, ferry_layout layout, const GemmKernel& kernel)
      : nk(layout == FERRY_LAYOUT_NK),
        a(dtype, kM, kK, 1),
        b(dtype, nk ? kN : kK, nk ? kK : kN, 2),
        bias(c_dtype, 1, kN, 3),
        gathered(a.codes.size(), kNaN),
        args{.input = {&a.codes[kOwnBegin * a.ld], a.ld, dtype},
             .gathered = {gathered.data(), a.ld, dtype},
             .pairs = {Pair::of({b.codes.data(), b.ld}, {c.data(), kN + kPad}, bias.codes.data())},
             .b_dtype = dtype,
             .c_dtype = c_dtype,
             .b_layout = layout,
             .workers = 3,
             .watch = watch,
             .log = log.get(),
             .schedule = {.m = kM,
                          .n = kN,
                          .k = kK,
                          .tile_m = kernel.tile_m,
                          .tile_n = kernel.tile_n,
                          .group_m = 2,
                          .input_begin = kOwnBegin,
                          .input_end = kM,
                          .strip_count = 2,
                          .chunk_count = 2,
                          .strips = {{kOwnBegin, kM}, {0, kOwnBegin}},
                          .chunks = {{0, kOwnBegin, 0}, {0, kOwnBegin, kSlice}}}} {}

  void deliver(int chunk) {
    for (int y = 0; y < kOwnBegin; ++y) {
      const int64_t at = y * a.ld + chunk * kSlice;
      std::copy_n(&a.codes[at], chunk == 0 ? kSlice : kK - kSlice, &gathered[at]);
    }
    store_relaxed(&control.signals[chunk], kRaised);
  }

  std::vector<uint16_t> expected() const {
    std::vector<uint16_t> result(c.size(), kNaN);
    for (int y = 0; y < kM; ++y) {
      for (int x = 0; x < kN; ++x) {
        float sum = 0;
        for (int k = 0; k < kK; ++k) {
          sum += a.values[y * a.ld + k] * b.values[nk ? x * b.ld + k : k * b.ld + x];
        }
        sum = sum * args.scale + bias.values[x];
        narrow(args.c_dtype, &sum, &result[y * args.c(0).ld + x], 1);
      }
    }
    return result;
  }

  bool nk;
  Matrix a, b, bias;
  std::vector<uint16_t> gathered;
  std::vector<uint16_t> c = std::vector<uint16_t>(size_t{kM} * (kN + kPad), kNaN);
  std::unique_ptr<TraceLog> log = std::make_unique<TraceLog>();
  GemmArgs args;
};

TEST(HostGemm, WaitsForLateSlicesAndRoundsOnce) {
  Gemm gemm;
  for (const GemmKernel& kernel : Gemm::kernels()) {
    for (const ferry_dtype dtype : {FERRY_BF16, FERRY_F16}) {
      for (const ferry_layout layout : {FERRY_LAYOUT_NK, FERRY_LAYOUT_KN}) {
        SCOPED_TRACE(testing::Message() << kernel.tile_m << " " << dtype << " " << layout);
        Problem problem(dtype, dtype, layout, kernel);
        const std::jthread sender([&] {
          for (const int chunk : {0, 1}) {
            std::this_thread::sleep_for(std::chrono::milliseconds(10));
            problem.deliver(chunk);
          }
        });
        gemm.run(problem.args);
        EXPECT_TRUE(problem.c == problem.expected());
        const TraceEvent* events = problem.log->events;
        EXPECT_EQ(std::count_if(events, events + problem.control.traced,
                                [](const auto& event) { return event.kind == FERRY_EVENT_TILE; }),
                  tile_count(problem.args.schedule));
      }
    }
  }
}

TEST(HostGemm, CAndTheBiasHaveATypeOfTheirOwn) {
  Problem problem(FERRY_BF16, FERRY_F16, FERRY_LAYOUT_NK, Gemm::kernels().back());
  problem.args.scale = 0.25;
  for (const int chunk : {0, 1}) problem.deliver(chunk);
  Gemm().run(problem.args);
  EXPECT_TRUE(problem.c == problem.expected());
}

TEST(HostGemm, AMissingChunkTimesOutAndIsNamed) {
  Problem problem(FERRY_BF16, FERRY_BF16, FERRY_LAYOUT_NK, Gemm::kernels().back());
  problem.set_timeout_ms(20);
  problem.control.senders[1] = 1;
  problem.deliver(0);
  Gemm().run(problem.args);
  EXPECT_NE(problem.fault_page.poison, 0U);
  EXPECT_EQ(problem.fault().kind, FaultKind::kRoundTimeout);
  EXPECT_EQ(problem.fault().peer, 1);
  EXPECT_EQ(problem.fault().index, 1);
}

std::vector<test::NamedSubject> subjects() {
  const auto allocate = [](size_t bytes) -> std::shared_ptr<void> {
    return {std::aligned_alloc(64, round_up<size_t>(bytes, 64)), std::free};
  };
  const auto run = [](const GemmArgs& args) { Gemm().run(args); };
  std::vector<test::NamedSubject> all;
  for (const GemmKernel& kernel : Gemm::kernels()) {
    for (const bool nk : {true, false}) {
      const test::Subject subject{.tile = kernel.tile_m,
                                  .other_tile = kernel.tile_m == 256 ? 64 : 256,
                                  .dtype = nk ? FERRY_BF16 : FERRY_F16,
                                  .layout = nk ? FERRY_LAYOUT_NK : FERRY_LAYOUT_KN,
                                  .aligned = nk,
                                  .ticks_per_ms = 1'000'000,
                                  .allocate = allocate,
                                  .run = run};
      all.push_back({(nk ? "nk_" : "kn_") + std::to_string(kernel.tile_m),
                     [=] { return std::optional(subject); }});
    }
  }
  return all;
}

using test::PeerGemm;
INSTANTIATE_TEST_SUITE_P(Host, PeerGemm, testing::ValuesIn(subjects()),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace ferry::host
