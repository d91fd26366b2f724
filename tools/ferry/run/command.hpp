// ferry run: runs one operation, checks every rank's result and times it.
#pragma once

#include "tools/ferry/launch_options.hpp"
#include "tools/ferry/shape_options.hpp"

namespace ferry::cli {

// An empty string is an option that was not given.
struct RunOptions {
  ShapeOptions shape;
  LaunchOptions launch;
  std::string a;  // FILE:TENSOR
  std::string b;
  std::string out;
  std::string trace;
  std::string table;
  std::optional<int64_t> repeats;
  std::optional<int64_t> seed;
  bool json = false;
};

int run_operation(const RunOptions& options);

}  // namespace ferry::cli
