#include "runtime/tuning/table.hpp"

#include <gtest/gtest.h>

#include "base/error.hpp"
#include "base/file.hpp"

namespace ferry {
namespace {

constexpr const char* kFirstVersion = FERRY_FIXTURES "/version-1.json";

std::string sample() { return read_file(kFirstVersion, kLargestTable).value_or(""); }

std::string with(std::string_view old, std::string_view replacement) {
  std::string text = sample();
  return text.replace(text.find(old), old.size(), replacement);
}

std::string refusal_of(std::string_view text) {
  try {
    parse_table(text);
  } catch (const Error& error) {
    return error.what();
  }
  return "none";
}

// Every later release must pass this, with the file as it is.
TEST(Table, OpensVersionOne) {
  const std::vector<TableEntry> expected = {
      {{{"gfx942", 4, Peers::kSeparate},
        FERRY_GEMM_AR,
        FERRY_F16,
        FERRY_LAYOUT_KN,
        7168,
        16384,
        16},
       {.mover = FERRY_MOVER_CU,
        .form = FERRY_FORM_ONE_STAGE,
        .mover_units = 12,
        .gemm = FERRY_MULTIPLIER_VENDOR}},
      {{{"host", 2, Peers::kShared}, FERRY_AG_GEMM_K, FERRY_BF16, FERRY_LAYOUT_NK, 96, 128, 64},
       {},
       Measurement{"An \"example\", not a measurement", 200.5, 200.5}},
      {{{"sm_90", 8, Peers::kPassive},
        FERRY_AG_GEMM,
        FERRY_BF16,
        FERRY_LAYOUT_NK,
        10240,
        4096,
        8192},
       {.direction = FERRY_DIRECTION_PULL,
        .route = FERRY_ROUTE_DIRECT,
        .chunk_bytes = 4 << 20,
        .k_slices = 3,
        .tile_m = 128,
        .tile_n = 256,
        .group_m = 8,
        .mover = FERRY_MOVER_ENGINE,
        .gemm = FERRY_MULTIPLIER_FERRY,
        .queues = 2},
       Measurement{"Another example", 2, 1, false}}};
  EXPECT_EQ(read_table(kFirstVersion), expected);
}

TEST(Table, ReadsWhatItWrites) {
  std::vector<TableEntry> entries = parse_table(sample());
  entries[0].measured = {"\"}\\\n{", 2, 1};
  EXPECT_EQ(parse_table(format_table(entries)), entries);
  EXPECT_TRUE(parse_table(format_table({})).empty());
}

TEST(Table, TakesEntriesInAnyOrderAndNumbersInAnyForm) {
  const std::vector<TableEntry> entries = parse_table(sample());
  EXPECT_EQ(parse_table(format_table(std::vector(entries.rbegin(), entries.rend()))), entries);
  EXPECT_EQ(parse_table(with("8192", "8.192e3")), entries);
  EXPECT_EQ(parse_table("\xef\xbb\xbf" + sample()), entries);
}

TEST(Table, RefusesEveryTruncation) {
  const std::string text = sample();
  for (size_t size = 0; size <= text.rfind('}'); ++size) {
    EXPECT_NE(refusal_of(text.substr(0, size)).find("not JSON"), std::string::npos) << size;
  }
}

TEST(Table, NamesWhatIsWrong) {
  const std::vector<TableEntry> entries = parse_table(sample());
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"[]", "its content is a list"},
      {std::string(100'000, '[') + std::string(100'000, ']'), "it nests more than 16 deep"},
      {std::string(kLargestTable + 1, ' '), "more than 16777216 bytes"},
      {sample() + '\0' + sample(), "is zero"},
      {std::string("\xff\xfe{\0}\0", 6), "as in UTF-16"},
      {with("\"m\": 64", R"("m": 64, "m": 65)"), "has \"m\" twice"},
      {R"({"cases": []})", "format is missing"},
      {with("\"version\": 1", R"("version": 2, "new": 0)"), "its version is 2"},
      {with("\"entries\"", R"("entries": [], "entries")"), "has \"entries\" twice"},
      {with("\"m\": 16, ", ""), "entries[0].m is missing"},
      {with("\"m\": 64", "\"m\": 0"), "entries[1].m is 0; it must be a whole number from 1"},
      {with("\"m\": 64", "\"m\": 64.5"), "entries[1].m is 64.5"},
      {with("\"m\": 64", "\"m\": 18446744073709551615"), "entries[1].m is 18446744073709551615"},
      {with("\"m\": 64", "\"m\": 1e999"), "not JSON"},
      {with("\"m\": 64", R"("m": "64")"), "entries[1].m is \"64\""},
      {with("\"ranks\": 4", "\"ranks\": 65"), "entries[0].ranks is 65"},
      {with("\"f16\"", "\"f32\""), R"(entries[0].dtype is "f32"; it must be "bf16" or "f16")"},
      {with(R"("architecture": ")", R"("architecture": "SM-)"), "entries[0].architecture is \"SM-"},
      {with("group_m", "group_n"), "entries[2].tuning.group_n is unknown"},
      {with("\"tile_n\": 256, ", ""), "only one of tile_m and tile_n"},
      {with("false", "0"), "entries[2].measured.complete is 0; it must be true or false"},
      {with("\"tuning\": {}", "\"tuning\": null"), "entries[1].tuning is null"},
      {format_table(std::vector{entries[0], entries[1], entries[0]}),
       "entries[2] has the same key as entries[0]"},
  };
  for (const auto& [text, cause] : cases) {
    const std::string refusal = refusal_of(text);
    EXPECT_NE(refusal.find(cause), std::string::npos) << refusal << "\nlacks: " << cause;
  }
}

}  // namespace
}  // namespace ferry
