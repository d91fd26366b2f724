// The C entry points for the fused GEMMs and their trace.
#include "runtime/api/access.hpp"
#include "runtime/execute/gemm.hpp"
#include "runtime/plan/gemm.hpp"

using namespace ferry;

namespace {

ferry_tuning tuning_of(const ferry_gemm_args& args) {
  return args.tuning != nullptr ? read_struct(args.tuning, "tuning") : ferry_tuning{};
}

GemmCall call_of(World& world, const ferry_gemm_args* given) {
  const ferry_gemm_args args = read_struct(given, "args");
  return {world, args, tuning_of(args)};
}

}  // namespace

int64_t ferry_split(int64_t total, int32_t ranks, int32_t rank, int64_t* first) {
  if (total < 0 || rank < 0 || rank >= ranks) return -1;
  if (first != nullptr) *first = total / ranks * rank + lesser<int64_t>(rank, total % ranks);
  return even_share(total, ranks, rank);
}

ferry_status ferry_gemm_workspace(const ferry_gemm_args* args, int32_t ranks, size_t* bytes) {
  return guard([&] {
    const ferry_gemm_args call = read_struct(args, "args");
    GemmProblem problem = read_shape(call, ranks);
    problem.tuning = read_tuning(tuning_of(call));
    required(bytes, "bytes") = gemm_workspace(problem);
  });
}

ferry_status ferry_gemm(ferry_world* world, const ferry_gemm_args* args, ferry_stream stream) {
  return guard([&] {
    const Range range(name_of(read_operation(read_struct(args, "args"))));
    const CollectiveLock lock(world);
    call_of(*world, args).enqueue(stream);
  });
}

ferry_status ferry_gemm_explain(ferry_world* world, const ferry_gemm_args* args,
                                ferry_plan_info* info) {
  return guard([&] {
    const auto lock = lock_world(world);
    write_struct(info, call_of(*world, args).explain(), "info");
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
