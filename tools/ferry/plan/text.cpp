// One rank's part of a plan, for people.
#include <fmt/format.h>

#include "tools/common/elements.hpp"
#include "tools/ferry/io/report_parts.hpp"
#include "tools/ferry/io/text.hpp"
#include "tools/ferry/plan/report.hpp"

namespace ferry::cli {
namespace {

// "4" or "4-7"
std::string span_text(int64_t first, int64_t count) {
  return count == 1 ? std::to_string(first) : fmt::format("{}-{}", first, first + count - 1);
}

// "0-3 5", of rising numbers.
std::string list_text(const std::vector<int>& numbers) {
  std::vector<std::string> runs;
  for (size_t begin = 0, end = 1; begin < numbers.size(); begin = end++) {
    while (end < numbers.size() && numbers[end] == numbers[end - 1] + 1) ++end;
    runs.push_back(span_text(numbers[begin], static_cast<int64_t>(end - begin)));
  }
  return fmt::format("{}", fmt::join(runs, " "));
}

std::string signals_text(const std::vector<int>& signals) {
  constexpr std::array kStarts = {0, done_signal(0), gate_signal(0), kRoundSignals};
  constexpr std::array kKinds = {"chunk", "done", "gate"};
  std::vector<std::string> lists;
  for (size_t kind = 0; kind < kKinds.size(); ++kind) {
    std::vector<int> numbers;
    for (const int index : signals) {
      if (index >= kStarts[kind] && index < kStarts[kind + 1])
        numbers.push_back(index - kStarts[kind]);
    }
    if (!numbers.empty()) lists.push_back(fmt::format("{} {}", kKinds[kind], list_text(numbers)));
  }
  return lists.empty() ? "nothing" : fmt::format("{}", fmt::join(lists, ", "));
}

class RankText {
 public:
  explicit RankText(const PlanReport& report)
      : report_(report), part_(report.plan.ranks[report.rank]) {}

  std::string all() const { return stream() + queues() + tiles(); }

  std::string operator()(const WaitStep& wait) const {
    return "wait    " + signals_text({wait.index});
  }
  std::string operator()(const SignalStep& signal) const {
    return fmt::format("signal  {} at rank {}", signals_text({signal.index}), signal.rank);
  }
  std::string operator()(const CopyStep& copy) const {
    return fmt::format("copy    {}, {} to {}", text(Piece{copy.to, copy.rect}), place(copy.from),
                       place(copy.to));
  }
  std::string operator()(const SendStep& send) const { return "send    " + text(send.copy); }
  std::string operator()(const ReceiveStep& receive) const {
    return "receive " + text(receive.copy);
  }
  std::string operator()(const HostSignalStep& signal) const {
    return fmt::format("signal  host word {} at rank {}", signal.word, signal.rank);
  }
  std::string operator()(const HostWaitStep& wait) const {
    return fmt::format("wait    host word {}", wait.word);
  }
  std::string operator()(const MeetStep& meet) const {
    return meet.early ? "meet    every rank, without waiting for it to call" : "meet    every rank";
  }
  std::string operator()(const StartStep& start) const {
    return fmt::format("start   queue {}{}", span_text(start.first, start.count),
                       start.with_next ? ", with the GEMM" : "");
  }
  std::string operator()(const JoinStep& join) const {
    return "join    queue " + span_text(join.first, join.count);
  }
  std::string operator()(const ComputeStep& step) const { return std::visit(*this, step.kernel); }
  std::string operator()(const TiledGemm& gemm) const {
    const Schedule& schedule = *gemm.schedule;
    return fmt::format("gemm    {} x {} x {}{}{}", schedule.m, schedule.n, schedule.k,
                       gemm.reach == Reach::kNothing ? "" : ", which ", name_of(gemm.reach));
  }
  std::string operator()(const VendorCall& call) const {
    const Piece& moved = report_.shape.moves_a() ? call.a : call.c;
    return fmt::format("gemm    {}, {} {}", text(moved), report_.shape.moves_a() ? "from" : "to",
                       place(moved.place));
  }
  std::string operator()(const TellStep& tell) const {
    return fmt::format("tell    {} at rank {}", signals_text({tell.index}),
                       list_text(ranks_of(tell)));
  }
  std::string operator()(const AwaitStep& await) const {
    return "await   " + signals_text(signals_of(await));
  }
  std::string operator()(const Sum& sum) const {
    std::string line = fmt::format("reduce  {}, {} term{} to {}", text(sum.to), sum.terms.size(),
                                   sum.terms.size() == 1 ? "" : "s", place(sum.to.place));
    if (sum.norm) line += "; normalises";
    if (sum.awaited.any()) line += "; awaits " + signals_text(signals_of({sum.awaited}));
    if (sum.gate != kNoSignal) line += "; opens " + signals_text({sum.gate});
    return line;
  }
  std::string operator()(const PauseStep& /*pause*/) const { return "pause   for the caller"; }

 private:
  std::string text(const Piece& piece) const {
    const Rect& rect = piece.rect;
    const std::string size = format_bytes(static_cast<double>(report_.plan.bytes(piece)));
    const std::string columns = span_text(rect.column, rect.columns);
    const Shape& shape = report_.shape;
    if (shape.collective && !shape.norm) return fmt::format("elements {} ({})", columns, size);
    if (report_.plan.a_scales && report_.plan.area(piece.place).tensor == kAScales) {
      return fmt::format("scales of A ({})", size);
    }
    const bool of_a = !shape.collective && report_.plan.area(piece.place).tensor == kA;
    return fmt::format("rows {}, {} {} ({})", span_text(rect.row, rect.rows),
                       of_a ? "k" : "columns", columns, size);
  }

