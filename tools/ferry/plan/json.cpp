// Every rank's part of a plan, for programs.
#include <nlohmann/json.hpp>

#include "tools/ferry/io/report_parts.hpp"
#include "tools/ferry/plan/report.hpp"

namespace ferry::cli {
namespace {

template <typename T>
Json or_null(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

Json with_rect(Json object, const Rect& rect) {
  object["row"] = rect.row;
  object["rows"] = rect.rows;
  object["column"] = rect.column;
  object["columns"] = rect.columns;
  return object;
}

struct StepJson {
  const Plan& plan;
  bool moves_a;

  Json operator()(const WaitStep& wait) const { return {{"do", "wait"}, {"signal", wait.index}}; }
  Json operator()(const SignalStep& signal) const {
    return {{"do", "signal"}, {"rank", signal.rank}, {"signal", signal.index}};
  }
  Json operator()(const CopyStep& copy) const {
    return with_rect({{"do", "copy"},
                      {"from", copy.from.rank},
                      {"from_buffer", buffer(copy.from)},
                      {"to", copy.to.rank},
                      {"to_buffer", buffer(copy.to)},
                      {"chunk", copy.chunk < 0 ? Json() : Json(copy.chunk)}},
                     copy.rect);
  }
  Json operator()(const SendStep& send) const {
    return with_rect({{"do", "send"}, {"to", send.copy.to.rank}}, plan.area(send.copy.to).rect);
  }
  Json operator()(const ReceiveStep& receive) const {
    const Place& from = receive.copy.from;
    return with_rect({{"do", "receive"}, {"from", from.rank}}, plan.area(from).rect);
  }
  Json operator()(const HostSignalStep& signal) const {
    return {{"do", "signal"}, {"rank", signal.rank}, {"host_word", signal.word}};
  }
  Json operator()(const HostWaitStep& wait) const {
    return {{"do", "wait"}, {"host_word", wait.word}};
  }
  Json operator()(const MeetStep& meet) const { return {{"do", "meet"}, {"early", meet.early}}; }
  Json operator()(const StartStep& start) const {
    return {{"do", "start"},
            {"queue", start.first},
            {"queues", start.count},
            {"with_gemm", start.with_next}};
  }
  Json operator()(const JoinStep& join) const {
    return {{"do", "join"}, {"queue", join.first}, {"queues", join.count}};
  }
  Json operator()(const ComputeStep& step) const { return std::visit(*this, step.kernel); }
  Json operator()(const TiledGemm& /*gemm*/) const { return {{"do", "gemm"}}; }
  Json operator()(const VendorCall& call) const {
    const Piece& moved = moves_a ? call.a : call.c;
    return with_rect({{"do", "multiply"}, {"buffer", buffer(moved.place)}}, moved.rect);
  }
  Json operator()(const TellStep& tell) const {
    return {{"do", "tell"}, {"ranks", ranks_of(tell)}, {"signal", tell.index}};
  }
  Json operator()(const AwaitStep& await) const {
    return {{"do", "await"}, {"signals", signals_of(await)}};
  }
  Json operator()(const Sum& sum) const {
    return with_rect({{"do", "reduce"},
                      {"terms", sum.terms.size()},
                      {"normalises", static_cast<bool>(sum.norm)},
                      {"to", sum.to.place.rank},
                      {"to_buffer", buffer(sum.to.place)},
                      {"awaits", signals_of({sum.awaited})},
                      {"opens", sum.gate == kNoSignal ? Json() : Json(sum.gate)}},
                     sum.to.rect);
  }
  Json operator()(const PauseStep& /*pause*/) const { return {{"do", "pause"}}; }

  const char* buffer(const Place& place) const { return name_of(plan.area(place).space); }

  template <typename Steps>
  Json list(const Steps& steps) const {
    Json all = Json::array();
    for (const auto& step : steps) all.push_back(std::visit(*this, step));
    return all;
  }
};

Json tiles_json(const std::vector<Tiles>& groups) {
  Json all = Json::array();
  for (const Tiles& tiles : groups) {
    all.push_back(with_rect({{"tiles", tiles.count}, {"awaits", tiles.awaited}}, tiles.rect));
  }
  return all;
}

Json rank_json(const PlanReport& report, int rank) {
  const RankPlan& part = report.plan.ranks[rank];
  const StepJson steps{report.plan, report.shape.moves_a()};
  Json queues = Json::array();
  for (int queue = 0; queue < std::ssize(part.queues); ++queue) {
    if (part.queues[queue].steps.empty()) continue;
    const QueueUse use = use_of_queue(report, rank, queue);
    queues.push_back({{"queue", queue},
                      {"driver", name_of(use.issuer)},
                      {"engine", or_null(use.engine)},
                      {"steps", steps.list(part.queues[queue].steps)}});
  }
  return {{"rank", rank},
          {"staged", part.staged},
          {"chunks", part.chunks_received},
          {"stream", steps.list(part.stream)},
          {"queues", queues},
          {"strips", tiles_json(strips_of(part))},
          {"departures", tiles_json(output_chunks_of(part))}};
}

Json estimate_json(const Shape& shape, const Estimate& estimate) {
  if (shape.collective) {
    return {{"kind", "estimate"}, {"rank", estimate.rank}, {"call_us", 1e6 * estimate.overlapped}};
  }
  return {{"kind", "estimate"},
          {"rank", estimate.rank},
          {"transfer_us", 1e6 * estimate.transfer},
          {"gemm_us", 1e6 * estimate.gemm},
          {"serial_us", 1e6 * estimate.serial},
          {"overlapped_us", 1e6 * estimate.overlapped},
          {"hidden", hidden_share(estimate)},
          {"bound", link_bound(estimate) ? "link" : "gemm"},
          {"last_sender", estimate.last_sender < 0 ? Json() : Json(estimate.last_sender)}};
}

}  // namespace

std::string plan_json(const PlanReport& report) {
  const Plan& plan = report.plan;
  Json all = {{"ok", !report.flaw}, {"flaw", or_null(report.flaw)}};
  add_shape(report.shape, all);
  all["machine"] = report.machine.description;
  all["measured"] = report.machine.hardware.rates.measured;
  all["figures"] = report.machine.figures;
  add_choices(choices_of(plan), all);
  if (!report.shape.collective) {
    all["tile_m"] = plan.kernel.tile_m;
    all["tile_n"] = plan.kernel.tile_n;
    all["workers"] = plan.workers;
    add_origin(report.choice.origin, report.choice.reason, all);
    Json& compared = all["compared"] = Json::array();
    for (const auto& [method, seconds] : report.choice.compared) {
      compared.push_back({{"method", describe(method)}, {"us", 1e6 * seconds}});
    }
  }
  all["estimate"] = report.estimate ? estimate_json(report.shape, *report.estimate) : Json();
  Json& parts = all["plans"] = Json::array();
  for (int rank = 0; rank < report.shape.ranks && !report.flaw; ++rank) {
    parts.push_back(rank_json(report, rank));
  }
  return all.dump() + "\n";
}

}  // namespace ferry::cli
