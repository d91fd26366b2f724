#include "tools/ferry/run/report.hpp"

#include <nlohmann/json.hpp>

#include "runtime/plan/names.hpp"
#include "tools/common/elements.hpp"
#include "tools/ferry/io/report_parts.hpp"
#include "tools/ferry/io/text.hpp"

namespace ferry::cli {
namespace {

std::vector<std::string> notes_on_run(const Problem& problem, const RunReport& report) {
  std::vector<std::string> notes = problem.notes;
  if (report.verdict.non_finite > 0) {
    notes.push_back(fmt::format("{} elements of {} are infinite or NaN, as the inputs make them.",
                                report.verdict.non_finite,
                                problem.shape.collective ? "the result" : "C"));
  }
  if (report.timing && report.plan.mover == FERRY_MOVER_LOAD) {
    notes.emplace_back("Mover load has no separate transfer, so mover cu gave the serial times.");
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
  if (report.plan.carrier == FERRY_CARRIER_CU) {
    return report.plan.mover == FERRY_MOVER_ENGINE ? "compute units, not copy engines"
                                                   : "compute units";
  }
  return report.backend == "host" ? "engine threads" : "copy engines";
}

std::string describe_hidden(const Timing& timing) {
  if (timing.hidden) return fmt::format("{:.0f}%", *timing.hidden * 100);
  return timing.repeats < 3 ? "unknown: too few repeats" : "unknown: the timing noise is larger";
}

// In bytes a second, by the conventions of NCCL's tests.
struct Bandwidth {
  double algorithm;
  double bus;
};

Bandwidth bandwidth_of(const Shape& shape, const Timing& timing) {
  const double algorithm =
      static_cast<double>(shape.count() * Elements::width_of(shape.dtype)) / timing.overlapped;
  const int stages = shape.collective == FERRY_ALL_REDUCE ? 2 : 1;
  return {algorithm, algorithm * stages * (shape.ranks - 1) / shape.ranks};
}

std::string describe_plan(const Shape& shape, const ferry_plan_info& plan) {
  std::string text = describe_choices(plan);
  if (!shape.collective) {
    text += fmt::format("; {} chunk{} to rank 0", plan.chunks, plan.chunks == 1 ? "" : "s");
    if (plan.tile_m != 0) text += fmt::format(", {}x{} tiles", plan.tile_m, plan.tile_n);
  }
  return text;
}

std::string describe_inputs(const Problem& problem) {
  const auto source = [](const std::optional<StoredMatrix>& file) {
    return file ? one_line(file->name) : "random";
  };
  std::string text = source(problem.a_file);
  if (!problem.shape.collective) text = fmt::format("A {}, B {}", text, source(problem.b_file));
  if (problem.shape.swiglu) text += ", up " + source(problem.up_file);
  if (!problem.shape.norm) return text;
  return fmt::format("{}, residual {}, weight {}", text, source(problem.residual_file),
                     source(problem.weight_file));
}

std::string table_row(std::string_view name, const std::string& value) {
  return fmt::format("  {:<17}{}\n", name, value);
}

std::string timing_rows(const Shape& shape, const Timing& timing) {
  if (shape.collective) {
    const Bandwidth bandwidth = bandwidth_of(shape, timing);
    return table_row("time", format_seconds(timing.overlapped)) +
           table_row("bandwidth", fmt::format("{:.3g} GB/s algorithm, {:.3g} GB/s bus",
                                              bandwidth.algorithm / 1e9, bandwidth.bus / 1e9));
  }
  return table_row("overlapped", format_seconds(timing.overlapped)) +
         table_row("serial",
                   fmt::format("{} (alone: transfer {}, GEMM {})", format_seconds(timing.serial),
                               format_seconds(timing.transfer), format_seconds(timing.gemm))) +
         (shape.ranks > 1 ? table_row("transfer hidden", describe_hidden(timing)) : "");
}

std::string verdict_row(const Shape& shape, const Verdict& verdict) {
  const char* word = verdict.ok() ? "ok" : "WRONG";
  if (shape.norm) {
    return table_row("check", fmt::format("sum, total and norm, which is {:.2e} from float64: {}",
                                          verdict.relative_error(), word));
  }
  if (shape.collective) return table_row("check", fmt::format("bit for bit: {}", word));
  const char* in_part = shape.swiglu ? "on a random sample" : "by random projection";
  return table_row("error",
                   fmt::format("{:.2e} relative to float64, {}: {}", verdict.relative_error(),
                               verdict.projected ? in_part : "on every element", word));
}

void add_gemm(const Shape& shape, const RunReport& report, Json& object) {
  object["tile"] = {report.plan.tile_m, report.plan.tile_n};
  add_origin(report.plan.origin, report.reason, object);
  if (!report.figures.empty()) object["figures"] = one_line(report.figures);
  if (!report.compared.empty()) object["expected"] = report.compared;
  if (shape.swiglu) object["swiglu"] = true;
  object["check"] = !report.verdict.projected ? "exact" : shape.swiglu ? "sample" : "projection";
  object["relative_error"] = report.verdict.relative_error();
  if (const auto& timing = report.timing) {
    object["seconds"] = {{"overlapped", timing->overlapped},
                         {"serial", timing->serial},
                         {"transfer", timing->transfer},
                         {"gemm", timing->gemm}};
    object["hidden"] = timing->hidden ? Json(*timing->hidden) : Json();
  }
}

void add_collective(const Shape& shape, const RunReport& report, Json& object) {
  for (int rank = 0; rank < shape.ranks; ++rank) {
    object["result_lengths"].push_back(shape.result_length(rank));
  }
  object["check"] = shape.norm ? "exact" : "bitwise";
  if (const auto& timing = report.timing) {
    const Bandwidth bandwidth = bandwidth_of(shape, *timing);
    object["seconds"] = {{"call", timing->overlapped}};
    object["algorithm_gbps"] = bandwidth.algorithm / 1e9;
    object["bus_gbps"] = bandwidth.bus / 1e9;
  }
}

}  // namespace

std::string format_report(const Problem& problem, const RunReport& report) {
  const Shape& shape = problem.shape;
  std::string text =
      fmt::format("{}, {}, {} rank{} ({}) on {}: {}\n\n", shape.title(), shape.types(), shape.ranks,
                  shape.ranks > 1 ? "s" : "", report.launch, report.backend, report.device_name);
  text += table_row("inputs", describe_inputs(problem));
  text += table_row("plan", describe_plan(shape, report.plan));
  if (!shape.collective) text += table_row("chosen by", one_line(report.reason));
  if (!report.compared.empty()) text += table_row("expected", report.compared);
  if (!report.figures.empty()) text += table_row("figures", one_line(report.figures));
  if (report.timing) text += timing_rows(shape, *report.timing);
  text += table_row("carried by",
                    describe_carrier(report) +
                        (report.plan.through_host != 0 ? ", through pinned host memory" : ""));
  text += verdict_row(shape, report.verdict);

  const std::vector<std::string> notes = notes_on_run(problem, report);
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
  add_shape(shape, object);
  object["backend"] = report.backend;
  object["device"] = report.device_name;
  object["devices"] = report.devices;
  object["launch"] = report.launch;
  add_choices(plan, object);
  const bool by_engine = plan.mover == FERRY_MOVER_ENGINE && plan.carrier != FERRY_CARRIER_CU;
  object["carried_by"] = by_engine ? "engine" : "cu";
  object["through_host"] = plan.through_host != 0;
  object["bytes_moved"] = static_cast<int64_t>(shape.bytes_moved(plan.form));
  object["chunks"] = plan.chunks;
  if (shape.collective) {
    add_collective(shape, report, object);
  } else {
    add_gemm(shape, report, object);
  }
  if (shape.norm) object["relative_error"] = report.verdict.relative_error();
  if (report.timing) object["repeats"] = report.timing->repeats;
  object["non_finite"] = report.verdict.non_finite;
  object["notes"] = notes_on_run(problem, report);
  return format_json(object);
}

std::string format_failed_json(const Job& job, const Shape& shape, const Error& failure) {
  return format_json({{"ok", false},
                      {"message", failure.what()},
                      {"operation", shape.name()},
                      {"backend", job.launch.backend},
                      {"ranks", job.ranks},
                      {"mover", name_or_null(kMoverNames, shape.tuning.mover)},
                      {"carried_by", nullptr}});
}

}  // namespace ferry::cli
