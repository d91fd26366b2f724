#include "runtime/world/faults/fault_text.hpp"

#include <initializer_list>

#include "runtime/plan/names.hpp"
#include "runtime/plan/operations.hpp"

namespace ferry {
namespace {

// Another process or a user's kernel wrote the value, so it may be any.
template <typename Value>
const char* name_of(Value value, std::initializer_list<const char*> names) {
  const auto index = static_cast<size_t>(value);
  return index < names.size() ? names.begin()[index] : "unknown";
}

bool is_gemm(Operation operation) { return operation >= Operation::kGemm; }
bool is_collective(Operation operation) {
  return operation >= Operation::kCollective && !is_gemm(operation);
}

const char* name_of(Operation operation) {
  const auto among = [&](Operation first, std::span<const char* const> names) {
    const size_t index = static_cast<size_t>(operation) - static_cast<size_t>(first);
    return index < names.size() ? names[index] : "unknown";
  };
  if (is_gemm(operation)) return among(Operation::kGemm, gemm_operation_names());
  if (is_collective(operation)) return among(Operation::kCollective, kCollectiveNames);
  return name_of(operation, {"nothing", "barrier", "a triggered plan"});
}

std::string describe_mismatch(int rank, const Fault& fault) {
  const std::string mine = describe(fault.mine);
  const std::string theirs = describe(fault.theirs);
  if (fault.expected != fault.seen) {
    return fmt::format(
        "a call was refused on some ranks only: rank {} has skipped {} and rank {} has skipped {}; "
        "they then called {} and {}",
        rank, fault.expected, fault.peer, fault.seen, mine, theirs);
  }
  if (mine != theirs) {
    return fmt::format("rank {} called {} but rank {} called {}", rank, mine, fault.peer, theirs);
  }
  if (fault.mine.operation == Operation::kTriggered) {
    return fmt::format("rank {} and rank {} began different triggered plans", rank, fault.peer);
  }
  return fmt::format(
      "rank {} and rank {} both called {}, but with different counts, norms, FP8 types or "
      "scalings, tuning or tags (from PyTorch: shapes or types), or with a buffer that peers reach "
      "in different places: it must "
      "be outside the heap on every rank, or at one place in it with one leading dimension; or one "
      "replayed a graph from before the workspace grew",
      rank, fault.peer, mine);
}

std::string describe_round_signal(WaitTarget target, Operation operation) {
  if (target.index() >= gate_signal(0)) {
    return fmt::format("a kernel of its own to trigger gate {}", target.index() - gate_signal(0));
  }
  if (target.index() >= done_signal(0)) {
    return fmt::format("rank {} to finish reading or writing its memory",
                       target.index() - done_signal(0));
  }
  const char* noun = operation == Operation::kTriggered ? "arrival" : "chunk";
  return fmt::format("{} {} from rank {}", noun, target.index(), target.peer());
}

std::string describe_awaited(const Fault& fault) {
  const std::string awaited =
      describe(WaitTarget::of(fault.kind, fault.peer, fault.index), fault.mine.operation);
  return fault.kind == FaultKind::kHandshakeTimeout ? awaited + " " + describe(fault.mine)
                                                    : awaited;
}

std::string describe_cause(const Refusal& refusal) {
  using enum Refusal::Cause;
  const auto value = static_cast<int64_t>(refusal.value);
  const std::string bytes = refusal.extent == UINT64_MAX ? "rows that exceed the address space"
                                                         : fmt::format("{} bytes", refusal.extent);
  switch (refusal.cause) {
    case kLayout:
      return fmt::format("the handle has layout {}, but the kernel was compiled for layout {}",
                         value, refusal.limit);
    case kPeer:
      return fmt::format("peer is {}; it must be from 0 to {}", value, refusal.limit - 1);
    case kSignal:
      return fmt::format("signal is {}, but the handle has {} signals", value, refusal.limit);
    case kChunk:
      return fmt::format("chunk is {}, but the all-gather has {} chunks", value, refusal.limit);
    case kPitch:
      return fmt::format("a pitch is {}, less than the width of {}", value, refusal.extent);
    case kBlock:
    case kLocalBlock:
      return fmt::format("{}{} at offset {} do not fit the handle's block of {} bytes",
                         refusal.cause == kLocalBlock ? "on the local side, " : "", bytes, value,
                         refusal.limit);
    case kLocal:
      return fmt::format("the local side, {} at address {:#x}, is not memory", bytes,
                         refusal.value);
    case kNoQueues:
      return "the world was created without kernel_queues";
    case kNoPlan:
      return "no triggered plan is open; launch the kernel between ferry_triggered_begin() and "
             "ferry_finish()";
    case kNoGather:
      return "no all-gather is open; launch the kernel between ferry_collective_begin() and "
             "ferry_finish()";
    case kNoCall:
      return "neither a triggered plan nor an all-gather is open";
    case kGate:
      return fmt::format("the open plan has no gate {}", value);
    case kArrival:
      return fmt::format("nobody raises arrival {} in the open call", value);
    case kRemote:
      return fmt::format("it does not work across nodes, and peer {} is on another", value);
    case kOverlap:
      return "its two sides overlap";
    case kRow:
      return fmt::format("row is {}; it must not be negative", value);
  }
  return "the cause is unknown to this version of Ferry";
}

std::string describe_refusal(int rank, const Refusal& refusal) {
  const char* function =
      name_of(refusal.function, {"put", "get", "signal", "quiet", "wait", "test", "peer_pointer",
                                 "trigger", "wait_arrival", "test_arrival", "chunk_count",
                                 "rows_of_chunk", "chunk_of_row", "wait_rows"});
  return fmt::format("a kernel of rank {} called ferry::device::{}: {}", rank, function,
                     describe_cause(refusal));
}

}  // namespace

std::string describe(const Call& call) {
  const char* name = name_of(call.operation);
  const char* dtype = call.dtype < kElementNames.size() ? kElementNames[call.dtype] : "unknown";
  if (is_gemm(call.operation)) {
    return fmt::format("{} (m={}, n={}, k={}, {})", name, call.m, call.n, call.k, dtype);
  }
  if (is_collective(call.operation)) {
    return fmt::format("{} (count={}, {})", name, uint64_t{call.n} << 32 | call.m, dtype);
  }
  return name;
}

std::string describe(WaitTarget target, Operation operation) {
  switch (target.kind()) {
    case FaultKind::kHandshakeTimeout:
      return fmt::format("rank {} to call", target.peer());
    case FaultKind::kSignalTimeout:
      return fmt::format("signal {} from rank {}", target.index(), target.peer());
    case FaultKind::kQueueTimeout:
      return fmt::format("its queue to rank {}", target.peer());
    default:
      return describe_round_signal(target, operation);
  }
}

Error error_of(const Fault& fault, int rank, bool peer_gone) {
  switch (fault.kind) {
    case FaultKind::kMismatch:
      return {FERRY_ERROR_MISMATCH, fmt::format("ranks disagree in round {}: {}", fault.round,
                                                describe_mismatch(rank, fault))};
    case FaultKind::kGraphOrder:
      return {FERRY_ERROR_MISMATCH,
              fmt::format("ranks disagree in round {}: of their captured calls of {}, rank {} "
                          "replayed number {} but rank {} number {}; capture graphs in the same "
                          "order on every rank, and order their launches",
                          fault.round, describe(fault.mine), rank, fault.expected, fault.peer,
                          fault.seen)};
    case FaultKind::kStaleWait:
      return {FERRY_ERROR_INVALID_ARGUMENT,
              fmt::format("rank {} replayed a ferry_wait for signal {} to reach {}, but the word "
                          "still held {} from an earlier replay; between replays, set it to 0 with "
                          "ferry_put",
                          rank, fault.index, fault.expected, fault.seen)};
    case FaultKind::kOverlap:
      return {FERRY_ERROR_INVALID_ARGUMENT,
              fmt::format("rank {} began {} while another call of the same world was running; "
                          "order graph launches after the world's other calls, or give each "
                          "stream its own world",
                          rank, describe(fault.mine))};
    case FaultKind::kRefusal:
      return {FERRY_ERROR_INVALID_ARGUMENT, describe_refusal(rank, fault.refusal)};
    default:
      return {FERRY_ERROR_TIMEOUT,
              fmt::format("rank {} {} in round {}, waiting for {} (expected {}, saw {})", rank,
                          peer_gone ? "gave up" : "timed out", fault.round, describe_awaited(fault),
                          fault.expected, fault.seen)};
  }
}

}  // namespace ferry
