#include "runtime/execute/move_table.hpp"

namespace ferry {

Movers MoveTableWriter::add(const StartStep& start) {
  if (table_ == nullptr) table_ = std::make_unique<MoveTable>();
  const RankPlan& part = plan_.ranks.front();
  const auto queues = std::span(part.queues).subspan(start.first, start.count);
  const bool by_output_chunk = start.issuer == Issuer::kKernel && start.with_next;
  const int lists = by_output_chunk ? part.tiled_gemm()->schedule->output_chunk_count : start.count;
  const Movers movers{world_.heap.moves(), lists_, lists,
                      start.issuer == Issuer::kWorkgroups ? plan_.mover_units : 0};
  for (int list = 0; list < movers.lists; ++list) {
    if (by_output_chunk) {
      for (const QueuePlan& queue : queues) add_moves(queue, gate_signal(list));
    } else {
      add_moves(queues[list], std::nullopt);
    }
    table_->starts[++lists_] = static_cast<uint16_t>(moves_);
  }
  return movers;
}

void MoveTableWriter::add_moves(const QueuePlan& queue, std::optional<int> gate) {
  const int rank = world_.roster.rank;
  Move* move = nullptr;
  size_t previous = 0;
  int awaited = kNoSignal;
  int peer = rank;  // of the latest copy, which a lone signal must follow
  for (const Step& step : queue.steps) {
    const auto* wait = std::get_if<WaitStep>(&step);
    if (wait != nullptr) awaited = wait->index;
    if (gate && awaited != *gate) continue;
    // A move is a wait, a copy and a signal, in the order of their types in Step.
    if (std::exchange(previous, step.index()) >= step.index() || move == nullptr) {
      move = &table_->moves[moves_++];
      *move = {.awaited = kNoSignal, .signal = kNoSignal};
    }
    if (wait != nullptr) {
      move->awaited = static_cast<int16_t>(wait->index);
    } else if (const auto* signal = std::get_if<SignalStep>(&step)) {
      move->signal = static_cast<int16_t>(signal->index);
      move->receiver = static_cast<uint8_t>(signal->rank);
    } else if (const Copy copy = addresses_.copy(std::get<CopyStep>(step)); copy.to != copy.from) {
      peer = peer_of(std::get<CopyStep>(step), rank);
      *move = {static_cast<std::byte*>(copy.to),
               static_cast<const std::byte*>(copy.from),
               copy.width,
               copy.height,
               copy.to_pitch,
               copy.from_pitch,
               move->awaited,
               kNoSignal};
    }
    move->peer = static_cast<uint8_t>(peer);
  }
}

std::span<const std::byte> MoveTableWriter::bytes() const {
  return {reinterpret_cast<const std::byte*>(table_.get()),
          table_ != nullptr ? offsetof(MoveTable, moves) + moves_ * sizeof(Move) : 0};
}

}  // namespace ferry
