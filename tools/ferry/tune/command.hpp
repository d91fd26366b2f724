// ferry tune: finds the fastest tuning of each shape, and adds it to a table.
#pragma once

#include "tools/ferry/launch_options.hpp"
#include "tools/ferry/shape_options.hpp"

namespace ferry::cli {

// An empty string is an option that was not given.
struct TuneOptions {
  ShapeOptions shape;  // with no M and no tuning
  std::vector<int64_t> ms;
  LaunchOptions launch;
  std::string cases;
  std::string table;
  std::optional<double> seconds;
  bool passive = false;
  bool again = false;
  bool json = false;
};

int run_tune(const TuneOptions& options);

}  // namespace ferry::cli
