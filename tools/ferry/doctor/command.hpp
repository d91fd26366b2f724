// ferry doctor: checks every route between ranks and a small AG-GEMM, and writes a report.
#pragma once

#include <cstdint>

#include "tools/ferry/launch_options.hpp"

namespace ferry::cli {

struct DoctorOptions {
  LaunchOptions launch;  // "auto" examines every back end
  std::optional<int64_t> ranks;
  std::string report = "ferry-doctor.txt";
  bool json = false;
};

int run_doctor(const DoctorOptions& options);

}  // namespace ferry::cli
