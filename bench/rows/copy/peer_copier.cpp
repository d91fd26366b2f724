#include "bench/rows/copy/peer_copier.hpp"

#include <algorithm>
#include <filesystem>

#include "base/shared_library.hpp"

namespace ferry::bench {
namespace {

constexpr uint64_t kRowBytes = 2048, kRowPitch = kRowBytes + 256;
constexpr uint64_t kLongestBatch = 32, kBatchBytes = 64 << 20;
constexpr uint64_t kNowhere = ~uint64_t{0};

uint64_t block_bytes(uint64_t largest) {
  return Copies::of(largest, true, true, largest).batch.extent();
}

}  // namespace

Copies Copies::of(uint64_t bytes, bool in_rows, bool pushes, uint64_t largest) {
  const auto count = static_cast<int>(
      std::clamp<uint64_t>(std::min(largest, kBatchBytes) / bytes, 1, kLongestBatch));
  if (in_rows) return {{kRowBytes, bytes / kRowBytes, kRowPitch, count}, pushes};
  return {{bytes, 1, bytes, count}, pushes};
}

std::unique_ptr<Platform> open_platform(const std::string& backend) {
  const std::filesystem::path module =
      std::filesystem::read_symlink("/proc/self/exe").parent_path().parent_path() / "lib" /
      fmt::format("libferry-bench-{}.so", backend);
  auto* const open = SharedLibrary(module.c_str()).find<OpenPlatform>("ferry_bench_open_platform");
  if (open == nullptr) fail_run("{}", dlerror());
  std::unique_ptr<Platform> platform;
  open(platform);
  return platform;
}

PeerCopier::PeerCopier(const Options& options, Peer peer, uint64_t largest, size_t spare_bytes,
                       size_t workspace_bytes)
    : ranks_({.ranks = 2,
              .backend = options.backend.c_str(),
              .timeout_ms = options.timeout_ms,
              .device_heap_bytes =
                  heap_for(block_bytes(largest)) + heap_for(sizeof *wrong_) + spare_bytes,
              .workspace_bytes = workspace_bytes,
              .settings = options.copy_settings.c_str(),
              .passive_peers = peer == Peer::kPassive,
              .kernel_queues = 1}),
      platform_(open_platform(options.backend)) {
  ranks_.each([&](int rank) {
    auto* const block = ranks_[rank].allocate(block_bytes(largest));
    auto* const wrong = ranks_[rank].allocate<uint64_t>(1);
    if (rank == 0) std::tie(block_, wrong_) = std::tuple(block, wrong);
  });
  for (ferry_queue*& queue : queues_) check(ferry_queue_create(world().get(), 1, &queue));
  check(ferry_world_get_handle(world().get(), FERRY_HANDLE_LAYOUT, block_, nullptr, &handle_));
}

std::string PeerCopier::describe() const {
  ferry_queue_info queue{sizeof queue};
  check(ferry_queue_get_info(queues_[0], &queue));
  return fmt::format("{}; {}", describe_carrier(queue.carrier), queue.description);
}

// Up to a quarter of the device, as the planner gives the `cu` mover.
int PeerCopier::groups(const Copies& copies) const {
  return static_cast<int>(std::clamp<uint64_t>(copies.bytes() / platform_->grain(), 1,
                                               std::max(world().info().compute_units / 4, 1)));
}

Pattern PeerCopier::pattern(const Batch& batch) const {
  return {reinterpret_cast<uint64_t*>(block_), batch, seed_};
}

void PeerCopier::launch_on_all(const Kernel& kernel, const Batch& batch) const {
  const uint64_t groups = std::clamp<uint64_t>(batch.extent() / platform_->grain() / 4, 1,
                                               uint64_t{4} * world().info().compute_units);
  platform_->launch(kernel, static_cast<int>(groups), stream());
}

void PeerCopier::prepare(const Copies& copies) {
  const Batch& batch = copies.batch;
  ++seed_;
  launch_on_all(Fill{pattern(batch)}, batch);
  if (!copies.pushes) {
    world().copy(world().on_rank(1, block_), block_, batch.extent());
    launch_on_all(Fill{{pattern(batch).words, batch, 0}}, batch);
  }
  world().synchronize();
}

void PeerCopier::verify(const Copies& copies) {
  const Batch& batch = copies.batch;
  world().synchronize();
  if (copies.pushes) {
    launch_on_all(Fill{{pattern(batch).words, batch, 0}}, batch);
    world().copy(block_, world().on_rank(1, block_), batch.extent());
  }
  uint64_t wrong = kNowhere;
  world().copy(wrong_, &wrong, sizeof wrong);
  launch_on_all(Verify{pattern(batch), wrong_}, batch);
  world().copy(&wrong, wrong_, sizeof wrong);
  if (wrong != kNowhere)
    fail_run("wrong result: the word at offset {} of {}", wrong, batch.extent());
}

double PeerCopier::time_checked(const Copies& copies, const std::function<void()>& enqueue) {
  prepare(copies);
  const double microseconds = platform_->time(stream(), enqueue);
  verify(copies);
  return microseconds / copies.batch.count;
}

Transfer PeerCopier::direct(const Copies& copies, int copy) const {
  const Batch& batch = copies.batch;
  std::byte* to = block_ + batch.offset(copy);
  std::byte* from = world().on_rank(1, to);
  if (copies.pushes) std::swap(to, from);
  return {to, from, batch.width, batch.height, batch.pitch, batch.pitch};
}

double PeerCopier::by_units(const Copies& copies) {
  return time_checked(copies, [&] {
    for (int copy = 0; copy < copies.batch.count; ++copy) {
      platform_->launch(CopyByUnits{direct(copies, copy)}, groups(copies), stream());
    }
  });
}

// The queue's share of one copy: some of its rows, or a part of its only one.
void PeerCopier::submit(const Copies& copies, int copy, int queue, int queues,
                        ferry_stream stream) const {
  const Batch& batch = copies.batch;
  const bool in_rows = batch.height > 1;
  int64_t first = 0;
  const size_t share = ferry_split(static_cast<int64_t>(in_rows ? batch.height : batch.width),
                                   queues, queue, &first);
  std::byte* const place = block_ + batch.offset(copy) + first * (in_rows ? batch.pitch : 1);
  const ferry_transfer transfer{.size = sizeof transfer,
                                .to = place,
                                .from = place,
                                .width = in_rows ? batch.width : share,
                                .height = in_rows ? share : 1,
                                .to_pitch = batch.pitch,
                                .from_pitch = batch.pitch};
  check((copies.pushes ? ferry_put : ferry_get)(queues_[queue], &transfer, stream));
}

double PeerCopier::by_host(const Copies& copies, int queues) {
  return time_checked(copies, [&] {
    for (int copy = 0; copy < copies.batch.count; ++copy) {
      for (int queue = 0; queue < queues; ++queue) submit(copies, copy, queue, queues, stream());
      if (!copies.waits_for_each && copy != copies.batch.count - 1) continue;
      for (int queue = 0; queue < queues; ++queue) check(ferry_quiet(queues_[queue], stream()));
    }
  });
}

double PeerCopier::by_kernel(const Copies& copies) {
  const Issue issue{handle_, block_, copies.batch, copies.pushes, copies.waits_for_each};
  return time_checked(copies, [&] { platform_->launch(issue, 1, stream()); });
}

// A put's own arrival is raised at the peer, so each gate ends with an empty get.
std::vector<ferry_triggered_transfer> PeerCopier::gated(const Copies& copies) const {
  const Batch& batch = copies.batch;
  std::vector<ferry_triggered_transfer> transfers;
  for (int copy = 0; copy < batch.count; ++copy) {
    const int gate = copies.waits_for_each ? copy : 0;
    const ferry_triggered_transfer empty{.size = sizeof empty, .peer = 1, .get = 1, .gate = gate};
    ferry_triggered_transfer& transfer = transfers.emplace_back(empty);
    transfer.get = copies.pushes ? 0 : 1;
    transfer.from = transfer.to = block_ + batch.offset(copy);
    transfer.width = batch.width;
    transfer.height = batch.height;
    transfer.from_pitch = transfer.to_pitch = batch.pitch;
    if (!copies.waits_for_each && copy != batch.count - 1) continue;
    transfers.push_back(empty);
    transfers.back().announce = 1;
    transfers.back().arrival = gate;
  }
  return transfers;
}

// The time includes the round's handshake, which the batch shares.
double PeerCopier::by_trigger(const Copies& copies) {
  const std::vector<ferry_triggered_transfer> transfers = gated(copies);
  const Trigger trigger{handle_, copies.waits_for_each ? copies.batch.count : 1};
  double microseconds = 0;
  prepare(copies);
  ranks_.each([&](int rank) {
    const World& own = ranks_[rank];
    ferry_triggered* plan = nullptr;  // the world frees it after a failure
    check(ferry_triggered_create(own.get(), transfers.data(),
                                 rank == 0 ? static_cast<int>(transfers.size()) : 0, &plan));
    const auto round = [&] {
      check(ferry_triggered_begin(plan, own.stream()));
      if (rank == 0) platform_->launch(trigger, 1, stream());
      check(ferry_finish(own.get(), own.stream()));
    };
    if (rank == 0) {
      microseconds = platform_->time(stream(), round);
    } else {
      round();
    }
    own.synchronize();
    ferry_triggered_destroy(plan);
  });
  verify(copies);
  return microseconds / copies.batch.count;
}

void PeerCopier::beside(const Copies& copies, ferry_carrier carrier, int repeats,
                        const std::function<void()>& work) {
  Copies first = copies;
  first.batch.count = 1;
  prepare(first);
  if (carrier == FERRY_CARRIER_CU) {
    platform_->launch_aside(CopyByUnits{direct(first, 0), repeats}, groups(first));
  } else {
    for (int i = 0; i < repeats; ++i) submit(first, 0, 0, 1, platform_->side_stream());
  }
  work();
  check(ferry_quiet(queues_[0], platform_->side_stream()));
  platform_->finish_aside();
  verify(first);
}

}  // namespace ferry::bench
