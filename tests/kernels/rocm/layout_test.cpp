// The GEMM's LDS accesses against each target's bank rules, through the kernel's own arithmetic.
#include "kernels/rocm/gemm/layout.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <functional>
#include <set>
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
  return {{"gfx90a and gfx942", read32, write128, write64, write32},
          {"gfx950", read64, write128, write64, write32}};
}

// The most cycles that any phase of any wave takes: 1 means no conflict.
int worst_cycles(const Access& access, const std::function<int(int)>& offset_of_thread) {
  size_t worst = 0;
  for (int first = 0; first < kGemmThreads; first += 32) {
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
      const auto offset = [&](int thread) { return Map::store_offset(Map::store_base(thread), i); };
      EXPECT_EQ(worst_cycles(target.write(Map::kStoreBytes), offset), 1)
          << target.name << ", store " << i;
    }
  }
}

// Every element of the panel is stored once, in the place where reads look for it.
template <typename Map>
void expect_stores_fill_panel(int lines, bool is_b) {
  std::vector<int> stored(lines * Map::kStepK);
  for (int thread = 0; thread < kGemmThreads; ++thread) {
    for (int i = 0; i < Map::kStores; ++i) {
      const int outer = Map::outer(thread) + i * Map::kLoadRows;
      const int offset = Map::store_offset(Map::store_base(thread), i);
      for (int j = 0; j < Map::kStoreBytes / 2; ++j) {
        ASSERT_EQ(offset + 2 * j,
                  panel_offset(is_b ? line_of_column(outer) : outer, 2 * (Map::k(thread) + j)));
        ++stored.at(offset / 2 + j);
      }
    }
  }
  EXPECT_EQ(stored, std::vector<int>(stored.size(), 1));
}

void expect_reads_without_conflict(int (*wave_line)(int), int fragments) {
  for (const Target& target : targets()) {
    for (int read = 0; read < 2 * fragments; ++read) {
      const auto offset = [&](int thread) {
        return fragment_offset(fragment_base(wave_line(thread), thread), read / 2, read % 2);
      };
      EXPECT_EQ(worst_cycles(target.read128, offset), 1) << target.name << ", read " << read;
      for (int thread = 0; thread < kGemmThreads; ++thread) {
        ASSERT_EQ(offset(thread), panel_offset(wave_line(thread) + read / 2 * 16 + thread % 16,
                                               read % 2 * 64 + thread % 64 / 16 * 16));
      }
    }
  }
}

template <typename Shape>
class MfmaLayout : public testing::Test {};
using Shapes = testing::Types<LargeTile, SmallTile, TinyTile>;
TYPED_TEST_SUITE(MfmaLayout, Shapes);

TYPED_TEST(MfmaLayout, ReadsHaveNoBankConflict) {
  expect_reads_without_conflict(TypeParam::wave_row, TypeParam::kFragmentsA);
  expect_reads_without_conflict(TypeParam::wave_column, TypeParam::kFragmentsB);
}

TYPED_TEST(MfmaLayout, StoresHaveNoBankConflict) {
  expect_stores_without_conflict<AlongK<TypeParam::kRows, false, 2>>();
  expect_stores_without_conflict<AlongK<TypeParam::kColumns, true, 2>>();
  expect_stores_without_conflict<AlongN<TypeParam::kColumns>>();
}

TYPED_TEST(MfmaLayout, StoresFillEachPanelOnce) {
  expect_stores_fill_panel<AlongK<TypeParam::kRows, false, 2>>(TypeParam::kRows, false);
  expect_stores_fill_panel<AlongK<TypeParam::kColumns, true, 2>>(TypeParam::kColumns, true);
  expect_stores_fill_panel<AlongN<TypeParam::kColumns>>(TypeParam::kColumns, true);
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
