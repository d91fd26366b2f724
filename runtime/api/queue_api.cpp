// The C entry points for queues, transfers and waits.
#include <array>

#include "runtime/api/guard.hpp"
#include "runtime/ops/transfer.hpp"

using namespace ferry;

namespace {

uint32_t* signal_word(const ferry_signals& signals, int32_t index, int rank, const char* name) {
  if (index < 0 || index >= signals.count) {
    fail(FERRY_ERROR_INVALID_ARGUMENT, "{} is {}; these signals go from 0 to {}", name, index,
         signals.count - 1);
  }
  return signals.world->heap.signals(rank) + signals.first + index;
}

// A peer may be waiting for what `body` enqueues, so its failure is the world's.
template <typename Body>
void enqueue(World& world, Stream stream, Body body) {
  world.faults.check();
  world.device.check_stream(stream);
  world.commit(body);
}

void submit(ferry_queue& queue, const ferry_transfer& transfer, bool put, Stream stream) {
  World& world = *queue.world;
  const std::lock_guard lock(world.mutex);
  std::array<Command, 2> commands;
  size_t count = 0;
  const Copy given{transfer.to,     transfer.from,     transfer.width,
                   transfer.height, transfer.to_pitch, transfer.from_pitch};
  if (const std::optional<Copy> copy = resolve_copy(world, given, queue.peer, put)) {
    commands[count++] = *copy;
  }
  if (transfer.signals != nullptr) {
    if (transfer.signals->world != &world) {
      fail(FERRY_ERROR_INVALID_ARGUMENT, "the signals and the queue belong to different worlds");
    }
    const int receiver = put ? queue.peer : world.roster.rank;
    commands[count++] =
        Signal{signal_word(*transfer.signals, transfer.signal_index, receiver, "signal_index"),
               transfer.signal_value};
  }
  const Submission submission{queue.queue.get(), std::span(commands).first(count)};
  enqueue(world, stream, [&] {
    if (count != 0) world.device.start({&submission, 1}, stream);
  });
}

}  // namespace

ferry_status ferry_wait(ferry_signals* signals, int32_t index, uint32_t value, int32_t peer,
                        ferry_stream stream) {
  return guard("wait", [&] {
    World& world = *required(signals, "signals").world;
    const Awaited awaited{signal_word(*signals, index, world.roster.rank, "index"), value,
                          FaultKind::kSignalTimeout, world.checked_local_rank(peer, "ferry_wait"),
                          index};
    enqueue(world, stream, [&] { world.device.wait(awaited, stream); });
  });
}

ferry_status ferry_queue_create(ferry_world* world, int32_t peer, ferry_queue** queue) {
  return guard([&] {
    const std::lock_guard lock(required(world, "world").mutex);
    required(queue, "queue") = nullptr;
    world->faults.check();
    const Routes& routes = *world->routes;
    std::unique_ptr<Queue> made =
        routes.create_queue(world->checked_local_rank(peer, "ferry_queue_create"));
    const ferry_carrier carrier = routes.test(*made, peer, FERRY_MEMORY_DEVICE);
    std::string description = made->description();
    *queue = &world->queues.emplace_back(
        ferry_queue{world, peer, std::move(made), carrier, std::move(description)});
  });
}

void ferry_queue_destroy(ferry_queue* queue) {
  if (queue == nullptr) return;
  World& world = *queue->world;
  const std::lock_guard lock(world.mutex);
  world.queues.remove_if([&](const ferry_queue& other) { return &other == queue; });
}

ferry_status ferry_queue_get_info(const ferry_queue* queue, ferry_queue_info* info) {
  return guard([&] {
    const ferry_queue& self = required(queue, "queue");
    write_struct(info, {0, self.peer, self.carrier, self.description.c_str()}, "info");
  });
}

ferry_status ferry_put(ferry_queue* queue, const ferry_transfer* transfer, ferry_stream stream) {
  return guard("put", [&] {
    submit(required(queue, "queue"), read_struct(transfer, "transfer"), true, stream);
  });
}

ferry_status ferry_get(ferry_queue* queue, const ferry_transfer* transfer, ferry_stream stream) {
  return guard("get", [&] {
    submit(required(queue, "queue"), read_struct(transfer, "transfer"), false, stream);
  });
}

ferry_status ferry_quiet(ferry_queue* queue, ferry_stream stream) {
  return guard("quiet", [&] {
    World& world = *required(queue, "queue").world;
    const std::lock_guard lock(world.mutex);
    Queue* const joined = queue->queue.get();
    enqueue(world, stream, [&] { world.device.join({&joined, 1}, stream); });
  });
}
