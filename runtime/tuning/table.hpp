// The tuning table and its text, which docs/tuning.md specifies.
#pragma once

#include <array>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/plan/problem.hpp"

namespace ferry {

inline constexpr size_t kLargestTable = 16 << 20;  // bytes

// Where the other ranks are, which decides what links a time was measured on.
enum class Peers { kSeparate, kShared, kPassive };
inline constexpr std::array kPeersNames = {"separate", "shared", "passive"};

inline Peers peers_of(int ranks, bool passive, bool some_share_a_device) {
  if (ranks == 1) return Peers::kSeparate;
  return passive ? Peers::kPassive : some_share_a_device ? Peers::kShared : Peers::kSeparate;
}

// The part of a key that all calls of a world share.
struct Setup {
  std::string architecture;
  int ranks = 1;
  Peers peers = Peers::kSeparate;

  auto operator<=>(const Setup&) const = default;
};

struct TableKey {
  Setup setup;
  ferry_gemm_operation operation = FERRY_AG_GEMM;
  ferry_dtype dtype = FERRY_BF16;
  ferry_layout b_layout = FERRY_LAYOUT_NK;
  int32_t n = 1, k = 1, m = 1;

  auto operator<=>(const TableKey&) const = default;
};

// For people and for the tuner: no call's choice depends on it.
struct Measurement {
  std::string device;
  double default_us = 0, tuned_us = 0;
  bool complete = true;  // the search did not run out of time

  bool operator==(const Measurement&) const = default;
};

struct TableEntry {
  TableKey key;
  Tuning tuning;  // it has no issuer or phases, and is empty if nothing beat the default
  std::optional<Measurement> measured;

  bool cut_short() const { return measured && !measured->complete; }
  bool operator==(const TableEntry&) const = default;
};

// The entries in the order of their keys, of which no two are equal. Throws an Error that names the
// first flaw.
std::vector<TableEntry> parse_table(std::string_view text);
std::string format_table(std::span<const TableEntry> entries);

// As parse_table(), and its errors name the file. An empty path is an empty table.
std::vector<TableEntry> read_table(const std::string& path);

// The path that was given, or else FERRY_TUNING_TABLE. Empty for no table.
std::string table_path(const char* given);

// The choices that a table can hold, as "mover engine, tile_m 128, tile_n 256", or "the defaults".
std::string describe(const Tuning& tuning);

}  // namespace ferry
