#include "runtime/execute/exchange.hpp"

#include <algorithm>

namespace ferry {
namespace {

using Kind = ExchangeArgs::Kind;

class Lowering {
 public:
  Lowering(const Plan& plan, const Addresses& addresses, ExchangeArgs& args)
      : plan_(plan), addresses_(addresses), args_(args) {}

  void add(const CopyStep& copy) {
    const ExchangeArgs::Operand to = operand({copy.to, copy.rect}),
                                from = operand({copy.from, copy.rect});
    if (!to.staged() && to.span == from.span) return;
    if (args_.phase_count == 0 || last().kind != Kind::kCopies) begin(Kind::kCopies);
    append(to);
    append(from);
  }

  void add(const Sum& sum) {
    begin(Kind::kSum);
    last().aligned = true;
    const auto take = [&](const Place& place) {
      const ExchangeArgs::Operand taken = operand({place, sum.to.rect});
      append(taken);
      if (taken.staged()) return;
      last().span = taken.span;
      last().aligned &= reinterpret_cast<uintptr_t>(args_.starts[taken.span]) % 16 == 0;
    };
    take(sum.to.place);
    std::ranges::for_each(sum.terms, take);
  }

  void begin(Kind kind) {
    if (args_.phase_count == ExchangeArgs::kMaxPhases) refuse();
    args_.phases[args_.phase_count++] = {kind, false, operands_, 0, 0};
  }

  [[noreturn]] static void refuse() {
    fail(FERRY_ERROR_INTERNAL, "the plan does not fit into one kernel");
  }

 private:
  ExchangeArgs::Phase& last() { return args_.phases[args_.phase_count - 1]; }

  void append(ExchangeArgs::Operand operand) {
    if (operands_ == std::size(args_.operands)) refuse();
    args_.operands[operands_++] = operand;
    ++last().operands;
  }

  ExchangeArgs::Operand operand(const Piece& piece) {
    if (const Area& area = plan_.area(piece.place); area.space == Space::kMailbox) {
      return {static_cast<uint8_t>(piece.place.rank), static_cast<uint8_t>(area.offset)};
    }
    auto* start = static_cast<std::byte*>(addresses_.view(piece).data);
    const int64_t bytes = plan_.bytes(piece);
    int span = 0;
    while (span < spans_ && (args_.starts[kMaxRanks + span] != start || args_.bytes[span] != bytes))
      ++span;
    if (span == std::ssize(args_.bytes)) refuse();
    spans_ = greater(spans_, span + 1);
    args_.starts[kMaxRanks + span] = start;
    args_.bytes[span] = bytes;
    return {static_cast<uint8_t>(kMaxRanks + span), 0};
  }

  const Plan& plan_;
  const Addresses& addresses_;
  ExchangeArgs& args_;
  uint16_t operands_ = 0;
  int spans_ = 0;  // of the caller's data
};

}  // namespace

ExchangeArgs exchange_args(const World& world, const Plan& plan, const Addresses& addresses,
                           const Call& call) {
  const Roster& roster = world.roster;
  const Slices slices = plan.slices.value_or(Slices{});
  ExchangeArgs args{.watch = world.watch(),
                    .call = call,
                    .ranks = roster.passive_peers ? 0 : roster.ranks(),
                    .slots = static_cast<int32_t>(plan.bytes_in(Space::kMailbox)),
                    .slice_bytes = slices.bytes,
                    .slices = slices.count,
                    .own = world.heap.mailbox(roster.rank)};
  for (int rank = 0; rank < args.ranks; ++rank) {
    args.starts[rank] = reinterpret_cast<std::byte*>(world.heap.mailbox(rank));
  }
  Lowering lowering(plan, addresses, args);
  const RankPlan& part = plan.ranks.front();
  for (const StreamStep& step : std::span(part.stream).subspan(first_sliced_step(plan, part))) {
    std::visit(
        Overloaded{[&](const CopyStep& copy) { lowering.add(copy); },
                   [&](const ComputeStep& sum) { lowering.add(std::get<Sum>(sum.kernel)); },
                   [&](const MeetStep&) { lowering.begin(Kind::kBarrier); },
                   [&](const AwaitStep&) { lowering.begin(Kind::kBarrier); }, [](const auto&) {}},
        step);
  }
  return args;
}

}  // namespace ferry
