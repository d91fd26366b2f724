// What `ferry doctor` prints and saves.
#pragma once

#include <string>
#include <vector>

#include "tools/ferry/doctor/checks.hpp"

namespace ferry::cli {

std::string format_findings(const Findings& findings);
std::string format_json(const std::vector<Findings>& all, bool ok, const std::string& report_path);

// Versions, the variables that change how a GPU runtime behaves, and the topology.
// It may load a GPU library, so no ranks can be started after it.
std::string describe_system();

}  // namespace ferry::cli
