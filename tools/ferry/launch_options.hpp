// The options of the subcommands that start ranks.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace ferry::cli {

struct LaunchOptions {
  std::string backend = "auto";
  bool threads = false;
  std::vector<std::string> settings;  // each "name=value"
  std::optional<double> timeout;      // in seconds
};

}  // namespace ferry::cli
