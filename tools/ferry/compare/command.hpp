// ferry compare: shows what changed beyond noise between two runs of ferry-bench.
#pragma once

#include <optional>
#include <string>

namespace ferry {

struct CompareOptions {
  std::string before, after;        // files
  std::optional<double> threshold;  // in percent
  bool json = false;
};

int run_compare(const CompareOptions& options);

}  // namespace ferry
