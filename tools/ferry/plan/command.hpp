// `ferry plan`: prints an operation's plan, the checker's verdict and an estimate of its time.
#pragma once

#include <optional>
#include <string>

#include "tools/ferry/shape_options.hpp"

namespace ferry::cli {

struct PlanOptions {
  ShapeOptions shape;
  std::string xml, kfd, machine;
  std::string table;
  std::optional<int64_t> rank;  // whose queues and tiles are printed
  bool passive = false;
  // Measured rates, in place of the published ones.
  std::optional<double> link_gbps, chunk_us, tflops;
  bool json = false;
};

int run_plan(const PlanOptions& options);

}  // namespace ferry::cli
