// The C entry points for users' kernels: handles and triggered plans.
#include "base/in_range.hpp"
#include "runtime/api/access.hpp"
#include "runtime/execute/executor.hpp"
#include "runtime/execute/triggered.hpp"

using namespace ferry;

namespace {

void set_block(const World& world, const void* block, ferry_handle& handle) {
  const std::optional<Location> location = world.heap.locate(block);
  const std::optional<size_t> bytes =
      location ? world.heap.allocator(location->memory).rest_of_block(location->offset)
               : std::nullopt;
  if (!location || !bytes) {
    fail(FERRY_ERROR_INVALID_ARGUMENT, "block is not in a live block of this world's heap");
  }
  world.heap.require_reachable(location->memory, "a handle's block");
  handle.block_bytes = *bytes;
  handle.block_offset = Heap::region_offset(*location);
  handle.memory = location->memory;
}

}  // namespace

ferry_status ferry_world_get_handle(ferry_world* world, uint32_t layout, const void* block,
                                    const ferry_signals* signals, ferry_handle* handle) {
  return guard([&] {
    const auto lock = lock_world(world);
    if (layout != FERRY_HANDLE_LAYOUT) {
      fail(FERRY_ERROR_UNSUPPORTED, "layout is {}; this version of Ferry serves layout {}", layout,
           FERRY_HANDLE_LAYOUT);
    }
    const Watch watch = world->watch();
    ferry_handle made{.layout = layout,
                      .rank = world->roster.rank,
                      .ranks = world->roster.ranks(),
                      .control = watch.control,
                      .board = watch.fault_page,
                      .check_ticks = watch.check_ticks};
    if (block != nullptr) set_block(*world, block, made);
    if (signals != nullptr) {
      if (signals->world != world) {
        fail(FERRY_ERROR_INVALID_ARGUMENT, "the signals belong to another world");
      }
      made.signal_count = signals->count;
      made.signal_offset = Heap::signal_offset(signals->first);
    }
    required(handle, "handle") = made;
  });
}

ferry_status ferry_triggered_create(ferry_world* world, const ferry_triggered_transfer* transfers,
                                    int32_t count, ferry_triggered** plan) {
  return guard([&] {
    const CollectiveLock lock(world);
    required(plan, "plan") = nullptr;
    const auto read = [&] {
      return read_structs(transfers, in_range<size_t>(count, 0, FERRY_MAX_TRANSFERS, "count"),
                          "transfers");
    };
    *plan = world->triggered.emplace_back(std::make_shared<ferry_triggered>(*world, read)).get();
  });
}

void ferry_triggered_destroy(ferry_triggered* plan) {
  if (plan == nullptr || is_inherited(plan->world)) return;
  World& world = plan->world;
  const std::lock_guard lock(world.mutex);
  world.triggered.remove_if([&](const auto& other) { return other.get() == plan; });
}

ferry_status ferry_triggered_begin(ferry_triggered* plan, ferry_stream stream) {
  return guard("triggered-begin", [&] {
    const CollectiveLock lock(&required(plan, "plan").world);
    execute_open(plan->world, plan->bound, stream);
  });
}
