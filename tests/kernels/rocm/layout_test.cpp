// The GEMM's LDS accesses against each target's bank rules, through the kernel's own arithmetic.
#include "kernels/rocm/gemm/layout.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <functional>
#include <set>
#include <utility>
#include <vector>

namespace ferry::rocm {
namespace {

// LDS serves a wave in phases, each a fixed set of lanes. A phase takes one cycle unless two of its
// lanes want different words of one 4-byte bank.
struct Access {
  int bytes;
  int banks;
  std::vector<uint32_t> phases;  // masks of lanes 0 to 31; lanes 32 to 63 repeat the pattern
};

constexpr uint32_t lanes(int first, int last) { return (2U << last) - (1U << first); }

struct Target {
  const char* name;
  int threads;
  Access read128, write128, write64, write32;

  const Access& write(int bytes) const {
    return bytes == 16 ? write128 : bytes == 8 ? write64 : write32;
  }
};

// The rules for 32 banks are from Composable Kernel's documentation, and those for gfx950's read
// and 64-bit write from the HipKittens paper. Its other writes are taken to be as gfx942's.
std::vector<Target> targets() {
  const Access read32{16,
                      32,
                      {lanes(0, 3) | lanes(20, 23), lanes(4, 7) | lanes(16, 19),
                       lanes(8, 11) | lanes(28, 31), lanes(12, 15) | lanes(24, 27)}};
  const Access read64{
      16,
      64,
      {lanes(0, 3) | lanes(12, 15) | lanes(20, 27), lanes(4, 11) | lanes(16, 19) | lanes(28, 31)}};
  const Access write128{16, 32, {lanes(0, 7), lanes(8, 15), lanes(16, 23), lanes(24, 31)}};
  const Access write64{8, 32, {lanes(0, 15), lanes(16, 31)}};
  const Access write32{4, 32, {lanes(0, 31)}};
  return {{"gfx90a and gfx942", kStagingThreads, read32, write128, write64, write32},
          {"gfx950", kDirectThreads, read64, write128, write64, write32}};
}

// The most cycles that any phase of any wave takes: 1 means no conflict.
int worst_cycles(const Access& access, const std::function<int(int)>& offset_of_thread,
                 int threads = kStagingThreads) {
  size_t worst = 0;
  for (int first = 0; first < threads; first += 32) {
    for (const uint32_t phase : access.phases) {
      std::vector<std::set<int>> words(access.banks);
      for (int lane = 0; lane < 32; ++lane) {
        if ((phase >> lane & 1) == 0) continue;
        const int offset = offset_of_thread(first + lane);
        EXPECT_EQ(offset % access.bytes, 0);
        for (int word = offset / 4; word < (offset + access.bytes) / 4; ++word) {
          words[word % access.banks].insert(word);
        }
      }
      for (const auto& bank : words) worst = std::max(worst, bank.size());
    }
  }
  return static_cast<int>(worst);
}

template <typename Map>
void expect_stores_without_conflict() {
  for (const Target& target : targets()) {
    for (int i = 0; i < Map::kStores; ++i) {
      const auto offset = [&](int thread) { return Map::store_offset(thread, i); };
      EXPECT_EQ(worst_cycles(target.write(Map::kStoreBytes), offset), 1)
          << target.name << ", store " << i;
    }
  }
}

// Every element of the panel is stored once, in the place where reads look for it.
template <typename Map>
void expect_stores_fill_panel(bool is_b) {
  std::vector<int> stored(Map::kLines * kStepK);
  for (int thread = 0; thread < kStagingThreads; ++thread) {
    for (int i = 0; i < Map::kStores; ++i) {
      const int outer = Map::kTransposes ? Map::outer(thread, 0) + i : Map::outer(thread, i);
      const int offset = Map::store_offset(thread, i);
      for (int j = 0; j < Map::kStoreBytes / 2; ++j) {
        ASSERT_EQ(offset + 2 * j,
                  panel_offset(is_b ? line_of_column(outer) : outer, 2 * (Map::k(thread, 0) + j)));
        ++stored.at(offset / 2 + j);
      }
    }
  }
  EXPECT_EQ(stored, std::vector<int>(stored.size(), 1));
}

template <typename Side>
class MfmaLayout : public testing::Test {};
template <int Lines>
using Side = std::integral_constant<int, Lines>;
using Sides = testing::Types<Side<256>, Side<224>, Side<192>, Side<160>, Side<128>, Side<64>>;
TYPED_TEST_SUITE(MfmaLayout, Sides);

TYPED_TEST(MfmaLayout, ReadsHaveNoBankConflict) {
  constexpr int kLines = TypeParam::value;
  for (const Target& target : targets()) {
    for (int read = 0; read < 2 * kLines / kBandColumns; ++read) {
      const int fragment = read / 2, half = read % 2;
      const bool unpaired = is_unpaired(fragment, kLines);
      const auto in_a = [&](int thread) {
        return offset_in_a(thread, target.threads, fragment, half);
      };
      const auto in_b = [&](int thread) { return offset_in_b(thread, fragment, unpaired, half); };
      EXPECT_EQ(worst_cycles(target.read128, in_a, target.threads), 1) << target.name << read;
      EXPECT_EQ(worst_cycles(target.read128, in_b, target.threads), 1) << target.name << read;
    }
  }
}

TYPED_TEST(MfmaLayout, StoresHaveNoBankConflict) {
  expect_stores_without_conflict<AlongK<TypeParam::value, false>>();
  expect_stores_without_conflict<AlongK<TypeParam::value, true>>();
  expect_stores_without_conflict<AlongN<TypeParam::value>>();
}

TYPED_TEST(MfmaLayout, StoresFillEachPanelOnce) {
  expect_stores_fill_panel<AlongK<TypeParam::value, false>>(false);
  expect_stores_fill_panel<AlongK<TypeParam::value, true>>(true);
  expect_stores_fill_panel<AlongN<TypeParam::value>>(true);
}

// A row of A or column of B, and a term.
using Element = std::pair<int, int>;

// What loads straight to LDS leave at this offset.
template <typename Map>
Element landed_at(int offset) {
  const int piece = offset / kPieceBytes, along = offset % kPieceBytes / 2;
  const int thread = piece % kDirectThreads, load = piece / kDirectThreads;
  EXPECT_LT(load, Map::kLoads);
  return {Map::outer(thread, load) + (Map::kTransposes ? along : 0),
          Map::k(thread, load) + (Map::kTransposes ? 0 : along)};
}

// Each lane gives an MFMA eight terms of the column whose sums the store takes it to have.
TYPED_TEST(MfmaLayout, ReadsFindWhatWasLoadedStraightToLds) {
  constexpr int kLines = TypeParam::value;
  for (int thread = 0; thread < kDirectThreads; ++thread) {
    const int line = thread % kFragmentLines, wave = thread - thread % kWaveLanes;
    for (int k = 0; k < 2 * kPiece; ++k) {
      const int half = k / kPiece, term = k % kPiece;
      const int its_k = half * kStepK / 2 + thread % kWaveLanes / kFragmentLines * kPiece + term;
      for (int a = 0; a < kLines / band_rows(kDirectThreads); ++a) {
        const int row = a * band_rows(kDirectThreads) + wave_row(thread) * kFragmentLines + line;
        const int offset = offset_in_a(thread, kDirectThreads, a, half) + 2 * term;
        ASSERT_EQ((landed_at<Direct<kLines, false, false>>(offset)), Element(row, its_k));
      }
      for (int b = 0; b < kLines / kBandColumns; ++b) {
        const bool unpaired = is_unpaired(b, kLines);
        const int keeper = wave + line / 4 * kFragmentLines;
        const Element wanted{
            b / 2 * kBlockColumns + first_column(keeper, unpaired) + b % 2 * 4 + line % 4, its_k};
        const int offset = offset_in_b(thread, b, unpaired, half) + 2 * term;
        ASSERT_EQ((landed_at<Direct<kLines, true, false>>(offset)), wanted);
        const int giver = thread - line + term % 4 * 4 + line / 4;
        const int given = transposed_offset_in_b(giver, b, unpaired, k / 4) + 2 * (line % 4);
        ASSERT_EQ((landed_at<Direct<kLines, true, true>>(given)), wanted);
      }
    }
  }
}

TEST(MfmaScaleTable, EachThreadReadsWhatWasLoadedForItsRow) {
  for (int thread = 0; thread < kDirectThreads; ++thread) {
    for (int step = 0; step < kTableSteps; ++step) {
      const int loader = (offset_in_table(thread) + step * kTableStepBytes) / 4;
      ASSERT_EQ(first_row(loader), first_row(thread));
      ASSERT_EQ(step_in_table(loader), step);
    }
  }
}

TEST(MfmaBankModel, FindsTheConflictsOfAnUnswizzledPanel) {
  const auto read = [](int thread) { return thread % 16 * kLineBytes + thread / 16 % 4 * 16; };
  const auto transposing_write = [](int thread) { return thread % 8 * 8 * kLineBytes; };
  for (const Target& target : targets()) {
    EXPECT_EQ(worst_cycles(target.read128, read), 4) << target.name;
    EXPECT_EQ(worst_cycles(target.write128, transposing_write), 8) << target.name;
  }
}

TEST(MfmaWorkerOrder, GivesEachXcdConsecutiveWorkers) {
  for (const int xcds : {1, 2, 6, 8}) {
    for (int workgroups = 1; workgroups <= 304; ++workgroups) {
      int next = 0;
      for (int xcd = 0; xcd < xcds; ++xcd) {
        for (int workgroup = xcd; workgroup < workgroups; workgroup += xcds) {
          ASSERT_EQ(worker_of(workgroup, workgroups, xcds), next++);
        }
      }
    }
  }
}

}  // namespace
}  // namespace ferry::rocm
