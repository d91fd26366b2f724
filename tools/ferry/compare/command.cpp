#include "tools/ferry/options.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <nlohmann/json.hpp>

#include "tools/common/failure.hpp"
#include "tools/ferry/compare/bench_results.hpp"
#include "tools/ferry/io/report_parts.hpp"
#include "tools/ferry/io/text.hpp"

namespace ferry::cli {
namespace {

constexpr std::array kHardware{"cpu", "num_cpus", "device", "gpu"};
constexpr std::array kSoftware{"ferry", "backend", "tuning_table", "cuda", "cublas",
                               "hip",   "nccl",    "torch",        "mpi"};

// In the order of the table. The first two fail the comparison.
enum ChangeKind { kWrong, kSlower, kStillWrong, kMended, kFaster };
constexpr std::array kVerdicts{"wrong", "slower", "still wrong", "mended", "faster"};

struct Change {
  ChangeKind verdict;
  std::string name;
  std::string error;             // of a row that is wrong
  double before = 0, after = 0;  // microseconds, of one that is slower or faster
  double noise = 0;              // as a share

  bool timed() const { return verdict == kSlower || verdict == kFaster; }
  double percent() const { return 100 * (after / before - 1); }
  double size() const { return timed() ? std::abs(std::log(after / before)) : 0; }
};

struct Difference {
  std::string name, before, after;
  bool hardware;
};

struct Comparison {
  std::vector<Difference> differences;
  std::vector<Change> changes;
  std::vector<std::string> missing, added;
  int compared = 0, unchanged = 0;

