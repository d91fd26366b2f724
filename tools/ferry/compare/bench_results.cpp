#include "tools/ferry/compare/bench_results.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <map>
#include <regex>

#include "base/file.hpp"
#include "tools/common/failure.hpp"

namespace ferry::cli {
namespace {

constexpr size_t kLargestFile = 64 << 20;
constexpr std::string_view kFormat = "1";

std::string text_if_any(const JsonFields& fields, const char* name) {
  return fields.has(name) ? fields.text(name) : "";
}

// One element of "benchmarks".
BenchRow read_row(const JsonFields& run) {
  BenchRow row{text_if_any(run, run.has("run_name") ? "run_name" : "name")};
  if (row.name.empty()) fail_usage("{} has no name", run.place());
  row.name = row.name.substr(0, row.name.find("/iterations:1/"));
  const auto flag = [&](const char* name) { return run.has(name) && run.flag(name); };
  if (flag("error_occurred")) row.error = text_if_any(run, "error_message");
  row.skipped = flag("skipped") || text_if_any(run, "label").starts_with("skipped: ");
  if (row.error || row.skipped) return row;

  const int unit = run.word("time_unit", std::array{"ns", "us", "ms", "s"});
  const std::optional<double> time = run.quantity("real_time");
  if (!time) fail_usage("{} has no real_time", run.place());
  row.microseconds = *time * std::array{1e-3, 1.0, 1e3, 1e6}.at(unit);
  row.spread = run.quantity("spread_pct").value_or(0) / 100;
  row.cases = run.quantity("cases").value_or(0);
  return row;
}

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

BenchResults parse_results(const std::string& text) {
  // Google Benchmark writes NaN and Infinity, which JSON lacks.
  const std::regex not_finite(R"((\w": ?)-?(NaN|Infinity))");
  const JsonFields file(std::regex_replace(text, not_finite, "$1null"));
  BenchResults results;
  if (file.has("context")) {
    const JsonFields& context = results.context.emplace(file.object("context"));
    if (context.has("ferry_format") && context.as_text("ferry_format") != kFormat) {
      fail_usage("it has format '{:.20}', and this version of Ferry reads format {}",
                 context.as_text("ferry_format"), kFormat);
    }
  }

  std::vector<std::string> names;
  std::map<std::string, std::vector<BenchRow>> runs;
  for (const JsonFields& run : file.objects("benchmarks")) {
    const bool aggregate = text_if_any(run, "run_type") == "aggregate";
    if (aggregate && text_if_any(run, "aggregate_name") != "median") continue;
    BenchRow row = read_row(run);
    std::vector<BenchRow>& same = runs[row.name];
    if (same.empty()) names.push_back(row.name);
    // A median stands in for runs that were left out of the file.
    if (same.empty() || !aggregate) same.push_back(std::move(row));
  }
  if (names.empty()) fail_usage("it has no rows");
  for (const std::string& name : names) results.rows.push_back(combine(std::move(runs[name])));
  return results;
}

}  // namespace

BenchResults read_bench_results(const std::string& path) {
  const std::optional<std::string> text = read_file(path, kLargestFile);
  if (!text) fail_usage("cannot read {}: {}", path, std::strerror(errno));
  try {
    return parse_results(*text);
  } catch (const Error& error) {
    fail_usage("cannot use {} as results of ferry-bench --benchmark_out=FILE: {}", path,
               error.what());
  }
}

}  // namespace ferry::cli
