// Times, and their statistics.
#pragma once

#include <algorithm>
#include <chrono>
#include <cmath>
#include <vector>

namespace ferry {

class Samples {
 public:
  void add(double time) { sorted_.insert(std::ranges::upper_bound(sorted_, time), time); }
  size_t size() const { return sorted_.size(); }
  double median() const { return quantile(0.5); }
  double most() const { return quantile(1); }
  // Between the first and third quartiles, as a percentage of the median.
  double spread() const { return 100 * (quantile(0.75) - quantile(0.25)) / median(); }

 private:
  double quantile(double share) const {
    const double place = share * static_cast<double>(sorted_.size() - 1);
    const double below = std::floor(place);
    return std::lerp(sorted_.at(static_cast<size_t>(below)),
                     sorted_.at(static_cast<size_t>(std::ceil(place))), place - below);
  }

  std::vector<double> sorted_;
};

// On the host's clock.
template <typename Work>
double seconds_of(const Work& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

}  // namespace ferry
