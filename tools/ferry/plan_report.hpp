// What `ferry plan` prints.
#pragma once

#include <optional>
#include <string>

#include "tools/ferry/plan_machine.hpp"

namespace ferry::cli {

struct PlanReport {
  Shape shape;
  int rank;  // whose part is shown in full
  PlannedMachine machine;
  Plan plan;
  std::optional<std::string> flaw;
  std::optional<Estimate> estimate;
};

std::string plan_text(const PlanReport& report);
std::string plan_json(const PlanReport& report);

}  // namespace ferry::cli
