#include "runtime/world/tracer.hpp"

#include <cmath>

namespace ferry {

Tracer::Tracer(Device& device)
    : region_(private_host_region(device, sizeof(TraceLog))),
      nanoseconds_per_tick_(1e9 / static_cast<double>(device.traits().ticks_per_second)) {}

void Tracer::begin(const TiledGemm* gemm, const std::array<uint8_t, kRoundSignals>& senders) {
  senders_ = senders;
  if (gemm != nullptr) gemm_ = *gemm;
  copies_.clear();
}

void Tracer::add_copy(const Copy& copy, const CopyStep& step, int queue, int peer,
                      std::vector<Command>& commands) {
  const size_t slot = 2 * copies_.size();
  if (slot == std::extent_v<decltype(TraceLog::stamps)>) {
    commands.emplace_back(copy);
    return;
  }
  TraceLog::Stamp* stamps = device_log()->stamps + slot;
  commands.insert(commands.end(), {Stamp{&stamps[0].ticks}, copy, Stamp{&stamps[1].ticks}});
  copies_.push_back({sizeof(ferry_event), FERRY_EVENT_COPY, queue, 0, 0, peer, step.chunk,
                     step.rect.row, step.rect.column});
}

void Tracer::read(ferry_event_fn report, void* context) const {
  const TraceLog& log = *reinterpret_cast<const TraceLog*>(region_.user);
  const auto emit = [&](ferry_event event, uint64_t begin, uint64_t end) {
    // A double would round a clock that counts from 1970 to a quarter of a microsecond.
    const auto nanoseconds = [&](uint64_t ticks) {
      return std::llround(static_cast<long double>(ticks) * nanoseconds_per_tick_);
    };
    event.begin_ns = nanoseconds(begin);
    event.end_ns = nanoseconds(end);
    report(context, &event);
  };
  for (size_t i = 0; i < copies_.size(); ++i) {
    emit(copies_[i], log.stamps[2 * i].ticks, log.stamps[2 * i + 1].ticks);
  }
  for (const TraceEvent& logged : std::span(log.events, lesser(log.count, TraceLog::kCapacity))) {
    ferry_event event{sizeof event, logged.kind, logged.worker, 0, 0, -1,
                      -1,           logged.row,  logged.column};
    if (logged.kind == FERRY_EVENT_WAIT) {
      const Arrival& chunk = gemm_.schedule->chunks[logged.row % kMaxChunks];
      event.peer = senders_[logged.row % kMaxChunks];
      event.chunk = logged.row;
      event.row = gemm_.row + chunk.row_begin;
      event.column = chunk.k_begin;
    }
    emit(event, logged.begin, logged.end);
  }
}

}  // namespace ferry
