// The C entry points of <ferry/collective.h>.
#include "base/in_range.hpp"
#include "runtime/api/access.hpp"
#include "runtime/execute/collective_call.hpp"
#include "runtime/plan/operations/collective.hpp"

using namespace ferry;

namespace {

Collective call_of(World& world, const ferry_collective_args& args, bool open) {
  return {world, args, args.tuning != nullptr ? read_struct(args.tuning, "tuning") : ferry_tuning{},
          open};
}

ferry_status enqueue(World* world, const ferry_collective_args* given, bool open, Stream stream) {
  return guard([&] {
    const ferry_collective_args args = read_struct(given, "args");
    const Range range(name_of(checked_enum(args.operation, FERRY_REDUCE_SCATTER, "operation")));
    const CollectiveLock lock(world);
    call_of(*world, args, open).enqueue(stream);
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
  return enqueue(world, args, false, stream);
}

ferry_status ferry_collective_begin(ferry_world* world, const ferry_collective_args* args,
                                    ferry_stream stream) {
  return enqueue(world, args, true, stream);
}

ferry_status ferry_collective_explain(ferry_world* world, const ferry_collective_args* args,
                                      ferry_plan_info* info) {
  return guard([&] {
    const auto lock = lock_world(world);
    write_struct(info, call_of(*world, read_struct(args, "args"), false).explain(), "info");
  });
}
