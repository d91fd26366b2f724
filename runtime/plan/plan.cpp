#include "runtime/plan/plan.hpp"

#include "runtime/plan/walk.hpp"

namespace ferry {

int64_t workspace_pitch(int64_t columns, ferry_dtype dtype) {
  for (const int64_t bytes : {128, 16}) {
    const int64_t pitch = round_up<int64_t>(columns, bytes / element_bytes(dtype));
    if (pitch <= (is_fp8(dtype) ? columns * 3 / 2 : 2 * columns)) return pitch;
  }
  return columns;
}

int64_t workspace_for(int64_t rows, int64_t columns, ferry_dtype dtype) {
  return rows * workspace_pitch(columns, dtype) * element_bytes(dtype);
}

void TiledGemm::multiply(const Rect& product, const Rect& factor, const Place& from,
                         const Place& to) {
  input = from;
  c = to;
  row = product.row;
  column = product.column;
  k = factor.column;
  schedule->m = static_cast<int32_t>(product.rows);
  schedule->n = static_cast<int32_t>(product.columns);
  schedule->k = static_cast<int32_t>(factor.columns);
}

const TiledGemm* RankPlan::tiled_gemm() const {
  for (const StreamStep& step : stream) {
    if (const auto* found = kernel_of<TiledGemm>(step)) return found;
  }
  return nullptr;
}

bool RankPlan::starts_early() const {
  for (const StreamStep& step : stream) {
    if (const auto* meet = std::get_if<MeetStep>(&step)) return meet->early;
  }
  return false;
}

bool Plan::holds_device_for_peers(const RankPlan& part) const {
  const TiledGemm* tiled = part.tiled_gemm();
  return tiled != nullptr && tiled->schedule->chunk_count > 0 && !kernel.yields;
}

Plan::Plan(std::vector<Tensor> its_tensors, int rank_count, int active)
    : tensors(std::move(its_tensors)), areas(rank_count), ranks(rank_count) {
  for (int rank = 0; rank < rank_count; ++rank) {
    ranks[rank].passive = active != kEveryRank && rank != active;
  }
}

Place Plan::output_of(int rank, int tensor) const {
  const auto found = std::ranges::find_if(areas[rank], [&](const Area& area) {
    return area.tensor == tensor && area.space == Space::kOutput;
  });
  return {rank, static_cast<int>(found - areas[rank].begin())};
}

int64_t Plan::extent(const Area& area, int64_t ld) const {
  if (has_slots(area.space)) return 1;
  if (area.rect.area() == 0) return 0;
  return ((area.rect.rows - 1) * ld + area.rect.columns) *
         element_bytes(tensors[area.tensor].dtype);
}

Place Plan::allocate(int rank, Area area, int64_t alignment) {
  const auto space = static_cast<size_t>(area.space);
  const bool slot = has_slots(area.space);
  int64_t& used = ranks[rank].allocated[space];
  area.offset = slot ? used : round_up(used, alignment);
  used = area.offset +
         (slot ? 1 : area.rect.rows * area.pitch * element_bytes(tensors[area.tensor].dtype));
  if (const int64_t size = extent(area, area.pitch); size > 0) {
    needed[space] = greater(needed[space], area.offset + size);
  }
  return add_area(rank, area);
}

Place Plan::add_workspace(int rank, int tensor, const Rect& rect, int addend) {
  const ferry_dtype type = tensors[tensor].dtype;
  return allocate(rank,
                  {tensor, Space::kWorkspace, rect, 0, workspace_pitch(rect.columns, type), addend},
                  element_bytes(type));
}

void name_senders(Plan& plan) {
  const int ranks = static_cast<int>(plan.ranks.size());
  for (RankPlan& part : plan.ranks) part.senders.fill(kNobody);
  for (int rank = 0; rank < ranks; ++rank) {
    RankPlan& part = plan.ranks[rank];
    const auto sender = static_cast<uint8_t>(rank);
    for (const QueuePlan& queue : part.queues) {
      uint8_t source = sender;
      for (const Step& step : queue.steps) {
        const auto* copy = std::get_if<CopyStep>(&step);
        if (copy != nullptr && plan.area(copy->from).space != Space::kStaging)
          source = static_cast<uint8_t>(copy->from.rank);
        if (const auto* receive = std::get_if<ReceiveStep>(&step))
          source = static_cast<uint8_t>(receive->copy.from.rank);
        const auto* wait = std::get_if<WaitStep>(&step);
        if (wait != nullptr && wait->index >= gate_signal(0)) part.senders[wait->index] = sender;
        const auto* signal = std::get_if<SignalStep>(&step);
        if (signal == nullptr) continue;
        plan.ranks[signal->rank].senders[signal->index] = signal->rank == rank ? source : sender;
      }
    }
    for (const StreamStep& step : part.stream) {
      if (const auto* sum = kernel_of<Sum>(step)) {
        for (int gate = gate_signal(0); gate < sum_gate(0); ++gate) {
          if (sum->awaited[gate]) part.senders[gate] = sender;
        }
      }
      const auto* tell = std::get_if<TellStep>(&step);
      if (tell == nullptr) continue;
      for_each_told(*tell, [&](int told) { plan.ranks[told].senders[tell->index] = sender; });
    }
  }
}

}  // namespace ferry
