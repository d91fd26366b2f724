#include "bench/harness/summary.hpp"

#include <algorithm>
#include <cmath>

namespace ferry::bench {
namespace {

double geometric_mean(const std::map<std::string, double>& values) {
  double sum = 0;
  for (const auto& [row, value] : values) sum += std::log(value);
  return std::exp(sum / static_cast<double>(values.size()));
}

}  // namespace

void Summary::add(const std::string& row, double microseconds, const Ratios& ratios) {
  times_[row] = microseconds;
  for (const auto& [name, ratio] : ratios) ratios_[name][row] = ratio;
}

double Summary::report(benchmark::State& state) const {
  if (times_.empty()) fail(FERRY_ERROR_UNSUPPORTED, "no case has a result");
  std::string label;
  for (const auto& [name, rows] : ratios_) {
    const auto& [row, worst] = *std::ranges::max_element(rows, {}, &ByRow::value_type::second);
    state.counters[name] = geometric_mean(rows);
    state.counters["worst_" + name] = worst;
    label += fmt::format("{} {} at {}", label.empty() ? "worst" : ",", name, row);
  }
  state.counters["cases"] = static_cast<double>(times_.size());
  state.SetLabel(label);
  return geometric_mean(times_);
}

}  // namespace ferry::bench
