#include "runtime/execute/exchange.hpp"

#include <algorithm>

#include "kernels/common/exchange.hpp"
#include "kernels/common/polled_norm.hpp"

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
    if (!to.staged() || !from.staged()) return;
    // Only the sum that a norm is to take goes from slot to slot, right after it is made.
    const ExchangeArgs::Phase& sum = args_.phases[greater(args_.phase_count - 2, 0)];
    if (sum.kind != Kind::kSum ||
        args_.bytes[sum.span - kMaxRanks] != plan_.bytes({copy.from, copy.rect})) {
      refuse();
    }
    last().span = sum.span;
  }

  void add(const Sum& sum) {
    // A rank's norms follow each other, and have equally many terms.
    if (!sum.norm || last().kind != Kind::kNorms) {
      begin(sum.norm ? Kind::kNorms : Kind::kSum);
      last().aligned = args_.slice_bytes % 16 == 0;
      last().terms = static_cast<uint8_t>(sum.terms.size());
    }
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
    args_.phases[args_.phase_count++] = {kind, false, operands_};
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
    if (const Area& area = plan_.area(piece.place); plan_.has_slots(area.space)) {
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

ExchangeArgs exchange_args(const Heap& heap, const Plan& plan, const Slices& slices,
                           const Addresses& addresses, const KernelRoundArgs& round) {
  const int peer = round.ranks > 0 ? (round.watch.rank + 1) % round.ranks : round.watch.rank;
  const bool in_mailbox = slices.space == Space::kMailbox;
  ExchangeArgs args{.round = round,
                    .slots = static_cast<int32_t>(plan.bytes_in(slices.space)),
                    .buffers = slices.buffers,
                    .slice_bytes = slices.bytes,
                    .slices = slices.count,
                    .odd_offset = in_mailbox ? Mailbox::kHalfBytes : 0,
                    .mailbox_offset = reinterpret_cast<std::byte*>(heap.mailbox(peer)) -
                                      reinterpret_cast<std::byte*>(heap.control(peer))};
  for (int rank = 0; rank < round.ranks; ++rank) {
    args.starts[rank] = in_mailbox ? heap.mailbox(rank)->staging[0] : heap.workspace(rank);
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
  args.repeated_begin = slices.opens ? 1 : 0;
  args.repeated_end = args.phase_count - (slices.closes ? 1 : 0);
  return args;
}

// The checker has seen that the plan is this kernel's one program.
PolledSumArgs polled_sum_args(const Heap& heap, const Plan& plan, const Slices& slices,
                              const Addresses& addresses, const KernelRoundArgs& round) {
  const auto& first = std::get<CopyStep>(plan.ranks.front().stream.front());
  const Piece input{first.from, first.rect};
  PolledSumArgs args{round, static_cast<const std::byte*>(addresses.view(input).data),
                     plan.bytes(input), slices.bytes};
  for (int rank = 0; rank < round.ranks; ++rank) args.mailboxes[rank] = heap.mailbox(rank);
  return args;
}

// Null if the rank has none.
const Sum* first_norm(const RankPlan& part) {
  for (const StreamStep& step : part.stream) {
    if (const auto* sum = kernel_of<Sum>(step); sum != nullptr && sum->norm) return sum;
  }
  return nullptr;
}

}  // namespace

void launch_slices(World& world, const BoundPlan& bound, const Addresses& addresses,
                   const Call& call, Stream stream) {
  const Plan& plan = *bound.plan;
  const Roster& roster = world.roster;
  const Slices slices = plan.slices.value_or(Slices{});
  const KernelRoundArgs round{.watch = world.watch(),
                              .call = call,
                              .ranks = roster.passive_peers ? 0 : roster.ranks(),
                              .mark = world.captures.mark(),
                              .own = world.heap.mailbox(roster.rank),
                              .output = bound.results.result,
                              .uses_workspace = plan.workspace_bytes() > 0};
  const auto launch = [&](const auto& args) {
    world.device.launch(&args, plan.mover_units, stream);
  };
  const auto polled = [&] { return polled_sum_args(world.heap, plan, slices, addresses, round); };
  const auto exchange = [&] { return exchange_args(world.heap, plan, slices, addresses, round); };
  const Sum* sum = first_norm(plan.ranks.front());
  if (sum == nullptr) return slices.polled ? launch(polled()) : launch(exchange());

  const RowNorm norm = arguments_of_norm(*sum, 0, addresses, bound.norm);
  const Footprint &total = bound.results.others[0], &scales = bound.results.others[1];
  if (!slices.polled) return launch(ExchangeNormArgs{exchange(), norm, {total, scales}});
  launch(PolledNormArgs{
      polled(), norm, slices.segments, static_cast<int32_t>(plan.slot_bytes()), {total, scales}});
}

}  // namespace ferry
