#include "tools/ferry/options.hpp"

#include <algorithm>
#include <filesystem>
#include <set>

#include "runtime/tuning/table.hpp"
#include "tools/ferry/io/atomic_file.hpp"
#include "tools/ferry/plan/planning.hpp"
#include "tools/ferry/run/report.hpp"
#include "tools/ferry/run/timeline.hpp"

namespace ferry::cli {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kMostIterations = 100'000;

bool is_same_file(const std::string& one, const std::string& other) {
  std::error_code error;
  const fs::path path = fs::weakly_canonical(fs::absolute(one), error);
  return !error && path == fs::weakly_canonical(fs::absolute(other), error);
}

void require_safe_outputs(const RunOptions& options, const Problem& problem,
                          const std::string& table) {
  std::vector<std::string> used;
  if (!table.empty()) used.push_back(table);
  for (const auto& file : {problem.a_file, problem.b_file, problem.up_file, problem.residual_file,
                           problem.weight_file}) {
    if (file) used.push_back(file->path);
  }
  for (const auto& scales : {problem.a_scales, problem.b_scales, problem.up_scales}) {
    if (scales && scales->file) used.push_back(scales->file->path);
  }
  for (const std::string& path : {options.out, options.trace}) {
    if (path.empty()) continue;
    require_writable(path);
    if (std::ranges::any_of(used, [&](const auto& other) { return is_same_file(path, other); })) {
      fail_usage("writing '{}' would replace another file of this run; choose a new name", path);
    }
    used.push_back(path);
  }
}

ferry_plan_info plan_of_all(Rank& rank, const Operation& operation) {
  const std::vector<ferry_plan_info> plans = rank.all_gather(operation.explain());
  ferry_plan_info plan = plans[0];
  plan.carrier = std::ranges::max(plans, {}, &ferry_plan_info::carrier).carrier;
  return plan;
}

void save_norm(const std::string& path, const Shape& shape, const NormOutputs& outputs) {
  std::vector<SavedMatrix> all;
  if (!outputs.scales.empty()) all.push_back({"scales", FERRY_F32, shape.m, 1, outputs.scales});
  all.push_back({"total", shape.dtype, shape.m, shape.n, outputs.total});
  all.push_back({"c", shape.output_dtype(), shape.m, shape.n, outputs.normed});
  save_matrices(path, all);
}

void run_rank(const RunOptions& options, const Problem& problem, const std::string& launch,
              Rank& rank, const Emit& emit) {
  const std::unique_ptr<Operation> owned = Operation::create(rank, problem);
  Operation& operation = *owned;
  const std::vector<int> leaders = rank.device_leaders();
  RunReport report{rank.info().backend, rank.info().device_name,
                   static_cast<int>(std::set(leaders.begin(), leaders.end()).size()), launch,
                   plan_of_all(rank, operation)};
  const ferry_plan_info explained = operation.explain();
  report.reason = or_empty(explained.reason);
  report.figures = or_empty(explained.figures);
  report.compared = or_empty(explained.compared);

  operation.run_fresh();
  report.verdict = operation.verify();
  if (report.verdict.ok() && options.repeats != 0) {
    report.timing = measure(rank, operation, options.repeats);
    report.verdict = operation.verify();
  }
  std::vector<std::vector<ferry_event>> events;
  if (report.verdict.ok() && !options.trace.empty()) {
    operation.run_traced();
    events = gather_events(rank);
    report.verdict = operation.verify();
  }
  Matrix c;
  const bool saves = report.verdict.ok() && !options.out.empty();
  if (saves && !problem.shape.norm) c = operation.gather_result();
  if (rank.rank() != 0) return;

  if (!events.empty()) write_file(options.trace, format_timeline(std::move(events), leaders));
  if (c.rows > 0) save_matrix(options.out, "c", c);
  if (saves && problem.shape.norm) save_norm(options.out, problem.shape, operation.norm_outputs());
  emit(options.json ? format_json(problem, report) : format_report(problem, report));
  if (!report.verdict.ok()) fail_run("{}", report.verdict.mismatch);
}

}  // namespace

int run_operation(const RunOptions& options) {
  validate(options.launch);
  if (options.repeats && (*options.repeats < 0 || *options.repeats > kMostIterations)) {
    fail_usage("--repeats is {}; it must be from 0 to {}", *options.repeats, kMostIterations);
  }
  const std::optional<Launcher> launcher =
      launcher_to_join(options.shape.ranks, options.launch.threads);
  Problem problem =
      define_problem(options, launcher ? std::optional(launcher->ranks) : std::nullopt);
  const Shape& shape = problem.shape;
  if (shape.collective && !options.trace.empty()) {
    fail_usage("--trace is for the fused operations; {} keeps no timeline", shape.name());
  }
  require_sensible(shape);
  const bool saves = !options.out.empty();
  // So that the sizes below fit.
  require_memory(shape, options.launch, launcher.has_value(), saves, 0);
  const std::string table = table_path(options.table.empty() ? nullptr : options.table.c_str());
  require_safe_outputs(options, problem, table);

  Job job{.launch = options.launch, .ranks = shape.ranks, .table = table};
  if (!options.trace.empty()) job.launch.settings.emplace_back("trace=1");
  Operation::reserve(shape, job);
  require_memory(shape, options.launch, launcher.has_value(), saves, job.workspace_bytes);
  load_operands(problem, options.seed.value_or(0));

  const std::string own_launch = options.launch.threads ? "threads" : "processes";
  const RankMain main = [&](Rank& rank, const Emit& emit) {
    run_rank(options, problem, launcher ? launcher->name : own_launch, rank, emit);
  };
  const JobResult result = run_job(job, main, launcher);
  if (!result.failure) {
    fmt::print("{}", result.output[0]);
    return 0;
  }

  // A rank can still fail after rank 0 has reported success.
  const bool wrong = std::string_view(result.failure->what()).starts_with(Operation::kWrongResult);
  if (wrong) {
    fmt::print("{}", result.output[0]);
  } else if (options.json && exit_status_of(*result.failure) == kExitFailed &&
             (!launcher || launcher->rank == 0)) {
    fmt::print("{}", format_failed_json(job, shape, *result.failure));
  }
  throw Error(*result.failure);
}

}  // namespace ferry::cli
