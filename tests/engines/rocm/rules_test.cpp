// What the back end decides without a GPU.
#include <gtest/gtest.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <set>

#include "engines/rocm/gpu.hpp"

namespace ferry::rocm {
namespace {

constexpr Engines kMi250x{2, 3, true}, kMi300x{2, 14}, kMi308x{2, 6}, kPartition{2, 0};

TEST(RocmEngines, PlacementIsKeptWhereItIsSafe) {
  EXPECT_EQ(choose_engine(kMi300x, 14, 1, true), 14);
  EXPECT_EQ(choose_engine(kMi300x, 0, 1, false), 0);
  EXPECT_EQ(choose_engine(kMi250x, 3, 1, true), 3);
}

TEST(RocmEngines, UnsafeEnginesAreReplacedByTheirKind) {
  EXPECT_EQ(choose_engine(kMi308x, 3, 1, true), 2);
  EXPECT_EQ(choose_engine(kMi300x, 15, 1, true), 14);
  EXPECT_EQ(choose_engine(kMi300x, 1, 1, false), 0);
  EXPECT_EQ(choose_engine(kMi250x, 0, 1, false), 1);
}

TEST(RocmEngines, EveryChoiceIsUsable) {
  for (const Engines& engines : {kMi250x, kMi300x, kMi308x, kPartition}) {
    for (int wanted = -1; wanted < 20; ++wanted) {
      for (int peer = 0; peer < kMaxRanks; ++peer) {
        EXPECT_TRUE(is_usable(engines, choose_engine(engines, wanted, peer, peer % 2 == 0)));
      }
    }
  }
  EXPECT_EQ(choose_engine({}, -1, 0, true), -1);
}

TEST(RocmEngines, UnplacedPeersAreSpread) {
  std::set<int> chosen;
  for (int peer = 1; peer < 8; ++peer) chosen.insert(choose_engine(kMi300x, -1, peer, true));
  EXPECT_EQ(chosen, (std::set{2, 4, 6, 8, 10, 12, 14}));
}

TEST(RocmEngines, DeadEngineHasASubstitute) {
  EXPECT_EQ(substitute_engine(kMi300x, 4), 6);
  EXPECT_EQ(substitute_engine(kMi300x, 14), 2);
  EXPECT_EQ(substitute_engine(kMi300x, 0), 2);
  EXPECT_EQ(substitute_engine(kMi250x, 4), 2);
  EXPECT_EQ(substitute_engine(kPartition, 0), 0);
}

TEST(RocmEngines, HsaSwapsTheHostFacingEngines) {
  EXPECT_EQ(hsa_engine_bit(kMi300x, 0), 0b10U);
  EXPECT_EQ(hsa_engine_bit(kMi300x, 4), 0b10000U);
  EXPECT_EQ(hsa_engine_bit(kMi250x, 1), 0b10U);
}

TEST(RocmEngines, FirstDoorbellsOfOddEnginesAreMisrouted) {
  const auto doorbell = [](int engine, int index) {
    return 0x7000 + (256 + 10 * engine + index) * 8;
  };
  EXPECT_TRUE(is_misrouted(kMi300x, doorbell(3, 1)));
  EXPECT_FALSE(is_misrouted(kMi300x, doorbell(3, 2)));
  EXPECT_FALSE(is_misrouted(kMi300x, doorbell(2, 0)));
  EXPECT_FALSE(is_misrouted(kMi250x, doorbell(3, 0)));
}

bool says(const std::string& message, const char* cause) {
  return message.find(cause) != std::string::npos;
}

TEST(RocmNoGpu, MissingDriverIsToldFromHiddenDevices) {
  EXPECT_PRED2(says, explain_no_gpu("/nonexistent/kfd"), "does not exist");
  EXPECT_PRED2(says, explain_no_gpu("/dev/null"), "HIP_VISIBLE_DEVICES");
}

TEST(RocmNoGpu, MissingPermissionIsNamed) {
  const std::string path = testing::TempDir() + "ferry-kfd-" + std::to_string(getpid());
  std::ofstream(path).put(' ');
  std::filesystem::permissions(path, std::filesystem::perms::none);
  constexpr uid_t kNobody = 65534;  // root may open anything
  const bool root = geteuid() == 0;
  const bool unprivileged = !root || seteuid(kNobody) == 0;
  const std::string message = explain_no_gpu(path.c_str());
  if (root && unprivileged) {
    ASSERT_EQ(seteuid(0), 0);
  }
  std::filesystem::remove(path);
  if (!unprivileged) GTEST_SKIP() << "this process cannot give up root";
  EXPECT_PRED2(says, message, "no permission");
}

}  // namespace
}  // namespace ferry::rocm
