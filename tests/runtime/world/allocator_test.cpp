#include "runtime/world/allocator.hpp"

#include <gtest/gtest.h>

namespace ferry {
namespace {

TEST(Allocator, ReusesTheFirstGapThatFits) {
  Allocator allocator(1024, 256);
  allocator.take(0, 1);
  EXPECT_EQ(allocator.find_room(257), 256U);
  allocator.take(256, 257);
  EXPECT_EQ(allocator.find_room(257), std::nullopt);
  EXPECT_EQ(allocator.find_room(SIZE_MAX), std::nullopt);
  EXPECT_EQ(allocator.largest_gap(), 256U);
  EXPECT_FALSE(allocator.release(1));
  EXPECT_TRUE(allocator.release(256));
  EXPECT_EQ(allocator.find_room(768), 256U);
}

TEST(Allocator, EmptyBlocksHaveAddressesOfTheirOwn) {
  Allocator allocator(512, 256);
  allocator.take(0, 0);
  EXPECT_EQ(allocator.find_room(0), 256U);
}

TEST(Allocator, ARangeLiesWithinOneBlock) {
  Allocator allocator(1024, 256);
  allocator.take(256, 256);
  allocator.take(512, 10);
  EXPECT_TRUE(allocator.holds(256, 256));
  EXPECT_TRUE(allocator.holds(521, 1));
  EXPECT_FALSE(allocator.holds(255, 1));
  EXPECT_FALSE(allocator.holds(511, 2));
  EXPECT_FALSE(allocator.holds(522, 1));
  EXPECT_FALSE(allocator.holds(300, SIZE_MAX));
}

}  // namespace
}  // namespace ferry
