#include "tools/ferry/options.hpp"

#include "runtime/plan/check/checker.hpp"
#include "tools/common/failure.hpp"
#include "tools/ferry/plan/planning.hpp"
#include "tools/ferry/plan/report.hpp"

namespace ferry::cli {

int run_plan(const PlanOptions& options) {
  PlanReport report{resolve_shape(options.shape)};
  Shape& shape = report.shape;
  report.machine = plan_machine(options, shape);
  shape.ranks = report.machine.ranks;
  if (!shape.fp8) require_no_fp8_options(options.shape);
  shape.keep_blocks_whole();
  const int64_t rank = options.rank.value_or(0);
  if (rank < 0 || rank >= shape.ranks) {
    fail_usage("--rank is {}; it must be from 0 to {}", rank, shape.ranks - 1);
  }
  report.rank = static_cast<int>(rank);

  // Passive peers that were measured are simulated ones for what C they are sent.
  const bool passive = options.passive || (report.machine.setup.peers == Peers::kPassive &&
                                           !shape.collective && shape.moves_a());
  const std::string path = table_path(options.table.empty() ? nullptr : options.table.c_str());
  report.plan = plan_for(shape, report.machine.hardware, report.rank, passive,
                         Chooser(report.machine.setup, path, read_table(path)), report.choice);
  report.flaw = find_flaw(report.plan);
  if (!report.flaw && report.machine.no_estimate.empty()) {
    report.estimate = estimate(report.plan, report.machine.costs);
  }
  fmt::print("{}", options.json ? plan_json(report) : plan_text(report));
  if (report.flaw) fail_run("the plan is unsafe: {}", *report.flaw);
  return 0;
}

}  // namespace ferry::cli
