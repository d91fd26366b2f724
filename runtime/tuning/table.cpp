#include "runtime/tuning/table.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <map>

#include "base/error.hpp"
#include "base/file.hpp"
#include "base/json_fields.hpp"
#include "base/text.hpp"
#include "runtime/plan/names.hpp"

namespace ferry {
namespace {

using Words = std::span<const char* const>;

constexpr int kVersion = 1;
constexpr std::array kFormat = {"ferry-tuning-table"};
constexpr std::array kDtypes = {"bf16", "f16"};
constexpr std::array kLayouts = {"nk", "kn"};

// Calls visit(name, field, words) for each choice that a table can hold. A number has no words.
template <typename SomeTuning, typename Visit>
void for_each_choice(SomeTuning& tuning, Visit visit) {
  visit("gemm", tuning.gemm, Words(kMultiplierNames));
  visit("mover", tuning.mover, Words(kMoverNames));
  visit("direction", tuning.direction, Words(kDirectionNames));
  visit("route", tuning.route, Words(kRouteNames));
  visit("form", tuning.form, Words(kFormNames));
  visit("queues", tuning.queues, Words());
  visit("mover_units", tuning.mover_units, Words());
  visit("tile_m", tuning.tile_m, Words());
  visit("tile_n", tuning.tile_n, Words());
  visit("group_m", tuning.group_m, Words());
  visit("chunk_bytes", tuning.chunk_bytes, Words());
  visit("k_slices", tuning.k_slices, Words());
}

Tuning read_choices(const JsonFields& fields) {
  Tuning tuning;
  std::vector<const char*> names;
  for_each_choice(tuning, [&]<typename Field>(const char* name, Field& field, Words words) {
    names.push_back(name);
    if (!fields.has(name)) return;
    const int64_t most = sizeof(Field) == sizeof(int64_t) ? int64_t{1} << 53 : INT32_MAX;
    field = static_cast<Field>(words.empty() ? fields.whole_number(name, 0, most)
                                             : fields.word(name, words));
  });
  fields.allow_only(names);
  if ((tuning.tile_m == 0) != (tuning.tile_n == 0)) {
    fail(FERRY_ERROR_INVALID_ARGUMENT, "{} has only one of tile_m and tile_n", fields.place());
  }
  return tuning;
}

// Each choice that is made, as JSON or as plain words.
std::string list_choices(const Tuning& tuning, bool json) {
  std::vector<std::string> made;
  for_each_choice(tuning, [&](const char* name, int64_t value, Words words) {
    if (value == 0) return;
    const std::string text = words.empty() ? std::to_string(value)
                             : json        ? json_quoted(words[value])
                                           : words[value];
    made.push_back(json ? fmt::format("\"{}\": {}", name, text) : fmt::format("{} {}", name, text));
  });
  return fmt::format("{}", fmt::join(made, ", "));
}

TableEntry read_entry(const JsonFields& fields) {
  fields.allow_only(std::array{"architecture", "ranks", "peers", "operation", "dtype", "b_layout",
                               "m", "n", "k", "tuning", "measured"});
  const auto size = [&](const char* name, int32_t most) {
    return static_cast<int32_t>(fields.whole_number(name, 1, most));
  };
  TableEntry entry{
      {{fields.identifier("architecture"), size("ranks", kMaxRanks),
        static_cast<Peers>(fields.word("peers", kPeersNames))},
       static_cast<ferry_gemm_operation>(fields.word("operation", gemm_operation_names())),
       static_cast<ferry_dtype>(fields.word("dtype", kDtypes)),
       static_cast<ferry_layout>(fields.word("b_layout", kLayouts)),
       size("n", FERRY_MAX_DIMENSION),
       size("k", FERRY_MAX_DIMENSION),
       size("m", FERRY_MAX_DIMENSION)},
      read_choices(fields.object("tuning"))};
  if (fields.has("measured")) {
    const JsonFields measured = fields.object("measured");
    measured.allow_only(std::array{"device", "default_us", "tuned_us", "complete"});
    entry.measured = {measured.text("device"), measured.positive_number("default_us"),
                      measured.positive_number("tuned_us"),
                      !measured.has("complete") || measured.flag("complete")};
  }
  return entry;
}

std::string format_entry(const TableEntry& entry) {
  const TableKey& key = entry.key;
  std::string text = fmt::format(
      R"(    {{"architecture": {}, "ranks": {}, "peers": "{}",
     "operation": "{}", "dtype": "{}", "b_layout": "{}", "m": {}, "n": {}, "k": {},
     "tuning": {{{}}})",
      json_quoted(key.setup.architecture), key.setup.ranks,
      kPeersNames[static_cast<size_t>(key.setup.peers)], name_of(key.operation), kDtypes[key.dtype],
      kLayouts[key.b_layout], key.m, key.n, key.k, list_choices(entry.tuning, true));
  if (const auto& measured = entry.measured) {
    text += fmt::format(R"(,
     "measured": {{"device": {}, "default_us": {}, "tuned_us": {}, "complete": {}}})",
                        json_quoted(measured->device), measured->default_us, measured->tuned_us,
                        measured->complete);
  }
  return text + '}';
}

}  // namespace

