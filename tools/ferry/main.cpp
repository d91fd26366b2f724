// The ferry command: parses its arguments, runs a subcommand and reports its failure.
#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <charconv>
#include <csignal>
#include <cstdio>
#include <string_view>

#include "runtime/plan/names.hpp"
#include "tools/common/failure.hpp"
#include "tools/ferry/io/text.hpp"
#include "tools/ferry/options.hpp"

namespace ferry::cli {
namespace {

// An empty value is usually an unset shell variable, and must not pass for an absent option.
CLI::Option* add_text(CLI::App& app, const std::string& name, const std::string& kind,
                      std::string& value, const std::string& help) {
  return app.add_option(name, value, help)->type_name(kind)->check([](const std::string& text) {
    return std::string(text.empty() ? "its value is empty" : "");
  });
}

// CLI11's own conversion reads 010 as octal, and saturates.
template <typename Number>
Number read_number(const std::string& name, std::string_view text) {
  Number value{};
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error == std::errc::result_out_of_range) fail_usage("{} {} is out of range", name, text);
  if (error != std::errc() || end != text.end()) {
    fail_usage("{} is '{}'; it must be a {}number", name, text,
               std::is_integral_v<Number> ? "whole " : "");
  }
  return value;
}

template <typename Number>
void add_number(CLI::App& app, const std::string& name, const std::string& kind,
                std::optional<Number>& value, const std::string& help) {
  const auto parse = [name, &value](const std::string& text) {
    value = read_number<Number>(name, text);
  };
  app.add_option_function<std::string>(name, parse, help)->type_name(kind);
}

std::string describe_gemms() {
  std::string text = "Fused GEMMs:\n";
  for (const Shape& each : every_gemm()) {
    text += fmt::format("  {:<12}{}\n", each.info().name, each.info().summary);
  }
  return text;
}

// All of a shape but M and the tuning.
void add_operands(CLI::App& app, ShapeOptions& shape) {
  add_number(app, "--ranks", "W", shape.ranks, "How many ranks (2)");
  add_number(app, "-n", "N", shape.n, "Columns of C, over all ranks (1024)");
  add_number(app, "-k", "K", shape.k, "Columns of A, over all ranks (1024)");
  add_text(app, "--dtype", "bf16|f16|f32", shape.dtype, "The type (bf16); f32 is for collectives");
  add_text(app, "--shard", "m|k", shape.shard, "How A is split: OP --shard k stands for OP-k");
  add_text(app, "--b-layout", "nk|kn", shape.b_layout, "B is [N, K], the default, or [K, N]");
}

void add_shape(CLI::App& app, ShapeOptions& shape) {
  add_text(app, "operation", "OP", shape.operation, "A fused GEMM or a collective; see below");
  app.footer(fmt::format(
      "{}\nCollectives: {}.\n"
      "Each rank's input to a collective has M x N elements: -m 128 -n 8192, or -n 1000.",
      describe_gemms(), fmt::join(kCollectiveNames, ", ")));
  add_number(app, "-m", "M", shape.m, "Rows of A and of C, over all ranks (1024)");
  add_operands(app, shape);
  add_text(app, "--fp8", "TYPE[,TYPE]", shape.fp8, "Of A and B: e4m3fn, e4m3fnuz or e5m2");
  add_text(app, "--scaling", "MODE[,MODE]", shape.scaling, "Of FP8: tensor, rows or blocks (rows)");
  app.add_flag("--fast-accumulation", shape.fast_accumulation, "FP8 sums may have fewer bits");
  app.add_flag("--swiglu", shape.swiglu, "Of ag-gemm: C is silu(A B^T) * (A up^T)");
  add_text(app, "--norm", "rms|gemma", shape.norm,
           "Add a residual to the sum of all-reduce or gemm-ar,\nand normalise its rows");
  add_number(app, "--eps", "EPS", shape.eps, "Of the norm (1e-6)");
  add_text(app, "--quantize", "TYPE", shape.quantize,
           "The normed rows, to e4m3fn, e4m3fnuz or e5m2");
  add_text(app, "--gemm", "auto|ferry|vendor", shape.gemm, "Whose GEMM multiplies");
  add_text(app, "--mover", "auto|engine|cu|load", shape.mover, "What carries the chunks");
  add_text(app, "--issuer", "auto|host|kernel", shape.issuer, "Who gives an engine its commands");
  add_text(app, "--form", "FORM", shape.form,
           "Of a sum: auto, one-stage, two-stage, write, engine");
  add_number(app, "--mover-units", "COUNT", shape.mover_units, "The workgroups that copy");
  add_text(app, "--route", "direct|ring", shape.route, "To every peer, or forwarded round a ring");
  add_text(app, "--direction", "push|pull", shape.direction,
           "The owner sends, or the reader fetches");
  add_number(app, "--chunk-bytes", "BYTES", shape.chunk_bytes, "What one signal covers");
  add_number(app, "--k-slices", "COUNT", shape.k_slices, "Pieces along K of the last rows");
  add_number(app, "--group-m", "COUNT", shape.group_m, "Rows of tiles walked together");
  add_text(app, "--tile", "MxN", shape.tile, "Picks one of the back end's kernels");
  add_number(app, "--queues", "COUNT", shape.queues, "That a rank spreads its peers over");
}

void add_launch(CLI::App& app, LaunchOptions& launch, const std::string& backend_help) {
  add_text(app, "--backend", "auto|host|cuda|rocm", launch.backend, backend_help);
  app.add_flag("--threads", launch.threads, "Ranks are threads of one process");
  app.add_option("--set", launch.settings, "A setting of the world; may be repeated")
      ->type_name("NAME=VALUE")
      ->allow_extra_args(false);
  add_number(app, "--timeout", "SECONDS", launch.timeout, "The deadline of each wait");
}

void add_table(CLI::App& app, std::string& table) {
  add_text(app, "--table", "FILE", table, "The tuning table ($FERRY_TUNING_TABLE, if set)");
}

void add_options(CLI::App& app, RunOptions& options) {
  add_shape(app, options.shape);
  add_launch(app, options.launch, "auto is the first of rocm, cuda and host that works");
  add_text(app, "--a", "FILE:TENSOR", options.a,
           "All of A, or a row of input for each rank (random)");
  add_text(app, "--b", "FILE:TENSOR", options.b, "All of B (random). Files are safetensors");
  add_text(app, "--up", "FILE:TENSOR", options.up, "All of up, for --swiglu (random)");
  add_text(app, "--residual", "FILE:TENSOR", options.residual, "Of the norm, [M, N] (random)");
  add_text(app, "--weight", "FILE:TENSOR", options.weight, "Of the norm, [N] (random)");
  add_text(app, "--a-scale", "FILE:TENSOR", options.a_scale,
           "Of a stored FP8 A, or a number (found\nbeside it)");
  add_text(app, "--b-scale", "FILE:TENSOR", options.b_scale, "The same for B");
  add_text(app, "--up-scale", "FILE:TENSOR", options.up_scale, "The same for up");
  add_text(app, "--out", "FILE", options.out, "Save all of C, or each rank's result, as tensor c");
  add_text(app, "--trace", "FILE", options.trace, "Save a timeline that Perfetto opens");
  add_number(app, "--repeats", "COUNT", options.repeats, "Timings to take; 0 only checks");
  add_number(app, "--seed", "SEED", options.seed, "Of the random inputs (0)");
  add_table(app, options.table);
}

void add_options(CLI::App& app, TuneOptions& options) {
  add_text(app, "operation", "OP", options.shape.operation,
           fmt::format("A fused GEMM; see below ({})", Shape{}.name()));
  app.footer(describe_gemms());
  const auto add_ms = [&options](const std::vector<std::string>& lists) {
    for (const std::string_view list : lists) {
      for (size_t begin = 0, end = 0; end != std::string_view::npos; begin = end + 1) {
        end = list.find(',', begin);
        options.ms.push_back(read_number<int64_t>("-m", list.substr(begin, end - begin)));
      }
    }
  };
  app.add_option_function<std::vector<std::string>>("-m", add_ms, "Rows of A and of C (1024)")
      ->type_name("M,M,...")
      ->allow_extra_args(false);
  add_operands(app, options.shape);
  add_text(app, "--cases", "FILE", options.cases, "Shapes as JSON; the flags fill their gaps");
  add_text(app, "--table", "FILE", options.table,
           "The table to add to ($FERRY_TUNING_TABLE,\nor else ferry-tuning.json)");
  app.add_flag("--again", options.again, "Also tune the shapes that the table has");
  add_number(app, "--seconds", "TIME", options.seconds, "Of searching, for each shape (120)");
  app.add_flag("--passive", options.passive, "The peers are passive, as in the link benchmark");
  add_launch(app, options.launch, "auto is the first of rocm, cuda and host that works");
}

void add_machine(CLI::App& app, std::string& xml, std::string& kfd, std::string& machine) {
  add_text(app, "--xml", "FILE", xml, "Read the machine from an hwloc XML file");
  add_text(app, "--kfd", "DIR", kfd, "Read the machine from a copy of KFD's topology folder");
  add_text(app, "--machine", "NAME", machine, "Use a built-in machine: mi300x, mi355x or h100");
}

void add_options(CLI::App& app, PlanOptions& options) {
  add_shape(app, options.shape);
  add_machine(app, options.xml, options.kfd, options.machine);
  add_number(app, "--rank", "R", options.rank, "Whose queues and tiles to print (0)");
  app.add_flag("--passive", options.passive, "The peers are passive, as in the link benchmark");
  add_text(app, "--measurements", "FILE", options.measurements, "What a world has measured");
  add_number(app, "--link-gbps", "RATE", options.link_gbps, "A measured copy rate, in GB/s");
  add_number(app, "--chunk-us", "TIME", options.chunk_us, "A measured fixed cost of a chunk");
  add_number(app, "--tflops", "RATE", options.tflops, "A measured GEMM rate of one GPU");
  add_table(app, options.table);
}

void add_options(CLI::App& app, TopoOptions& options) {
  add_machine(app, options.xml, options.kfd, options.machine);
  add_text(app, "--svg", "FILE", options.svg, "Save a drawing");
  add_text(app, "--capture", "DIR", options.capture, "Save the machine for --xml and --kfd");
}

void add_options(CLI::App& app, DoctorOptions& options) {
  add_launch(app, options.launch, "auto examines every back end");
  add_number(app, "--ranks", "W", options.ranks, "How many ranks (one per GPU, at least 2)");
  add_text(app, "--report", "FILE", options.report, "Where the report goes (ferry-doctor.txt)");
  app.add_flag("--full", options.full,
               "Also time every operation beside RCCL or NCCL,\nand test the hardware's behaviour");
  add_number(app, "--seconds", "TIME", options.seconds, "That --full may take (540)");
  app.add_flag("--risky", options.risky,
               "With --full, also try what may hang a GPU,\nand so end other people's jobs");
}

void add_options(CLI::App& app, CompareOptions& options) {
  add_text(app, "old", "FILE", options.before, "Results of ferry-bench --benchmark_out=FILE");
  add_text(app, "new", "FILE", options.after, "Those of the later run");
  add_number(app, "--threshold", "PERCENT", options.threshold, "The least change that counts (5)");
}

template <typename Options>
void add_subcommand(CLI::App& ferry, const char* name, const char* help, int (*run)(const Options&),
                    std::function<int()>& chosen) {
  const auto options = std::make_shared<Options>();
  CLI::App& app = *ferry.add_subcommand(name, help);
  add_options(app, *options);
  app.add_flag("--json", options->json, "Print one JSON object");
  app.callback([=, &chosen] { chosen = [=] { return run(*options); }; });
}

int dispatch(int argc, char** argv) {
  CLI::App app("Copy-engine communication overlapped with GEMM.", "ferry");
  app.set_version_flag("--version", "ferry " FERRY_VERSION);
  app.require_subcommand(1);
  app.get_formatter()->column_width(34);
  std::function<int()> chosen;
  add_subcommand(app, "run", "Run an operation, check it and time it", run_operation, chosen);
  add_subcommand(app, "plan", "Print an operation's plan and check it", run_plan, chosen);
  add_subcommand(app, "topo", "Show the GPUs, their links and their engines", run_topo, chosen);
  add_subcommand(app, "tune", "Find the fastest plans, and save them in a table", run_tune, chosen);
  add_subcommand(app, "doctor", "Check that Ferry works on this machine", run_doctor, chosen);
  add_subcommand(app, "compare", "Show what changed between two benchmark runs", run_compare,
                 chosen);

  const std::string name = argc > 1 ? argv[1] : "";
  const auto is_named = [&](const CLI::App* each) { return each->get_name() == name; };
  if (app.get_subcommands(is_named).empty() && name != "-h" && name != "--help" &&
      name != "--version") {
    fail_usage("{}; use run, plan, tune, topo, doctor or compare, or see ferry --help",
               name.empty() ? "no subcommand was named" : "subcommand '" + name + "' is unknown");
  }
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    fail_usage("{} (see ferry {} --help)", error.what(), name);
  }
  return chosen();
}

}  // namespace
}  // namespace ferry::cli

int main(int argc, char** argv) {
  std::signal(SIGXFSZ, SIG_IGN);  // so that a limit on file size is an error with a message
  try {
    const int status = ferry::cli::dispatch(argc, argv);
    if (std::fflush(stdout) != 0) ferry::fail_run("cannot write to standard output");
    return status;
  } catch (const std::exception& exception) {
    std::fflush(stdout);
    std::fprintf(stderr, "ferry: %s\n",
                 ferry::cli::one_line(ferry::cause_of(exception).second).c_str());
    return ferry::exit_status_of(exception);
  }
}
