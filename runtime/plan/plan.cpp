#include "runtime/plan/plan.hpp"

#include "runtime/plan/walk.hpp"

namespace ferry {

int64_t Plan::bytes_in(Home home) const {
  int64_t elements = 0;
  for (const std::vector<Area>& of_rank : areas) {
    for (const Area& area : of_rank) {
      if (area.home != home || area.rect.area() == 0) continue;
      elements = greater(elements, area.end(area.pitch));
    }
  }
  return elements * element_bytes;
}

void name_senders(Plan& plan) {
  const int ranks = static_cast<int>(plan.ranks.size());
  for (RankPlan& part : plan.ranks) part.senders.fill(kNobody);
  for (int rank = 0; rank < ranks; ++rank) {
    RankPlan& part = plan.ranks[rank];
    const auto sender = static_cast<uint8_t>(rank);
    for (int gate = 0; gate < part.schedule.output_chunk_count; ++gate) {
      part.senders[gate_signal(gate)] = sender;
    }
    for (const QueuePlan& queue : part.queues) {
      uint8_t source = sender;
      for (const Step& step : queue.steps) {
        const auto* copy = std::get_if<CopyStep>(&step);
        if (copy != nullptr && plan.area(copy->from).home != Home::kStaging)
          source = static_cast<uint8_t>(copy->from.rank);
        if (const auto* receive = std::get_if<ReceiveStep>(&step))
          source = static_cast<uint8_t>(receive->copy.from.rank);
        const auto* signal = std::get_if<SignalStep>(&step);
        if (signal == nullptr) continue;
        plan.ranks[signal->rank].senders[signal->index] = signal->rank == rank ? source : sender;
      }
    }
    for (const StreamStep& step : part.stream) {
      const auto* tell = std::get_if<TellStep>(&step);
      if (tell == nullptr) continue;
      for_each_told(*tell, [&](int told) { plan.ranks[told].senders[tell->index] = sender; });
    }
  }
}

}  // namespace ferry
