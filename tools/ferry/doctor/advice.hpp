// What to try when a check of `ferry doctor` fails.
#pragma once

#include <string>

#include "tools/ferry/doctor/checks.hpp"

namespace ferry::cli {

const char* check_name(Check check);

std::string advise_on_fault(const std::string& backend, Check check);
std::string advise_on_absence(const std::string& backend);

// For copies between two GPUs that compute units carried.
std::string advise_on_carrier(const std::string& backend);

}  // namespace ferry::cli
