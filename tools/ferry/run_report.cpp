#include "tools/ferry/run_report.hpp"

#include <nlohmann/json.hpp>

#include "tools/common/half.hpp"
#include "tools/ferry/text.hpp"

namespace ferry::cli {
namespace {

using Json = nlohmann::ordered_json;

std::string dump(const Json& object) {
  return object.dump(2, ' ', false, Json::error_handler_t::replace) + '\n';
}

std::vector<std::string> notes_on(const Problem& problem, const RunReport& report) {
  std::vector<std::string> notes = problem.notes;
  if (report.verdict.non_finite > 0) {
    notes.push_back(fmt::format("{} elements of C are infinite or NaN, as the inputs make them.",
                                report.verdict.non_finite));
  }
  if (report.backend == "host") {
    notes.emplace_back("This ran on the CPU, with threads as copy engines: not a GPU figure.");
  } else if (report.devices < problem.shape.ranks) {
    notes.push_back(fmt::format("{} ranks shared {} GPU{}: not a figure for {} GPUs.",
                                problem.shape.ranks, report.devices, report.devices > 1 ? "s" : "",
                                problem.shape.ranks));
  }
  return notes;
}

std::string describe_carrier(const RunReport& report) {
  if (report.plan.carrier == FERRY_CARRIER_NONE) return "nothing: no bytes cross between ranks";
  if (report.plan.carrier == FERRY_CARRIER_CU) return "compute units, not copy engines";
  return report.backend == "host" ? "engine threads" : "copy engines";
}

std::string describe_hidden(const Timing& timing) {
  if (timing.hidden) return fmt::format("{:.0f}%", *timing.hidden * 100);
  return timing.repeats < 3 ? "unknown: too few repeats" : "unknown: the timing noise is larger";
}

}  // namespace

std::string format_table(const Problem& problem, const RunReport& report) {
  const Shape& shape = problem.shape;
  const ferry_plan_info& plan = report.plan;
  std::string text =
      fmt::format("ag-gemm, M={} N={} K={}, {}, {} rank{} ({}) on {}: {}\n\n", shape.m, shape.n,
                  shape.k, dtype_name(shape.dtype), shape.ranks, shape.ranks > 1 ? "s" : "",
                  report.launch, report.backend, report.device_name);
  const auto row = [&](std::string_view name, const std::string& value) {
    text += fmt::format("  {:<17}{}\n", name, value);
  };
  const auto source = [](const std::optional<StoredMatrix>& file) {
    return file ? one_line(file->name) : "random";
  };
  row("inputs", fmt::format("A {}, B {}", source(problem.a_file), source(problem.b_file)));
  row("plan", fmt::format("{}, {}, {} chunk{} to rank 0, {}x{} tiles", route_name(plan),
                          direction_name(plan), plan.chunks, plan.chunks == 1 ? "" : "s",
                          plan.tile_m, plan.tile_n));
  if (const auto& timing = report.timing) {
    row("overlapped", format_seconds(timing->overlapped));
    row("serial", fmt::format("{} (alone: transfer {}, GEMM {})", format_seconds(timing->serial),
                              format_seconds(timing->transfer), format_seconds(timing->gemm)));
    if (shape.ranks > 1) row("transfer hidden", describe_hidden(*timing));
  }
  row("carried by", describe_carrier(report));
  row("error", fmt::format("{:.2e} relative to float64, {}: {}", report.verdict.relative_error(),
                           report.verdict.projected ? "by random projection" : "on every element",
                           report.verdict.ok() ? "ok" : "WRONG"));

  const std::vector<std::string> notes = notes_on(problem, report);
  if (!notes.empty()) text += '\n';
  for (const std::string& note : notes) text += note + '\n';
  return text;
}

std::string format_json(const Problem& problem, const RunReport& report) {
  const Shape& shape = problem.shape;
  const ferry_plan_info& plan = report.plan;
  Json object;
  object["ok"] = report.verdict.ok();
  if (!report.verdict.ok()) object["message"] = report.verdict.mismatch;
  object["operation"] = "ag-gemm";
  object["backend"] = report.backend;
  object["device"] = report.device_name;
  object["ranks"] = shape.ranks;
  object["devices"] = report.devices;
  object["launch"] = report.launch;
  object["m"] = shape.m;
  object["n"] = shape.n;
  object["k"] = shape.k;
  object["dtype"] = dtype_name(shape.dtype);
  object["mover"] = "engine";
  object["carried_by"] = plan.carrier == FERRY_CARRIER_CU ? "cu" : "engine";
  object["bytes_moved"] = shape.m * shape.k * 2 * (shape.ranks - 1);
  object["route"] = route_name(plan);
  object["direction"] = direction_name(plan);
  object["chunks"] = plan.chunks;
  object["tile"] = {plan.tile_m, plan.tile_n};
  object["check"] = report.verdict.projected ? "projection" : "exact";
  object["relative_error"] = report.verdict.relative_error();
  object["non_finite"] = report.verdict.non_finite;
  if (const auto& timing = report.timing) {
    object["repeats"] = timing->repeats;
    object["seconds"] = {{"overlapped", timing->overlapped},
                         {"serial", timing->serial},
                         {"transfer", timing->transfer},
                         {"gemm", timing->gemm}};
    object["hidden"] = timing->hidden ? Json(*timing->hidden) : Json();
  }
  object["notes"] = notes_on(problem, report);
  return dump(object);
}

std::string format_failed_json(const Job& job, const Failure& failure) {
  return dump({{"ok", false},
               {"message", failure.what()},
               {"backend", job.launch.backend},
               {"ranks", job.ranks},
               {"mover", "engine"},
               {"carried_by", nullptr}});
}

}  // namespace ferry::cli
