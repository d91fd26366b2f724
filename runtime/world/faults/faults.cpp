#include "runtime/world/faults/faults.hpp"

#include <bitset>
#include <cstdio>
#include <cstring>

#include "runtime/world/faults/fault_text.hpp"

namespace ferry {
namespace {

constexpr uint64_t kChecksPerSecond = 500;

}  // namespace

Faults::Faults(Region region, int rank, uint64_t ticks_per_second, Log log)
    : region_(std::move(region)),
      rank_(rank),
      ticks_per_second_(ticks_per_second),
      log_(log),
      monitor_(*fault_page(), shared().ranks, rank, ticks_per_second) {}

Faults::~Faults() { leave(); }

void Faults::leave() noexcept {
  if (left_.exchange(true)) return;
  store_relaxed<uint32_t>(&liveness().state, poisoned() ? Liveness::kInformed : Liveness::kLeft);
}

Watch Faults::watch(Control* control) const {
  return {control, reinterpret_cast<FaultPage*>(region_.device), rank_,
          static_cast<uint32_t>(ticks_per_second_ / kChecksPerSecond)};
}

void Faults::set_timeout(uint32_t milliseconds) {
  store_relaxed(&fault_page()->ranks[rank_].timeout_ticks, ticks_per_second_ / 1000 * milliseconds);
}

std::chrono::milliseconds Faults::timeout() const {
  const uint64_t ticks = load_relaxed(&fault_page()->ranks[rank_].timeout_ticks);
  return std::chrono::milliseconds(ticks / (ticks_per_second_ / 1000));
}

void Faults::report(ferry_status status, std::string_view message) noexcept {
  if (poisoned() || reported_.test_and_set()) return;
  FaultPage::Entry& entry = fault_page()->ranks[rank_];
  entry.status = status;
  std::memcpy(entry.message, message.data(), std::min(message.size(), sizeof entry.message - 1));
  compare_and_swap(&fault_page()->poison, 0U, kPoisonedByHost + rank_);
}

void Faults::report_own(ferry_status status, const char* action, const char* detail) noexcept {
  char text[sizeof FaultPage::Entry::message];
  // Not fmt::format_to_n(), which Clang 18 and later do not find in a libfmt 9 that GCC built.
  std::snprintf(text, sizeof text, "rank %d %s%s", rank_, action, detail);
  report(status, text);
}

void Faults::report_own(const std::exception& error, const char* action) noexcept {
  const auto [status, text] = cause_of(error);
  report_own(status, action, text);
  for (uint32_t polls = 0; !poisoned(); ++polls) relax(polls);
}

void Faults::check() {
  const uint32_t poison = load_relaxed(&fault_page()->poison);
  if (poison == 0) return;
  // Kernels on several devices can poison at once, and the last store stays.
  const std::lock_guard lock(wording_);
  if (!first_) {
    if (!left_) store_relaxed<uint32_t>(&liveness().state, Liveness::kInformed);
    log_.write(LogLevel::kError, first_.emplace(error_for(poison)).what());
  }
  throw Error(*first_);
}

Error Faults::error_for(uint32_t poison) const {
  const int rank = static_cast<int>((poison - 1) % kMaxRanks);
  const FaultPage::Entry& entry = fault_page()->ranks[rank];
  if (poison >= kPoisonedByHost) {
    return {static_cast<ferry_status>(entry.status),
            std::string(entry.message, strnlen(entry.message, sizeof entry.message))};
  }
  Error error = error_of(entry.fault, rank, load_relaxed(&entry.gone) != 0);
  if (error.status() != FERRY_ERROR_TIMEOUT) return error;
  return {error.status(), error.what() + trace_timeout(rank)};
}

// What held up the rank that `rank` waited for, and so on; then the ranks that are gone.
std::string Faults::trace_timeout(int rank) const {
  std::string waits;
  std::string absences;
  std::bitset<kMaxRanks> told;
  for (int peer = 0; peer < kMaxRanks; ++peer) {
    const std::optional<std::string> absence = shared().ranks[peer].absence(peer);
    if (absence) absences += "; " + *absence;
    told[peer] = absence || peer == rank;
  }
  const Fault& fault = fault_page()->ranks[rank].fault;
  for (int peer = fault.peer; peer >= 0 && peer < kMaxRanks && !told[peer];) {
    const WaitTarget target{load_relaxed(&fault_page()->ranks[peer].overdue.word)};
    if (target.kind() == FaultKind::kNone) break;
    waits +=
        fmt::format("; rank {} was waiting for {}", peer, describe(target, fault.mine.operation));
    told.set(peer);
    peer = target.peer();
  }
  return waits + absences;
}

}  // namespace ferry