  int count(ChangeKind verdict) const {
    return static_cast<int>(std::ranges::count(changes, verdict, &Change::verdict));
  }
  bool ok() const { return count(kWrong) + count(kSlower) == 0; }
};

std::vector<Difference> differences(const BenchResults& before, const BenchResults& after) {
  std::vector<Difference> found;
  const auto add = [&](const char* name, bool hardware) {
    const auto value = [&](const BenchResults& results) {
      return results.context && results.context->has(name) ? results.context->as_text(name)
                                                           : "none";
    };
    if (value(before) != value(after))
      found.push_back({name, value(before), value(after), hardware});
  };
  for (const char* name : kHardware) add(name, true);
  for (const char* name : kSoftware) add(name, false);
  return found;
}

std::map<std::string, const BenchRow*> rows_that_ran(const BenchResults& results) {
  std::map<std::string, const BenchRow*> rows;
  for (const BenchRow& row : results.rows) {
    if (!row.skipped) rows[row.name] = &row;
  }
  return rows;
}

void compare_rows(const BenchRow& before, const BenchRow& after, double threshold,
                  Comparison& into) {
  std::optional<Change> change;
  if (after.error) {
    change = {before.error ? kStillWrong : kWrong, after.name, *after.error};
  } else if (before.error) {
    change = {kMended, after.name};
  } else if (before.microseconds == 0 || after.microseconds == 0 || before.cases != after.cases) {
    return;  // it times nothing, or sums up other rows than it did
  } else {
    const double noise = std::max(threshold, std::hypot(before.spread, after.spread));
    const auto [less, more] = std::minmax(before.microseconds, after.microseconds);
    const ChangeKind verdict = after.microseconds > before.microseconds ? kSlower : kFaster;
    if (more > less * (1 + noise)) {
      change = {verdict, after.name, "", before.microseconds, after.microseconds, noise};
    }
  }
  ++into.compared;
  if (change) {
    into.changes.push_back(*change);
  } else {
    ++into.unchanged;
  }
}

Comparison compare(const BenchResults& before, const BenchResults& after, double threshold) {
  Comparison result{differences(before, after)};
  const auto old_rows = rows_that_ran(before);
  const auto new_rows = rows_that_ran(after);
  for (const BenchRow& row : before.rows) {
    if (!row.skipped && !new_rows.contains(row.name)) result.missing.push_back(row.name);
  }
  for (const BenchRow& row : after.rows) {
    if (row.skipped) continue;
    if (old_rows.contains(row.name)) {
      compare_rows(*old_rows.at(row.name), row, threshold, result);
      continue;
    }
    result.added.push_back(row.name);
    if (row.error) result.changes.push_back({kWrong, row.name, *row.error});
  }
  std::ranges::stable_sort(result.changes, {}, [](const Change& change) {
    return std::pair(change.verdict, -change.size());
  });
  return result;
}

void print_names(const std::vector<std::string>& names, const char* what) {
  constexpr size_t kShown = 3;
  if (names.empty()) return;
  fmt::print("{} {} {}: ", names.size(), names.size() == 1 ? "row is" : "rows are", what);
  for (size_t i = 0; i < std::min(names.size(), kShown); ++i) {
    fmt::print("{}{}", i == 0 ? "" : ", ", one_line(names[i]));
  }
  fmt::print("{}\n", names.size() > kShown ? ", ..." : "");
}

void print_changes(const std::vector<Change>& changes) {
  if (changes.empty()) return;
  size_t width = 3;
  for (const Change& change : changes) width = std::max(width, one_line(change.name).size());
  width = std::min<size_t>(width, 80);
  const auto time = [](double microseconds) { return format_seconds(1e-6 * microseconds); };
  fmt::print("{:12} {:{}} {:>10} {:>10} {:>8} {:>7}\n", "", "Row", width, "Old", "New", "Change",
             "Noise");
  for (const Change& change : changes) {
    fmt::print("{:12} {:{}} ", kVerdicts[change.verdict], one_line(change.name), width);
    if (change.timed()) {
      fmt::print("{:>10} {:>10} {:>+7.1f}% {:>6.1f}%\n", time(change.before), time(change.after),
                 change.percent(), 100 * change.noise);
    } else {
      fmt::print("{:.200}\n", one_line(change.error));
    }
  }
  fmt::print("\n");
}

void print_text(const Comparison& result) {
  for (const Difference& difference : result.differences) {
    fmt::print("The {} differs: {} was '{:.200}' and is '{:.200}'\n",
               difference.hardware ? "hardware" : "software", difference.name,
               one_line(difference.before), one_line(difference.after));
  }
  if (!result.differences.empty()) fmt::print("\n");
  print_changes(result.changes);
  print_names(result.missing, "missing or skipped now");
  print_names(result.added, "new");
  fmt::print("{} compared: ", result.compared);
  for (const ChangeKind verdict : {kWrong, kSlower, kStillWrong, kMended, kFaster}) {
    if (result.count(verdict) != 0)
      fmt::print("{} {}, ", result.count(verdict), kVerdicts[verdict]);
  }
  fmt::print("{} within noise\n", result.unchanged);
}

void print_json(const Comparison& result) {
  Json object{{"ok", result.ok()},         {"compared", result.compared},
              {"changes", Json::array()},  {"missing", result.missing},
              {"added", result.added},     {"hardware", Json::object()},
              {"software", Json::object()}};
  for (const Change& change : result.changes) {
    Json entry{{"name", change.name}, {"verdict", kVerdicts[change.verdict]}};
    if (change.timed()) {
      entry["old_us"] = change.before;
      entry["new_us"] = change.after;
      entry["change_pct"] = change.percent();
      entry["noise_pct"] = 100 * change.noise;
    } else if (change.verdict != kMended) {
      entry["error"] = change.error;
    }
    object["changes"].push_back(std::move(entry));
  }
  for (const Difference& difference : result.differences) {
    object[difference.hardware ? "hardware" : "software"][difference.name] = {
        {"old", difference.before}, {"new", difference.after}};
  }
  fmt::print("{}", format_json(object));
}

}  // namespace

int run_compare(const CompareOptions& options) {
  if (options.after.empty()) fail_usage("name two files of results: ferry compare OLD NEW");
  const double threshold = options.threshold.value_or(5);
  if (!std::isfinite(threshold) || threshold < 0) {
    fail_usage("--threshold is {}; it must be a percentage of 0 or more", threshold);
  }
  const BenchResults before = read_bench_results(options.before);
  const BenchResults after = read_bench_results(options.after);
  const Comparison result = compare(before, after, threshold / 100);
  if (result.compared == 0 && result.ok()) {
    fail_usage("{} and {} have no measured row in common", options.before, options.after);
  }
  options.json ? print_json(result) : print_text(result);
  return result.ok() ? 0 : kExitFailed;
}

}  // namespace ferry::cli