std::vector<TableEntry> parse_table(std::string_view text) {
  if (text.size() > kLargestTable) {
    fail(FERRY_ERROR_INVALID_ARGUMENT, "it has more than {} bytes", kLargestTable);
  }
  const JsonFields table(text);
  table.word("format", kFormat);
  if (const int64_t version = table.whole_number("version", 1, INT32_MAX); version > kVersion) {
    fail(FERRY_ERROR_UNSUPPORTED, "its version is {}, and this Ferry reads up to version {}",
         version, kVersion);
  }
  table.allow_only(std::array{"format", "version", "entries"});
  std::vector<TableEntry> entries;
  std::map<TableKey, size_t> indices;
  for (const JsonFields& fields : table.objects("entries")) {
    const auto [known, is_new] =
        indices.emplace(entries.emplace_back(read_entry(fields)).key, indices.size());
    if (is_new) continue;
    fail(FERRY_ERROR_INVALID_ARGUMENT, "{} has the same key as entries[{}]", fields.place(),
         known->second);
  }
  std::vector<TableEntry> sorted;
  sorted.reserve(entries.size());
  for (const auto& [key, index] : indices) sorted.push_back(std::move(entries[index]));
  return sorted;
}

std::string format_table(std::span<const TableEntry> entries) {
  std::string text = fmt::format("{{\n  \"format\": \"{}\",\n  \"version\": {},\n  \"entries\": [",
                                 kFormat[0], kVersion);
  for (const TableEntry& entry : entries) {
    text += (&entry == entries.data() ? "\n" : ",\n") + format_entry(entry);
  }
  return text + "\n  ]\n}\n";
}

std::vector<TableEntry> read_table(const std::string& path) {
  if (path.empty()) return {};
  try {
    // A pipe would keep this rank waiting for ever, and its peers with it.
    std::error_code unknown;
    if (std::filesystem::is_other(path, unknown)) {
      fail(FERRY_ERROR_INVALID_ARGUMENT, "it is not a regular file");
    }
    const std::optional<std::string> text = read_file(path, kLargestTable);
    if (!text) fail(FERRY_ERROR_INVALID_ARGUMENT, "{}", std::generic_category().message(errno));
    return parse_table(*text);
  } catch (const Error& error) {
    fail(error.status(), "cannot read the tuning table '{}': {}", path, error.what());
  }
}

std::string table_path(const char* given) {
  return std::string(given != nullptr ? given : variable("FERRY_TUNING_TABLE"));
}

std::string describe(const Tuning& tuning) {
  const std::string choices = list_choices(tuning, false);
  return choices.empty() ? "the defaults" : choices;
}

}  // namespace ferry
