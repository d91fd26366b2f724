#include "runtime/tuning/chooser.hpp"

#include <algorithm>

#include "base/digest.hpp"
#include "base/error.hpp"
#include "runtime/plan/gemm_planner.hpp"

namespace ferry {
namespace {

constexpr double kFarthest = 2;
constexpr size_t kMostAttempts = 4;  // so that a table of unusable entries costs a call little
constexpr int kTrialQueues = 4;

double ratio(double one, double other) { return std::max(one, other) / std::min(one, other); }

// Entries are measured on the even split, so an uneven one is as far from them as its largest part
// is from an even one.
double distance(const Dimension& dimension, int32_t size) {
  const double apart = ratio(dimension.size, size);
  if (dimension.counts.empty()) return apart;
  const auto ranks = static_cast<int32_t>(dimension.counts.size());
  return apart * ratio(std::ranges::max(dimension.counts), ceil_div(dimension.size, ranks));
}

// 1 for the entry's own shape.
double distance(const GemmProblem& problem, const TableKey& key) {
  return distance(problem.m, key.m) * distance(problem.n, key.n) * distance(problem.k, key.k);
}

// The caller has not asked for a pull, and so need not have A at the same place on every rank.
GemmProblem with_entry(GemmProblem problem, Tuning tuning) {
  tuning.phases = problem.tuning.phases;
  problem.tuning = tuning;
  if (problem.moves_a() && !problem.passive_peers) problem.in_heap = false;
  return problem;
}

}  // namespace

std::string describe(std::span<const RatedMethod> compared) {
  std::string text;
  for (const RatedMethod& rated : compared) {
    text += fmt::format("{}{} {:.1f} us", text.empty() ? "" : "; ", describe(rated.method),
                        rated.seconds * 1e6);
  }
  return text;
}

Chooser::Chooser(Setup setup, std::string path, std::span<const TableEntry> table)
    : setup_(std::move(setup)), path_(std::move(path)) {
  std::ranges::copy_if(table, std::back_inserter(entries_),
                       [&](const TableEntry& entry) { return entry.key.setup == setup_; });
}

uint64_t Chooser::digest() const {
  Digest digest;
  digest.add(trials_);
  for (const TableEntry& entry : entries_) {
    const TableKey& key = entry.key;
    digest.add(key.operation, key.dtype, key.b_layout, key.m, key.n, key.k,
               digest_of(key.setup.architecture + describe(entry.tuning)));
  }
  return digest.value();
}

int Chooser::most_queues() const {
  // Ranks that share a device share its engines and its hardware queues too.
  int most = trials_ && setup_.peers != Peers::kShared ? kTrialQueues : 0;
  for (const TableEntry& entry : entries_) {
    if (entry.tuning.queues < setup_.ranks) most = std::max(most, entry.tuning.queues);
  }
  return most;
}

bool Chooser::wants_vendor() const {
  return trials_ || std::ranges::any_of(entries_, [](const TableEntry& entry) {
           return entry.tuning.gemm == FERRY_MULTIPLIER_VENDOR;
         });
}

Plan Chooser::plan(const GemmProblem& problem, int64_t workspace_bytes,
                   const HardwareFor& hardware_for, Choice& choice) const {
  const auto plan_for = [&](const GemmProblem& tuned) {
    choice.tuning = tuned.tuning;
    return plan_gemm(tuned, hardware_for(tuned), &choice.compared);
  };
  if (problem.tuning != Tuning{.phases = problem.tuning.phases}) {
    choice = {.origin = FERRY_ORIGIN_CALLER, .reason = "the caller's tuning"};
    return plan_for(trials_ ? with_entry(problem, problem.tuning) : problem);
  }

  std::string refusal;  // of the nearest entry
  for (const TableEntry* entry : near(problem)) {
    const TableKey& key = entry->key;
    const bool exact = distance(problem, key) == 1;
    const std::string name = fmt::format("the {} entry of '{}' (m={}, n={}, k={})",
                                         exact ? "exact" : "nearest", path_, key.m, key.n, key.k);
    try {
      const GemmProblem tuned = with_entry(problem, entry->tuning);
      if (const int64_t needed = gemm_workspace(tuned);
          needed > std::max(workspace_bytes, gemm_workspace(problem))) {
        fail(FERRY_ERROR_OUT_OF_MEMORY, "it needs a workspace of {} bytes", needed);
      }
      choice = {.origin = exact ? FERRY_ORIGIN_EXACT : FERRY_ORIGIN_NEAREST,
                .reason = fmt::format("{}: {}{}{}", name, describe(entry->tuning),
                                      refusal.empty() ? "" : "; ", refusal),
                .fell_back = !refusal.empty()};
      return plan_for(tuned);
    } catch (const Error& error) {
      if (refusal.empty()) refusal = fmt::format("{} cannot be used: {}", name, error.what());
    }
  }
  choice = {.reason = "the cost model: " + (refusal.empty() ? why_none(problem) : refusal),
            .fell_back = !refusal.empty()};
  return plan_for(problem);
}

// Nearest first; of two as near, the one with the lower key.
std::vector<const TableEntry*> Chooser::near(const GemmProblem& problem) const {
  std::vector<std::pair<double, const TableEntry*>> found;
  if (problem.m.size == 0 || problem.has_thin_b()) return {};
  for (const TableEntry& entry : entries_) {
    const TableKey& key = entry.key;
    if (key.operation != problem.operation || key.dtype != problem.a_dtype ||
        key.b_layout != problem.b_layout || ratio(key.m, problem.m.size) > kFarthest) {
      continue;
    }
    if (const double far = distance(problem, key); far <= kFarthest)
      found.emplace_back(far, &entry);
  }
  std::ranges::sort(found);
  std::vector<const TableEntry*> nearest(std::min(found.size(), kMostAttempts));
  for (size_t i = 0; i < nearest.size(); ++i) nearest[i] = found[i].second;
  return nearest;
}

std::string Chooser::why_none(const GemmProblem& problem) const {
  if (path_.empty()) return "there is no tuning table";
  if (problem.is_scaled()) return "no entry serves FP8 operands";
  if (problem.has_thin_b()) return "no entry serves a B of at most one row or column on some rank";
  if (!entries_.empty()) {
    return fmt::format("'{}' has no entry near this shape for its operation, type and layout",
                       path_);
  }
  return fmt::format("'{}' has no entry for {} with {} rank{} and {} peers", path_,
                     setup_.architecture, setup_.ranks, setup_.ranks == 1 ? "" : "s",
                     kPeersNames[static_cast<size_t>(setup_.peers)]);
}

}  // namespace ferry
