// Owns the log that a traced call fills, and turns it into the C API's events.
#pragma once

#include <vector>

#include "kernels/common/trace.hpp"
#include "runtime/plan/plan.hpp"
#include "runtime/world/sharing.hpp"

namespace ferry {

class Tracer {
 public:
  explicit Tracer(Device& device);

  TraceLog* device_log() const { return reinterpret_cast<TraceLog*>(region_.device); }

  // Forgets the previous call.
  void begin(const TiledGemm* gemm, const std::array<uint8_t, kRoundSignals>& senders);
  // Appends the copy between two stamps, as long as the log has room for those.
  void add_copy(const Copy& copy, const CopyStep& step, int queue, int peer,
                std::vector<Command>& commands);

  void read(ferry_event_fn report, void* context) const;

 private:
  Region region_;
  double nanoseconds_per_tick_;
  TiledGemm gemm_;
  std::array<uint8_t, kRoundSignals> senders_{};
  std::vector<ferry_event> copies_;  // all but their times
};

}  // namespace ferry
