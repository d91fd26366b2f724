#include "tools/ferry/options.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstdio>

#include "runtime/tuning/table.hpp"
#include "tools/ferry/doctor/checks.hpp"
#include "tools/ferry/doctor/report.hpp"
#include "tools/ferry/io/atomic_file.hpp"
#include "tools/ferry/io/text.hpp"
#include "tools/ferry/job/job.hpp"

namespace ferry::cli {
namespace {

void validate_doctor(const DoctorOptions& options) {
  validate(options.launch);
  if (options.ranks && (*options.ranks < 2 || *options.ranks > FERRY_MAX_RANKS)) {
    fail_usage("--ranks is {}; it must be from 2 to {}", *options.ranks, FERRY_MAX_RANKS);
  }
  if (!options.launch.settings.empty() && options.launch.backend == "auto") {
    fail_usage("--set needs --backend, since each back end has its own settings");
  }
  require_writable(options.report);
}

std::optional<Error> first_failure(const std::vector<Findings>& all) {
  for (const Findings& findings : all) {
    if (findings.faults.empty()) continue;
    const Fault& fault = findings.faults.front();
    return Error(FERRY_ERROR_SYSTEM, fmt::format("{} failed at {}: {}", findings.backend,
                                                 check_name(fault.check), fault.message));
  }
  const auto available = [](const Findings& findings) { return findings.unavailable.empty(); };
  if (std::ranges::any_of(all, available)) return std::nullopt;
  return Error(FERRY_ERROR_INVALID_ARGUMENT, all.back().unavailable);
}

// The checks use no table, but any other program's world would fail on a bad one.
std::optional<Error> check_table() {
  try {
    read_table(table_path(nullptr));
    return std::nullopt;
  } catch (const Error& error) {
    return Error(FERRY_ERROR_INVALID_ARGUMENT,
                 fmt::format("{}; mend it, or unset FERRY_TUNING_TABLE", error.what()));
  }
}

}  // namespace

int run_doctor(const DoctorOptions& options) {
  validate_doctor(options);
  const LaunchOptions& launch = options.launch;
  std::vector<std::string> backends = {"rocm", "cuda", "host"};
  if (launch.backend != "auto") backends = {launch.backend};

  std::vector<Findings> all;
  std::vector<std::string> passed;
  std::string text =
      fmt::format("Ranks are {}{}{}.\n\n", launch.threads ? "threads" : "processes",
                  launch.settings.empty() ? "" : ", with ", fmt::join(launch.settings, ","));
  for (const std::string& backend : backends) {
    const Findings& findings = all.emplace_back(examine(backend, options));
    if (findings.unavailable.empty() && findings.faults.empty()) passed.push_back(backend);
    const std::string section = format_findings(findings) + '\n';
    text += section;
    if (!options.json) fmt::print("{}", section);
    std::fflush(stdout);
  }
  const std::optional<Error> bad_table = check_table();
  if (bad_table) text += fmt::format("FAILED: {}\n\n", one_line(bad_table->what()));
  write_file(options.report, {text, describe_system()});

  std::optional<Error> failure = first_failure(all);
  if (!failure) failure = bad_table;
  if (options.json) {
    fmt::print("{}", format_json(all, !failure, options.report));
  } else {
    if (!failure) fmt::print("Ferry works here on: {}.\n", fmt::join(passed, ", "));
    fmt::print("The report to attach to a bug is {}\n", options.report);
  }
  if (failure) throw Error(*failure);
  return 0;
}

}  // namespace ferry::cli
