#include <gtest/gtest.h>

#include <cmath>
#include <vector>

#include "base/half.hpp"
#include "tools/common/elements.hpp"
#include "tools/common/reference.hpp"

namespace ferry {
namespace {

TEST(Half, KnownValues) {
  EXPECT_EQ(to_half(FERRY_BF16, 1.0), 0x3f80);
  EXPECT_EQ(to_half(FERRY_BF16, -3.140625), 0xc049);
  EXPECT_EQ(to_half(FERRY_BF16, 1e39), 0x7f80);
  EXPECT_EQ(to_half(FERRY_BF16, 0x1p-133), 0x0001);
  EXPECT_EQ(to_half(FERRY_F16, 1.0), 0x3c00);
  EXPECT_EQ(to_half(FERRY_F16, 65519.9), 0x7bff);
  EXPECT_EQ(to_half(FERRY_F16, 65520), 0x7c00);
  EXPECT_EQ(to_half(FERRY_F16, 0x1p-24), 0x0001);
  EXPECT_EQ(to_half(FERRY_F16, -1e-300), 0x8000);
}

class EachType : public testing::TestWithParam<ferry_dtype> {};
INSTANTIATE_TEST_SUITE_P(Tools, EachType, testing::Values(FERRY_BF16, FERRY_F16),
                         [](const auto& test) { return dtype_name(test.param); });

TEST_P(EachType, EveryValueRoundsToTheNearestAndTiesToEven) {
  const ferry_dtype dtype = GetParam();
  for (uint16_t bits = 0; std::isfinite(from_half(dtype, bits + 1)); ++bits) {
    const double value = from_half(dtype, bits);
    const double tie = (value + from_half(dtype, bits + 1)) / 2;
    ASSERT_EQ(to_half(dtype, -value), bits | 0x8000);
    ASSERT_EQ(to_half(dtype, std::nextafter(tie, 0)), bits);
    ASSERT_EQ(to_half(dtype, tie), bits + bits % 2);
    ASSERT_EQ(to_half(dtype, std::nextafter(tie, INFINITY)), bits + 1);
  }
  EXPECT_TRUE(std::isnan(from_half(dtype, to_half(dtype, NAN))));
}

constexpr int64_t kExact = INT64_MAX;
constexpr int64_t kCoarsest = 1;

// A product with a bias and padded rows, accumulated in fp32.
struct Example {
  static constexpr int64_t kM = 24, kN = 1100, kK = 256, kPad = 3;

  explicit Example(ferry_dtype type, ferry_layout layout = FERRY_LAYOUT_NK)
      : dtype(type), nk(layout == FERRY_LAYOUT_NK) {
    fill_random(dtype, 1, a);
    fill_random(dtype, 2, b);
    fill_random(dtype, 3, bias);
    multiply(0, kM, 0, kN);
  }

  int64_t ldb() const { return (nk ? kK : kN) + kPad; }
  uint16_t& a_at(int64_t i, int64_t x) { return a[i * (kK + kPad) + x]; }
  uint16_t& b_at(int64_t j, int64_t x) { return b[nk ? j * ldb() + x : x * ldb() + j]; }
  uint16_t& c_at(int64_t i, int64_t j) { return c[i * (kN + kPad) + j]; }

  void multiply(int64_t top, int64_t bottom, int64_t left, int64_t right) {
    const auto values = half_values(dtype);
    for (int64_t i = top; i < bottom; ++i) {
      for (int64_t j = left; j < right; ++j) {
        int64_t x = 0;
        const auto accumulate = [&](int64_t end) {
          float part = 0;
          for (; x < end; ++x) part += values[a_at(i, x)] * values[b_at(j, x)];
          return part;
        };
        float sum = 0;
        for (const int64_t count : k_counts) sum += values[to_half(dtype, accumulate(x + count))];
        c_at(i, j) = to_half(dtype, sum + accumulate(kK) + values[bias[j]]);
      }
    }
  }

  Verdict check(int64_t budget) const {
    return check_product({dtype, nk ? FERRY_LAYOUT_NK : FERRY_LAYOUT_KN, kM, kN, kK, a.data(),
                          kK + kPad, b.data(), ldb(), bias.data(), c.data(), kN + kPad, k_counts},
                         budget);
  }

