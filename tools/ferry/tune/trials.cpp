#include "tools/ferry/tune/trials.hpp"

#include <algorithm>

#include "runtime/tuning/table.hpp"

namespace ferry::cli {
namespace {

// Calls are timed back to back, so that the wait for the stream does not count as theirs.
constexpr double kTrialSeconds = 4e-3;
constexpr double kLongestTrial = 50;

// One stage takes a C for each rank, and has no chance with a large one.
constexpr int64_t kLargestOneStage = 8 << 20;  // elements

}  // namespace

void RankTrials::reserve(const Shape& shape, Job& job) {
  Shape hungriest = shape;
  if (shape.sums() && shape.replicated() && shape.m * shape.n <= kLargestOneStage) {
    hungriest.tuning.form = FERRY_FORM_ONE_STAGE;
  }
  Operation::reserve(hungriest, job);
  job.launch.settings.emplace_back("trials=1");
}

RankTrials::RankTrials(Rank& rank, const Problem& problem, double limit_seconds, Progress progress)
    : rank_(rank),
      operation_(Operation::create(rank, problem)),
      start_(std::chrono::steady_clock::now()),
      limit_seconds_(limit_seconds),
      progress_(std::move(progress)) {}

std::optional<ferry_plan_info> RankTrials::explain(const ferry_tuning& tuning) {
  operation_->retune(tuning);
  const std::vector<std::optional<ferry_plan_info>> plans =
      rank_.all_gather(operation_->explain_if_possible());
  return std::ranges::all_of(plans, [](const auto& plan) { return plan.has_value(); })
             ? plans.front()
             : std::nullopt;
}

void RankTrials::check(const ferry_tuning& tuning) {
  operation_->retune(tuning);
  operation_->run_fresh();
  if (const Verdict verdict = operation_->verify(); !verdict.ok()) {
    fail_run("{}; it came from {}, with {}", verdict.mismatch, operation_->shape().title(),
             describe(read_tuning(tuning)));
  }
}

double RankTrials::seconds(const ferry_tuning& tuning) {
  operation_->retune(tuning);
  if (batch_ == 0) {
    const double one = slowest(operation_->repeat(FERRY_PHASES_OVERLAPPED, 2));
    batch_ = static_cast<int>(std::clamp(kTrialSeconds / one, 1.0, kLongestTrial));
  }
  return slowest(operation_->repeat(FERRY_PHASES_OVERLAPPED, batch_));
}

bool RankTrials::proceed(const ferry_tuning& tuning, double done) {
  const std::chrono::duration<double> spent = std::chrono::steady_clock::now() - start_;
  const double used = slowest(spent.count() / limit_seconds_);
  progress_(tuning, std::clamp(used, done, 1.0));
  return used < 1;
}

double RankTrials::slowest(double own) { return std::ranges::max(rank_.all_gather(own)); }

}  // namespace ferry::cli
