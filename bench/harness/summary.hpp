// Sums up the ratios of several rows.
#pragma once

#include "bench/harness/row.hpp"

namespace ferry::bench {

using Ratios = std::map<std::string, double>;  // by counter; less is better

class Summary {
 public:
  void add(const std::string& row, double microseconds, const Ratios& ratios);
  // Sets each ratio's geometric mean and worst_RATIO, and returns the times' geometric mean.
  double report(benchmark::State& state) const;

 private:
  using ByRow = std::map<std::string, double>;

  ByRow times_;
  std::map<std::string, ByRow> ratios_;
};

}  // namespace ferry::bench
