#include "runtime/execute/exchange.hpp"

#include <algorithm>

#include "runtime/plan/operations/collective.hpp"

namespace ferry {
namespace {

constexpr int64_t kSliceGranule = 256;

using Kind = ExchangeArgs::Kind;

bool is_staging(const Area& area) { return area.home == Home::kWorkspace; }

class Lowering {
 public:
  Lowering(const World& world, const Plan& plan, const Bindings& bindings, ExchangeArgs& args)
      : world_(world), plan_(plan), bindings_(bindings), args_(args), rank_(world.roster.rank) {}

  void cut_slices(int64_t most_bytes) {
    int64_t longest = 1;
    for (int rank = 0; rank < std::ssize(plan_.areas); ++rank) {
      const std::vector<Area>& areas = plan_.areas[rank];
      args_.slots = greater(args_.slots, static_cast<int>(areas.size()) - first_staging(rank));
      for (const Area& area : areas) longest = greater(longest, bytes_of(area));
    }
    const int64_t groups = plan_.mover_units;
    const int64_t room = args_.slots > 0 ? Mailbox::kHalfBytes / groups / args_.slots : INT32_MAX;
    const int64_t share = round_up(ceil_div(longest, groups), kSliceGranule);
    // A workgroup with more than one slice needs two buffers.
    const int64_t bytes = share <= lesser(room, most_bytes)
                              ? share
                              : lesser(round_up(lesser(most_bytes, share), kSliceGranule),
                                       room / 2 / kSliceGranule * kSliceGranule);
    args_.slice_bytes = static_cast<int32_t>(bytes);
    args_.slices = ceil_div(longest, bytes);
  }

  void add(const CopyStep& copy) {
    const ExchangeArgs::Operand to = operand(copy.to), from = operand(copy.from);
    if (!to.staged() && to.span == from.span) return;
    if (args_.phase_count == 0 || last().kind != Kind::kCopies) begin(Kind::kCopies);
    append(to);
    append(from);
  }

  void add(const ReduceStep& sum) {
    begin(Kind::kSum);
    last().aligned = true;
    const auto take = [&](const Place& place) {
      const ExchangeArgs::Operand taken = operand(place);
      append(taken);
      if (taken.staged()) return;
      last().span = taken.span;
      last().aligned &= reinterpret_cast<uintptr_t>(args_.starts[taken.span]) % 16 == 0;
    };
    take(sum.to);
    std::ranges::for_each(sum.from, take);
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
  int64_t bytes_of(const Area& area) const { return area.rect.area() * plan_.element_bytes; }

  // The caller's areas come first.
  int first_staging(int rank) const {
    const std::vector<Area>& areas = plan_.areas[rank];
    return static_cast<int>(std::ranges::partition_point(areas, std::not_fn(is_staging)) -
                            areas.begin());
  }

  void append(ExchangeArgs::Operand operand) {
    if (operands_ == std::size(args_.operands)) refuse();
    args_.operands[operands_++] = operand;
    ++last().operands;
  }

  ExchangeArgs::Operand operand(const Place& place) {
    const Area& area = plan_.area(place);
    if (is_staging(area)) {
      return {static_cast<uint8_t>(place.rank),
              static_cast<uint8_t>(place.area - first_staging(place.rank))};
    }
    const Operand& buffer = area.home == Home::kInput ? bindings_.input : bindings_.output;
    std::byte* start = place.rank != rank_ && buffer.location
                           ? world_.heap.device_address(*buffer.location, place.rank)
                           : static_cast<std::byte*>(buffer.data);
    start += area.offset * plan_.element_bytes;
    int span = 0;
    while (span < spans_ &&
           (args_.starts[kMaxRanks + span] != start || args_.bytes[span] != bytes_of(area)))
      ++span;
    if (span == std::ssize(args_.bytes)) refuse();
    spans_ = greater(spans_, span + 1);
    args_.starts[kMaxRanks + span] = start;
    args_.bytes[span] = bytes_of(area);
    return {static_cast<uint8_t>(kMaxRanks + span), 0};
  }

  const World& world_;
  const Plan& plan_;
  const Bindings& bindings_;
  ExchangeArgs& args_;
  int rank_;
  uint16_t operands_ = 0;
  int spans_ = 0;  // of the caller's data
};

}  // namespace

ExchangeArgs lower_to_exchange(const World& world, const Plan& plan, const Bindings& bindings,
                               int64_t slice_bytes) {
  const Roster& roster = world.roster;
  ExchangeArgs args{.watch = world.watch(),
                    .call = bindings.call,
                    .ranks = roster.passive_peers ? 0 : roster.ranks(),
                    .own = world.heap.mailbox(roster.rank),
                    .output = bindings.results.result};
  for (int rank = 0; rank < args.ranks; ++rank) {
    args.starts[rank] = reinterpret_cast<std::byte*>(world.heap.mailbox(rank));
  }
  Lowering lowering(world, plan, bindings, args);
  lowering.cut_slices(slice_bytes);

  // Which barriers remain must not depend on whether this rank has anything to copy. A push opens
  // with its handshake, and a pull closes with its barrier.
  const std::vector<StreamStep>& stream = plan.ranks.front().stream;
  const bool pushes = plan.direction == FERRY_DIRECTION_PUSH;
  const size_t end =
      stream.size() - (pushes || roster.passive_peers || lends_buffers(plan) ? 0 : 1);
  for (size_t i = pushes ? 1 : 0; i < end; ++i) {
    std::visit(Overloaded{[&](const CopyStep& copy) { lowering.add(copy); },
                          [&](const ReduceStep& sum) { lowering.add(sum); },
                          [&](const MeetStep&) { lowering.begin(Kind::kBarrier); },
                          [&](const AwaitStep&) { lowering.begin(Kind::kBarrier); },
                          [](const TellStep&) {}, [](const auto&) { Lowering::refuse(); }},
               stream[i]);
  }
  return args;
}

}  // namespace ferry
