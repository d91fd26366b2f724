#include "bench/row.hpp"

#include <algorithm>
#include <cmath>

namespace ferry::bench {
namespace {

bool failed = false;

}  // namespace

void Samples::add(double microseconds) {
  sorted_.insert(std::ranges::upper_bound(sorted_, microseconds), microseconds);
}

double Samples::quantile(double share) const {
  const double place = share * static_cast<double>(sorted_.size() - 1);
  const double below = std::floor(place);
  return std::lerp(sorted_.at(static_cast<size_t>(below)),
                   sorted_.at(static_cast<size_t>(std::ceil(place))), place - below);
}

void add_row(const std::string& name, std::function<double(benchmark::State&)> measure) {
  benchmark::RegisterBenchmark(name.c_str(),
                               [measure = std::move(measure)](benchmark::State& state) {
                                 try {
                                   const double microseconds = measure(state);
                                   while (state.KeepRunning())
                                     state.SetIterationTime(microseconds * 1e-6);
                                 } catch (const std::exception& error) {
                                   failed = true;
                                   state.SkipWithError(error.what());
                                 }
                               })
      ->Iterations(1)
      ->UseManualTime()
      ->Unit(benchmark::kMicrosecond);
}

// Google Benchmark before 1.8 can skip a row only as an error.
void add_skipped_row(const std::string& name, const std::string& reason) {
  add_row(name, [reason](benchmark::State& state) {
    state.SetLabel("skipped: " + reason);
    return 0.0;
  });
}

bool any_row_failed() { return failed; }

}  // namespace ferry::bench
