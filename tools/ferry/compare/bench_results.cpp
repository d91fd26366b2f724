#include "tools/ferry/compare/bench_results.hpp"

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <nlohmann/json.hpp>

#include "base/file.hpp"
#include "tools/ferry/failure.hpp"

namespace ferry::cli {
namespace {

using nlohmann::json;

constexpr size_t kLargestFile = 64 << 20;
constexpr std::string_view kFormat = "1";

// Google Benchmark writes NaN and Infinity, which JSON lacks. They become null.
std::string with_finite_numbers(std::string_view text) {
  std::string valid;
  for (bool quoted = false; !text.empty();) {
    std::string_view word = text.substr(0, quoted && text[0] == '\\' ? 2 : 1);
    std::string_view replacement = word;
    for (const std::string_view special : {"NaN", "-NaN", "Infinity", "-Infinity"}) {
      if (quoted || !text.starts_with(special)) continue;
      word = special;
      replacement = "null";
    }
    quoted = quoted != (word == "\"");
    valid += replacement;
    text.remove_prefix(word.size());
  }
  return valid;
}

json parse(const std::string& path) {
  const std::optional<std::string> text = read_file(path, kLargestFile);
  if (!text) fail_usage("cannot read {}: {}", path, std::strerror(errno));
  try {
    return json::parse(with_finite_numbers(*text));
  } catch (const json::exception& error) {
    const std::string_view what = error.what();
    fail_usage("{} is not JSON, which ferry-bench --benchmark_out=FILE writes: {:.200}", path,
               what.substr(what.find(' ') + 1));
  }
}

// One element of "benchmarks".
class BenchRun {
 public:
  BenchRun(const json& object, std::string place) : object_(object), place_(std::move(place)) {
    if (!object.is_object()) fail_usage("{} is not an object", place_);
  }

  bool is_aggregate() const { return text("run_type") == "aggregate"; }
  bool is_median() const { return text("aggregate_name") == "median"; }

  BenchRow row() const {
    BenchRow row{text(object_.contains("run_name") ? "run_name" : "name")};
    if (row.name.empty()) fail_usage("{} has no name", place_);
    row.name = row.name.substr(0, row.name.find("/iterations:1/"));
    if (flag("error_occurred")) row.error = text("error_message");
    row.skipped = flag("skipped") || text("label").starts_with("skipped: ");
    if (row.error || row.skipped) return row;

    static const std::map<std::string, double> microseconds{
        {"ns", 1e-3}, {"us", 1}, {"ms", 1e3}, {"s", 1e6}};
    const auto unit = microseconds.find(text("time_unit"));
    if (unit == microseconds.end()) fail_usage("{}: time_unit must be ns, us, ms or s", place_);
    const std::optional<double> time = number("real_time");
    if (!time) fail_usage("{} has no real_time", place_);
    row.microseconds = *time * unit->second;
    row.spread = number("spread_pct").value_or(0) / 100;
    row.cases = number("cases").value_or(0);
    return row;
  }

 private:
  // Null if it is absent or null.
  const json* field(const char* name, bool (json::*fits)() const noexcept, const char* kind) const {
    const auto found = object_.find(name);
    if (found == object_.end() || found->is_null()) return nullptr;
    if (!((*found).*fits)()) fail_usage("{}: {} must be {}", place_, name, kind);
    return &*found;
  }

  std::string text(const char* name) const {
    const json* value = field(name, &json::is_string, "a string");
    return value != nullptr ? value->get<std::string>() : "";
  }

  bool flag(const char* name) const {
    const json* value = field(name, &json::is_boolean, "true or false");
    return value != nullptr && value->get<bool>();
  }

  std::optional<double> number(const char* name) const {
    const json* value = field(name, &json::is_number, "a number");
    if (value == nullptr) return std::nullopt;
    if (*value < 0 || *value > 1e30) fail_usage("{}: {} is {}", place_, name, value->dump());
    return value->get<double>();
  }

  const json& object_;
  std::string place_;
};

// Any failure counts. Else it is the middle run, with at least the spread between the runs.
BenchRow combine(std::vector<BenchRow> runs) {
  const auto failed = std::ranges::find_if(runs, [](const BenchRow& run) { return !!run.error; });
  if (failed != runs.end()) return *failed;
  std::ranges::sort(runs, {}, &BenchRow::microseconds);
  BenchRow row = runs[runs.size() / 2];
  row.microseconds = (row.microseconds + runs[(runs.size() - 1) / 2].microseconds) / 2;
  const double range =
      runs[runs.size() - 1 - runs.size() / 4].microseconds - runs[runs.size() / 4].microseconds;
  if (row.microseconds > 0) row.spread = std::max(row.spread, range / row.microseconds);
  return row;
}

std::map<std::string, std::string> read_context(const json& file, const std::string& path) {
  std::map<std::string, std::string> context;
  const auto found = file.find("context");
  if (found == file.end()) return context;
  if (!found->is_object()) fail_usage("{}: context is not an object", path);
  for (const auto& [name, value] : found->items()) {
    if (value.is_string()) context[name] = value.get<std::string>();
    if (value.is_number()) context[name] = fmt::format("{}", value.get<double>());
  }
  if (found->contains("ferry_format") && context["ferry_format"] != kFormat) {
    fail_usage("{} has format '{:.20}', and this version of Ferry reads format {}", path,
               context["ferry_format"], kFormat);
  }
  return context;
}

}  // namespace

BenchResults read_bench_results(const std::string& path) {
  const json file = parse(path);
  const auto list = file.find("benchmarks");
  BenchResults results{read_context(file, path)};
  if (list == file.end() || !list->is_array()) {
    fail_usage("{} has no list of benchmarks; ferry-bench --benchmark_out=FILE writes one", path);
  }

  std::vector<std::string> names;
  std::map<std::string, std::vector<BenchRow>> runs;
  for (size_t index = 0; index < list->size(); ++index) {
    const BenchRun run((*list)[index], fmt::format("{}: benchmarks[{}]", path, index));
    if (run.is_aggregate() && !run.is_median()) continue;
    BenchRow row = run.row();
    std::vector<BenchRow>& same = runs[row.name];
    if (same.empty()) names.push_back(row.name);
    // A median stands in for runs that were left out of the file.
    if (same.empty() || !run.is_aggregate()) same.push_back(std::move(row));
  }
  if (names.empty()) fail_usage("{} has no rows", path);
  for (const std::string& name : names) results.rows.push_back(combine(std::move(runs[name])));
  return results;
}

}  // namespace ferry::cli
