// Rows of the report. Each takes its own samples, and gives Google Benchmark their median.
#pragma once

#include <benchmark/benchmark.h>

#include <functional>
#include <string>
#include <vector>

namespace ferry::bench {

class Samples {
 public:
  void add(double microseconds);
  double median() const { return quantile(0.5); }
  // Between the first and third quartiles, as a percentage of the median.
  double spread() const { return 100 * (quantile(0.75) - quantile(0.25)) / median(); }

 private:
  double quantile(double share) const;

  std::vector<double> sorted_;
};

// `measure` sets the counters and returns the row's time in microseconds. If it throws, the row
// reports the error and any_row_failed() holds.
void add_row(const std::string& name, std::function<double(benchmark::State&)> measure);
void add_skipped_row(const std::string& name, const std::string& reason);
bool any_row_failed();

}  // namespace ferry::bench
