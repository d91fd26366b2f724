#include <gtest/gtest.h>
#include <sys/resource.h>

#include <csignal>
#include <filesystem>
#include <fstream>

#include "tests/scratch_folder.hpp"
#include "tools/common/failure.hpp"
#include "tools/ferry/io/atomic_file.hpp"
#include "tools/ferry/io/text.hpp"
#include "tools/ferry/run/timeline.hpp"

namespace ferry::cli {
namespace {

TEST(AtomicFile, WriteThatFailsHalfwayLeavesTheOldFileAndNoOther) {
  const test::ScratchFolder folder;
  const std::string path = folder.path() / "file";
  write_file(path, std::vector<std::string_view>{"pre", "cious"});

  rlimit limit{};
  ASSERT_EQ(getrlimit(RLIMIT_FSIZE, &limit), 0);
  const rlimit small = {1000, limit.rlim_max};
  std::signal(SIGXFSZ, SIG_IGN);
  ASSERT_EQ(setrlimit(RLIMIT_FSIZE, &small), 0);
  EXPECT_THROW(write_file(path, std::string(5000, 'x')), Error);
  ASSERT_EQ(setrlimit(RLIMIT_FSIZE, &limit), 0);

  std::string contents;
  std::ifstream(path) >> contents;
  EXPECT_EQ(contents, "precious");
  EXPECT_EQ(std::filesystem::remove_all(folder.path()), 2U);
}

TEST(Text, OneLineKeepsUtf8AndEscapesAllElse) {
  EXPECT_EQ(one_line("a \xc3\xa9 \xf0\x9f\x9a\xa2"), "a \xc3\xa9 \xf0\x9f\x9a\xa2");
  EXPECT_EQ(one_line("\n\x7f \xe9 \xc0\x80 \xe2\x82"), R"(\n\x7f \xe9 \xc0\x80 \xe2\x82)");
}

ferry_event tile(int64_t begin_ns, int64_t end_ns) {
  return {sizeof(ferry_event), FERRY_EVENT_TILE, 0, begin_ns, end_ns};
}

TEST(Timeline, OverlappingSlicesGetTheirOwnTracks) {
  const std::string text =
      format_timeline({{tile(0, 2000), tile(1000, 3000), tile(2000, 4000)}}, {0});
  EXPECT_NE(text.find(R"("tid":1000000,"ts":0.000)"), std::string::npos);
  EXPECT_NE(text.find(R"("tid":1000001,"ts":1.000)"), std::string::npos);
  EXPECT_NE(text.find(R"("tid":1000000,"ts":2.000)"), std::string::npos);
}

TEST(Timeline, EachClockStartsAtZero) {
  const std::string text =
      format_timeline({{tile(5000, 6000)}, {tile(7000, 8000)}, {tile(90000, 91000)}}, {0, 0, 2});
  EXPECT_NE(text.find(R"("tid":2000000,"ts":2.000)"), std::string::npos);
  EXPECT_NE(text.find(R"("tid":3000000,"ts":0.000)"), std::string::npos);
}

}  // namespace
}  // namespace ferry::cli
