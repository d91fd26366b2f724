// The C entry points for the fused GEMMs and their trace.
#include "base/in_range.hpp"
#include "runtime/api/access.hpp"
#include "runtime/execute/executor.hpp"
#include "runtime/plan/gemm_planner.hpp"

using namespace ferry;

namespace {

BoundPlan bind_tuned_gemm(World& world, ferry_gemm_args args) {
  const std::vector<ferry_gemm_pair> more = read_structs(
      args.more_pairs, in_range<size_t>(args.more_pair_count, 0, kMaxPairs - 1, "more_pair_count"),
      "more_pairs");
  args.more_pairs = more.data();
  return bind_gemm(world, args, read_optional_struct(args.tuning, "tuning"));
}

}  // namespace

int64_t ferry_split(int64_t total, int32_t ranks, int32_t rank, int64_t* first) {
  if (total < 0 || rank < 0 || rank >= ranks) return -1;
  if (first != nullptr) *first = even_first(total, ranks, rank);
  return even_share(total, ranks, rank);
}

int32_t ferry_gemm_operation_count() { return static_cast<int32_t>(gemm_operations().size()); }

ferry_status ferry_gemm_operation_get_info(int64_t operation, ferry_gemm_operation_info* info) {
  return guard([&] {
    const GemmOperation& row = gemm_operations()[checked_operation(operation)];
    write_struct(
        info,
        {0, row.name, row.summary, row.a, row.b, row.c, row.sums(), row.moves_a(), row.gathers_a()},
        "info");
  });
}

ferry_status ferry_gemm_get_blocks(const ferry_gemm_args* args, int32_t ranks, int32_t rank,
                                   ferry_gemm_blocks* blocks) {
  return guard([&] {
    const GemmProblem problem = read_shape(read_struct(args, "args"), ranks);
    in_range<int>(rank, 0, ranks - 1, "rank");
    const auto block = [](const Rect& rect) {
      return ferry_block{rect.row, rect.rows, rect.column, rect.columns};
    };
    write_struct(
        blocks,
        {0, block(problem.a_of(rank)), block(problem.b_of(rank)), block(problem.c_of(rank)),
         block(problem.product_of(rank)), problem.factor_of(rank).columns},
        "blocks");
  });
}

ferry_status ferry_gemm_workspace(const ferry_gemm_args* args, int32_t ranks, size_t* bytes) {
  return guard([&] {
    const ferry_gemm_args call = read_struct(args, "args");
    GemmProblem problem = read_shape(call, ranks);
    problem.tuning = read_tuning(read_optional_struct(call.tuning, "tuning"));
    read_fp8(call, problem);
    required(bytes, "bytes") = gemm_workspace(problem);
  });
}

ferry_status ferry_gemm(ferry_world* world, const ferry_gemm_args* args, ferry_stream stream) {
  return guard([&] {
    const ferry_gemm_args call = read_struct(args, "args");
    const Range range(name_of(checked_operation(call.operation)));
    const CollectiveLock lock(world);
    execute(*world, bind_tuned_gemm(*world, call), stream);
  });
}

ferry_status ferry_gemm_explain(ferry_world* world, const ferry_gemm_args* args,
                                ferry_plan_info* info) {
  return guard([&] {
    const auto lock = lock_world(world);
    const BoundPlan bound = bind_tuned_gemm(*world, read_struct(args, "args"));
    ferry_plan_info found = explain(*world, bound);
    thread_local std::string reason, figures, compared;
    reason = bound.plan->choice.reason;
    if (bound.plan->through_host)
      reason += "; data goes through pinned host memory, as " + world->heap.no_peer_access();
    found.origin = bound.plan->choice.origin;
    found.reason = reason.c_str();
    found.figures = (figures = world->peer_queues->figures()).c_str();
    found.compared = (compared = describe(bound.plan->choice.compared)).c_str();
    write_struct(info, found, "info");
  });
}

ferry_status ferry_trace_read(ferry_world* world, ferry_event_fn report, void* context) {
  return guard([&] {
    const auto lock = lock_world(world);
    if (report == nullptr) fail(FERRY_ERROR_INVALID_ARGUMENT, "report is null");
    if (!world->tracer) fail(FERRY_ERROR_INVALID_ARGUMENT, "the world lacks the setting trace=1");
    world->tracer->read(report, context);
  });
}
