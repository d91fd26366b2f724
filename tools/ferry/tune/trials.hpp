// Runs the candidates of a search on the ranks of a world.
#pragma once

#include <chrono>
#include <functional>

#include "tools/ferry/job/operation.hpp"
#include "tools/ferry/tune/search.hpp"

namespace ferry::cli {

// Every method is collective.
class RankTrials final : public Trials {
 public:
  using Progress = std::function<void(const ferry_tuning& candidate, double done)>;

  // Adds what a search needs of its world.
  static void reserve(const Shape& shape, Job& job);

  // No candidate starts after `limit_seconds`.
  RankTrials(Rank& rank, const Problem& problem, double limit_seconds, Progress progress);

  std::optional<ferry_plan_info> explain(const ferry_tuning& tuning) override;
  void check(const ferry_tuning& tuning) override;
  double seconds(const ferry_tuning& tuning) override;
  bool proceed(const ferry_tuning& tuning, double done) override;

 private:
  double slowest(double own);

  Rank& rank_;
  std::unique_ptr<Operation> operation_;
  std::chrono::steady_clock::time_point start_;
  double limit_seconds_;
  Progress progress_;
  int batch_ = 0;  // the calls of one sample
};

}  // namespace ferry::cli