  ferry_dtype dtype;
  bool nk;
  std::vector<int64_t> k_counts;
  std::vector<uint16_t> a = std::vector<uint16_t>(kM * (kK + kPad));
  std::vector<uint16_t> b = std::vector<uint16_t>((kN + kPad) * (kK + kPad));
  std::vector<uint16_t> bias = std::vector<uint16_t>(kN);
  std::vector<uint16_t> c = std::vector<uint16_t>(kM * (kN + kPad), kHalfNan);
};

TEST_P(EachType, RightProductPassesAndProjectionEstimatesItsError) {
  for (const ferry_layout layout : {FERRY_LAYOUT_NK, FERRY_LAYOUT_KN}) {
    const Example example(GetParam(), layout);
    const Verdict exact = example.check(kExact);
    const Verdict projected = example.check(kCoarsest);
    EXPECT_EQ(exact.mismatch + projected.mismatch, "");
    EXPECT_FALSE(exact.projected);
    EXPECT_TRUE(projected.projected);
    EXPECT_NEAR(exact.relative_error(), GetParam() == FERRY_BF16 ? 1.66e-3 : 2.07e-4, 4e-5);
    EXPECT_NEAR(projected.relative_error() / exact.relative_error(), 1, 0.3);
  }
}

TEST_P(EachType, ExactCheckFindsAnElementOffByTwoUnits) {
  Example example(GetParam());
  int64_t column = 0;
  while (std::abs(from_half(GetParam(), example.c_at(5, column))) < 8) ++column;
  example.c_at(5, column) += 2;
  EXPECT_TRUE(example.check(kExact).mismatch.starts_with("C[5, " + std::to_string(column)));
}

TEST_P(EachType, ProjectionFindsOneSmallTileThatReadOneStaleSlice) {
  Example example(GetParam());
  const std::vector<uint16_t> fresh = example.a;
  for (int64_t i = 8; i < 16; ++i) fill_random(GetParam(), 10 + i, {&example.a_at(i, 64), 64});
  example.multiply(8, 16, 512, 528);
  example.a = fresh;
  EXPECT_FALSE(example.check(kCoarsest).ok());
}

TEST_P(EachType, ProjectionFindsOneUnwrittenElement) {
  Example example(GetParam());
  example.c_at(Example::kM - 1, Example::kN - 1) = kHalfNan;
  EXPECT_TRUE(example.check(kCoarsest).mismatch.starts_with("C[23, 1099] is nan"));
}

TEST_P(EachType, NonFiniteInputsHideNothingElse) {
  Example example(GetParam());
  example.a_at(3, 7) = kHalfNan;
  example.b_at(9, 1) = to_half(GetParam(), INFINITY);
  EXPECT_FALSE(example.check(kCoarsest).ok());
  example.multiply(0, Example::kM, 0, Example::kN);
  for (const int64_t budget : {kExact, kCoarsest}) {
    const Verdict verdict = example.check(budget);
    EXPECT_EQ(verdict.mismatch, "");
    EXPECT_EQ(verdict.non_finite, Example::kM + Example::kN - 1);
  }
  example.c_at(4, 10) = to_half(GetParam(), 1000);
  EXPECT_FALSE(example.check(kCoarsest).ok());
}

TEST_P(EachType, PartsThatCancelMayEachBeRoundedOnceAndNoMore) {
  Example example(GetParam());
  constexpr int64_t kHalf = Example::kK / 2;
  for (int64_t x = 4; x < kHalf; ++x) {
    for (int64_t i = 0; i < Example::kM; ++i) example.a_at(i, kHalf + x) = example.a_at(i, x);
    for (int64_t j = 0; j < Example::kN; ++j) {
      example.b_at(j, kHalf + x) = example.b_at(j, x) ^ 0x8000;
    }
  }
  example.k_counts = {kHalf, 0, kHalf};
  example.multiply(0, Example::kM, 0, Example::kN);
  EXPECT_EQ(example.check(kExact).mismatch + example.check(kCoarsest).mismatch, "");

  const uint16_t right = example.c_at(5, 7);
  const double roundings = 32 * (GetParam() == FERRY_BF16 ? 0x1p-8 : 0x1p-11);  // of parts under 12
  example.c_at(5, 7) = to_half(GetParam(), from_half(GetParam(), right) + roundings);
  EXPECT_TRUE(example.check(kExact).mismatch.starts_with("C[5, 7]"));
  example.c_at(5, 7) = to_half(GetParam(), 100);
  EXPECT_TRUE(example.check(kCoarsest).mismatch.starts_with("C[5, 7]"));

  example.c_at(5, 7) = right;
  example.k_counts.clear();
  EXPECT_FALSE(example.check(kExact).ok());
}

TEST(Reference, PartsMayNotOverflowWhereTheirSumWouldNot) {
  Example example(FERRY_F16);
  example.k_counts = {1, Example::kK - 1};
  example.a_at(0, 0) = example.b_at(0, 0) = example.a_at(0, 1) = to_half(FERRY_F16, 300);
  example.b_at(0, 1) = to_half(FERRY_F16, -300);
  example.multiply(0, Example::kM, 0, Example::kN);
  for (const int64_t budget : {kExact, kCoarsest}) {
    const std::string mismatch = example.check(budget).mismatch;
    EXPECT_TRUE(mismatch.starts_with("C[0, 0] is ")) << mismatch;
    EXPECT_TRUE(mismatch.ends_with("too large for f16")) << mismatch;
  }
}

TEST(Reference, TheAccumulatorMayNotOverflowWhereTheSumWouldNot) {
  Example example(FERRY_BF16);
  example.a_at(0, 0) = example.b_at(0, 0) = example.a_at(0, 1) = to_half(FERRY_BF16, 1e30);
  example.b_at(0, 1) = to_half(FERRY_BF16, -1e30);
  example.multiply(0, Example::kM, 0, Example::kN);
  ASSERT_FALSE(std::isfinite(from_half(FERRY_BF16, example.c_at(0, 0))));
  for (const int64_t budget : {kExact, kCoarsest}) {
    EXPECT_TRUE(example.check(budget).mismatch.starts_with("C[0, 0] is "));
  }
}

TEST(Reference, InfinityStartsWhereRoundingReachesIt) {
  const uint16_t one = to_half(FERRY_F16, 1), infinity = to_half(FERRY_F16, INFINITY);
  const std::vector<uint16_t> b{one, one};
  for (const double more : {15, 16}) {
    const std::vector<uint16_t> a{to_half(FERRY_F16, 65504), to_half(FERRY_F16, more)};
    const ProductClaim product{
        .dtype = FERRY_F16, .m = 1, .n = 1, .k = 2, .a = a.data(), .b = b.data(), .c = &infinity};
    EXPECT_EQ(check_product(product).ok(), more == 16);
  }
}

TEST(Reference, SwigluMustBeRoundedOnlyOnce) {
  constexpr int64_t kSide = 64;
  const Elements a = Elements::random(FERRY_BF16, kSide * kSide, 1),
                 gate = Elements::random(FERRY_BF16, kSide * kSide, 2),
                 up = Elements::random(FERRY_BF16, kSide * kSide, 3);
  Elements once(FERRY_BF16, kSide * kSide), twice = once;
  for (int64_t i = 0; i < kSide * kSide; ++i) {
    double g = 0, u = 0;
    for (int64_t x = 0; x < kSide; ++x) {
      g += double{a.get(i / kSide * kSide + x)} * gate.get(i % kSide * kSide + x);
      u += double{a.get(i / kSide * kSide + x)} * up.get(i % kSide * kSide + x);
    }
    once.set(i, g / (1 + std::exp(-g)) * u);
    twice.set(i, g / (1 + std::exp(-g)) * from_half(FERRY_BF16, to_half(FERRY_BF16, u)));
  }
  const auto passes = [&](const Elements& c, int64_t budget) {
    const ProductClaim claim{.m = kSide,
                             .n = kSide,
                             .k = kSide,
                             .a = a.halves(),
                             .b = gate.halves(),
                             .c = c.halves(),
                             .up = up.halves()};
    return check_product(claim, budget).ok();
  };
  for (const int64_t budget : {kExact, 8 * kSide * kSide}) {
    EXPECT_TRUE(passes(once, budget));
    EXPECT_FALSE(passes(twice, budget));
  }
  once.set(77, NAN);
  EXPECT_FALSE(passes(once, 1));
}

TEST(Reference, OverflowMustHaveTheRightSign) {
  Example example(FERRY_F16);
  example.a_at(0, 0) = example.b_at(0, 0) = to_half(FERRY_F16, 300);
  example.multiply(0, Example::kM, 0, Example::kN);
  for (const int64_t budget : {kExact, kCoarsest}) {
    const Verdict verdict = example.check(budget);
    EXPECT_EQ(verdict.mismatch, "");
    EXPECT_EQ(verdict.non_finite, 1);
  }
  example.c_at(0, 0) ^= 0x8000;
  EXPECT_FALSE(example.check(kExact).ok());
  example.c_at(0, 0) = kHalfNan;
  EXPECT_FALSE(example.check(kExact).ok());
}

}  // namespace
}  // namespace ferry
