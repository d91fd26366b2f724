// The C entry points of <ferry/collective.h>.
#include "base/in_range.hpp"
#include "runtime/api/access.hpp"
#include "runtime/execute/executor.hpp"
#include "runtime/plan/operations/collective.hpp"

using namespace ferry;

namespace {

BoundPlan bind_tuned_collective(World& world, const ferry_collective_args& args, bool open) {
  return bind_collective(world, args, read_optional_struct(args.tuning, "tuning"), open);
}

ferry_status enqueue_collective(World* world, const ferry_collective_args* given, bool open,
                                Stream stream) {
  return guard([&] {
    const ferry_collective_args args = read_struct(given, "args");
    const Range range(name_of(checked_enum(args.operation, FERRY_REDUCE_SCATTER, "operation")));
    const CollectiveLock lock(world);
    BoundPlan bound = bind_tuned_collective(*world, args, open);
    if (!open) return execute(*world, bound, stream);
    execute_open(*world, std::make_shared<BoundPlan>(std::move(bound)), stream);
  });
}

}  // namespace

ferry_status ferry_collective_workspace(const ferry_collective_args* args, int32_t ranks,
                                        size_t* bytes) {
  return guard([&] {
    required(bytes, "bytes") =
        collective_workspace(read_collective(read_struct(args, "args"), ranks));
  });
}

ferry_status ferry_collective(ferry_world* world, const ferry_collective_args* args,
                              ferry_stream stream) {
  return enqueue_collective(world, args, false, stream);
}

ferry_status ferry_collective_begin(ferry_world* world, const ferry_collective_args* args,
                                    ferry_stream stream) {
  return enqueue_collective(world, args, true, stream);
}

ferry_status ferry_collective_explain(ferry_world* world, const ferry_collective_args* args,
                                      ferry_plan_info* info) {
  return guard([&] {
    const auto lock = lock_world(world);
    const ferry_collective_args call = read_struct(args, "args");
    ferry_plan_info found = explain(*world, bind_tuned_collective(*world, call, false));
    if (call.count == 0) found.carrier = FERRY_CARRIER_NONE;
    write_struct(info, found, "info");
  });
}
