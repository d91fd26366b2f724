// What `ferry plan` prints.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "runtime/tuning/chooser.hpp"
#include "tools/ferry/plan/machine.hpp"

namespace ferry::cli {

struct PlanReport {
  Shape shape;
  int rank;  // whose part is shown in full
  PlannedMachine machine;
  Plan plan;
  Choice choice;  // of a GEMM
  std::optional<std::string> flaw;
  std::optional<Estimate> estimate;
};

std::string plan_text(const PlanReport& report);
std::string plan_json(const PlanReport& report);

// ---- What both read from a plan ----

// Only the fields that hold the planner's choices.
ferry_plan_info choices_of(const Plan& plan);

const char* name_of(Space space);
const char* name_of(Issuer issuer);
const char* name_of(Reach reach);

struct QueueUse {
  Issuer issuer = Issuer::kHost;
  std::optional<int> engine;
};
QueueUse use_of_queue(const PlanReport& report, int rank, int queue);

struct Tiles {
  Rect rect;  // in rows of the whole C, and columns of the rank's product
  int64_t count;
  std::vector<int> awaited;  // chunks
};
std::vector<Tiles> strips_of(const RankPlan& part);
std::vector<Tiles> output_chunks_of(const RankPlan& part);

std::vector<int> ranks_of(const TellStep& tell);
std::vector<int> signals_of(const AwaitStep& await);

bool link_bound(const Estimate& estimate);
double hidden_share(const Estimate& estimate);

}  // namespace ferry::cli
