#include "runtime/world/faults.hpp"

#include <cstring>

namespace ferry {
namespace {

constexpr uint64_t kChecksPerSecond = 500;

std::string describe(const Call& call) {
  if (call.operation == Operation::kBarrier) return "barrier";
  return fmt::format("ag-gemm (m={}, n={}, k={}, {})", call.m, call.n, call.k,
                     call.dtype == FERRY_F16 ? "f16" : "bf16");
}

std::string describe_mismatch(int rank, const Fault& fault) {
  const std::string mine = describe(fault.mine);
  const std::string theirs = describe(fault.theirs);
  if (mine != theirs) {
    return fmt::format("rank {} called {} but rank {} called {}", rank, mine, fault.peer, theirs);
  }
  return fmt::format(
      "rank {} and rank {} both called {}, but with different counts or tuning, or, for a pull, "
      "with A in different places",
      rank, fault.peer, mine);
}

std::string describe_awaited(const Fault& fault) {
  switch (fault.kind) {
    case FaultKind::kHandshakeTimeout:
      return fmt::format("rank {} to call {}", fault.peer, describe(fault.mine));
    case FaultKind::kSignalTimeout:
      return fmt::format("signal {} from rank {}", fault.index, fault.peer);
    case FaultKind::kQueueTimeout:
      return fmt::format("its queue to rank {}", fault.peer);
    default:
      return fault.index < kMaxChunks
                 ? fmt::format("chunk {} from rank {}", fault.index, fault.peer)
                 : fmt::format("rank {} to finish reading its input", fault.peer);
  }
}

[[noreturn]] void raise(int rank, const Fault& fault) {
  if (fault.kind == FaultKind::kMismatch) {
    fail(FERRY_ERROR_MISMATCH, "ranks disagree in round {}: {}", fault.round,
         describe_mismatch(rank, fault));
  }
  if (fault.kind == FaultKind::kOverlap) {
    fail(FERRY_ERROR_INVALID_ARGUMENT,
         "rank {} began {} while another call of the same world was running; order graph launches "
         "after the world's other calls, or give each stream its own world",
         rank, describe(fault.mine));
  }
  fail(FERRY_ERROR_TIMEOUT, "rank {} timed out in round {}, waiting for {} (expected {}, saw {})",
       rank, fault.round, describe_awaited(fault), fault.expected, fault.seen);
}

}  // namespace

Faults::Faults(Region board, int rank, uint64_t ticks_per_second)
    : region_(std::move(board)), rank_(rank), ticks_per_second_(ticks_per_second) {}

Watch Faults::watch(Control* control) const {
  return {control, reinterpret_cast<Board*>(region_.device), rank_,
          static_cast<uint32_t>(ticks_per_second_ / kChecksPerSecond)};
}

void Faults::set_timeout(uint32_t milliseconds) {
  store_relaxed(&board()->ranks[rank_].timeout_ticks, ticks_per_second_ / 1000 * milliseconds);
}

void Faults::report(ferry_status status, const std::string& message) {
  if (load_relaxed(&board()->poison) != 0 || reported_.test_and_set()) return;
  Board::Entry& entry = board()->ranks[rank_];
  entry.status = status;
  message.copy(entry.message, sizeof entry.message - 1);
  compare_and_swap(&board()->poison, 0U, kPoisonedByHost + rank_);
}

void Faults::check() {
  uint32_t poison = load_relaxed(&board()->poison);
  if (poison == 0) return;
  // Kernels on several devices can poison at once, and the last store stays.
  if (uint32_t first = 0; !first_poison_.compare_exchange_strong(first, poison)) poison = first;
  const int rank = static_cast<int>((poison - 1) % kMaxRanks);
  const Board::Entry& entry = board()->ranks[rank];
  if (poison < kPoisonedByHost) raise(rank, entry.fault);
  throw Error(static_cast<ferry_status>(entry.status),
              std::string(entry.message, strnlen(entry.message, sizeof entry.message)));
}

}  // namespace ferry
