#include "tests/runtime/world/bootstrap_fixture.hpp"

namespace ferry {
namespace {

TEST_F(BootstrapTest, CarriesValuesAndMemoryAndServesTheNameAgain) {
  const auto rank = [&](int self) {
    for (int world = 0; world < 3; ++world) {
      Bootstrap bootstrap = join(self, 3);
      EXPECT_EQ(bootstrap.all_gather(BootstrapStep::kAllocate, 10 * self),
                (std::vector{0, 10, 20}));
      const SharedMemory mine(1);
      mine.data()[0] = static_cast<std::byte>(self + 1);
      const FileDescriptor none;
      const auto [value, descriptor] =
          bootstrap.broadcast(2, self, self == 2 ? mine.descriptor() : none);
      EXPECT_EQ(value, 2);
      EXPECT_EQ(SharedMemory(descriptor, 1).data()[0], std::byte{3});
    }
  };
  std::array ranks{start([&] { rank(0); }), start([&] { rank(1); }), start([&] { rank(2); })};
  for (auto& outcome : ranks) EXPECT_EQ(outcome.get(), "ok");
}

TEST_F(BootstrapTest, OneRanksErrorReachesAll) {
  auto first = start([&] { join(0, 3).barrier(); });
  auto second = start([&] { join(1, 3).barrier(); });
  join(2, 3).announce(Error(FERRY_ERROR_SYSTEM, "no luck"));
  EXPECT_EQ(first.get(), "rank 2 reports: no luck");
  EXPECT_EQ(second.get(), "rank 2 reports: no luck");
}

TEST_F(BootstrapTest, ARankThatLeavesIsNamed) {
  auto first = start([&] { join(0, 2).all_gather(BootstrapStep::kAllocate, 0); });
  join(1, 2);
  EXPECT_EQ(first.get(), "rank 1 left the world before ferry_alloc");
}

TEST_F(BootstrapTest, RanksAtDifferentStepsGetAnError) {
  auto first = start([&] { join(0, 2).all_gather(BootstrapStep::kAllocate, 0); });
  auto second = start([&] { join(1, 2).all_gather(BootstrapStep::kCreateSignals, 0); });
  const std::string cause =
      "ranks disagree: rank 1 called ferry_signals_create where rank 0 called ferry_alloc";
  EXPECT_EQ(first.get(), cause);
  EXPECT_EQ(second.get(), "rank 0 reports: " + cause);
}

TEST_F(BootstrapTest, ARankOfAnotherWorldIsRefused) {
  auto first = start([&] { join(0, 2); });
  auto second = start([&] { join(1, 3); });
  const std::string cause = "ranks disagree: a rank 1 of 3 came to a world of 2 ranks";
  EXPECT_EQ(first.get(), cause);
  EXPECT_EQ(second.get(), "rank 0 reports: " + cause);
}

TEST_F(BootstrapTest, ASecondJobCannotTakeTheName) {
  const FileDescriptor taken = listen_on(name_);
  EXPECT_TRUE(start([&] { join(0, 2); }).get().starts_with("another rank 0 is waiting"));
  EXPECT_FALSE(connect_to(name_ + "0"));
}

TEST_F(BootstrapTest, AbsentRanksAreNamed) {
  EXPECT_EQ(start([&] { join(0, 2, 30ms); }).get(),
            "rank 1 did not call ferry_world_create within 30 ms");
  EXPECT_TRUE(start([&] { join(1, 2, 30ms); }).get().starts_with("rank 0 did not open"));
}

}  // namespace
}  // namespace ferry