  std::string text(const NetworkCopy& copy) const {
    return fmt::format("{}, {} to {}", text(Piece{copy.to, report_.plan.area(copy.to).rect}),
                       place(copy.from), place(copy.to));
  }

  std::string place(const Place& place) const {
    return fmt::format("rank {} {}", place.rank, name_of(report_.plan.area(place).space));
  }

  template <typename Steps>
  std::string section(const std::string& title, const Steps& steps) const {
    std::string text = fmt::format("\nRank {}, {}\n", report_.rank, title);
    for (const auto& step : steps) text += fmt::format("  {}\n", std::visit(*this, step));
    return text;
  }

  std::string stream() const { return section("stream", part_.stream); }

  std::string queues() const {
    std::string text;
    for (int queue = 0; queue < std::ssize(part_.queues); ++queue) {
      if (part_.queues[queue].steps.empty()) continue;
      const QueueUse use = use_of_queue(report_, report_.rank, queue);
      std::string title = fmt::format("queue {}", queue);
      if (use.engine) title += fmt::format(" on engine {}", *use.engine);
      if (use.issuer == Issuer::kKernel) title += ", issued by a kernel";
      if (use.issuer == Issuer::kWorkgroups) title += ", run by workgroups";
      text += section(title, part_.queues[queue].steps);
    }
    return text;
  }

  std::string tiles() const {
    const TiledGemm* gemm = part_.tiled_gemm();
    if (gemm == nullptr) return "";
    std::string text =
        fmt::format("\nRank {}, {} tiles in order\n", report_.rank, tile_count(*gemm->schedule));
    for (const Tiles& strip : strips_of(part_)) {
      text += fmt::format("  rows {}: {} tiles{}\n", span_text(strip.rect.row, strip.rect.rows),
                          strip.count,
                          strip.awaited.empty() ? "" : ", await " + signals_text(strip.awaited));
    }
    const std::vector<Tiles> chunks = output_chunks_of(part_);
    if (!chunks.empty()) text += fmt::format("\nRank {}, output chunks\n", report_.rank);
    for (size_t gate = 0; gate < chunks.size(); ++gate) {
      text += fmt::format("  gate {}: {}, {} tiles\n", gate,
                          this->text(Piece{gemm->c, chunks[gate].rect}), chunks[gate].count);
    }
    return text;
  }

  const PlanReport& report_;
  const RankPlan& part_;
};

std::string estimate_text(const PlanReport& report) {
  if (!report.estimate) return fmt::format("\nNo estimate: {}\n", report.machine.no_estimate);
  const Estimate& estimate = *report.estimate;
  const std::string head = "\nEstimate (a model, not a measurement)\n";
  if (report.shape.collective) {
    return head + fmt::format("  time        {}\n", format_seconds(estimate.overlapped));
  }
  std::string bound = fmt::format("the GEMM of rank {}", estimate.rank);
  if (const int from = estimate.last_sender; link_bound(estimate)) {
    bound = fmt::format("the transfers of rank {}", estimate.rank);
    if (from >= 0 && from != estimate.rank) {
      const LinkKind kind = report.machine.placements[from][estimate.rank].link.kind;
      bound = fmt::format("the link from rank {} to rank {} (kind: {}), taken as {:.0f} GB/s", from,
                          estimate.rank, to_string(kind),
                          report.machine.costs.link(from, estimate.rank) / 1e9);
    }
  }
  return head + fmt::format(
                    "  transfer    {}\n  GEMM        {}\n  serial      {}\n"
                    "  overlapped  {}, which hides {:.0f}% of the transfer\n  bound by    {}\n",
                    format_seconds(estimate.transfer), format_seconds(estimate.gemm),
                    format_seconds(estimate.serial), format_seconds(estimate.overlapped),
                    100 * hidden_share(estimate), bound);
}

}  // namespace

std::string plan_text(const PlanReport& report) {
  const Shape& shape = report.shape;
  const Plan& plan = report.plan;
  std::string head = fmt::format("{}, {}, on {} rank{}\nMachine  {}\nPlan     {}", shape.title(),
                                 shape.types(), shape.ranks, shape.ranks == 1 ? "" : "s",
                                 report.machine.description, describe_choices(choices_of(plan)));
  if (plan.gemm == FERRY_MULTIPLIER_FERRY) {
    head += fmt::format("; {}x{} tiles on {} workers", plan.kernel.tile_m, plan.kernel.tile_n,
                        plan.workers);
  }
  if (!report.choice.reason.empty()) head += "\nReason   " + one_line(report.choice.reason);
  head += "\nFigures  " + one_line(report.machine.figures);
  if (report.machine.no_estimate.empty() && !report.choice.compared.empty()) {
    head += "\nExpected " + describe(report.choice.compared);
  }
  if (report.flaw) return fmt::format("{}\n\nChecker: FAILED: {}\n", head, *report.flaw);
  return fmt::format("{}\n{}{}\nChecker: ok, for every rank\n", head, RankText(report).all(),
                     estimate_text(report));
}

}  // namespace ferry::cli
