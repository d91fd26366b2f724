// The subcommands, and their options as typed. An empty string or optional was not given.
// Each returns the exit status, or throws.
#pragma once

#include "tools/common/shape.hpp"

namespace ferry::cli {

struct ShapeOptions {
  std::string operation, shard, dtype, b_layout;
  std::optional<int64_t> ranks, m, n, k;
  bool swiglu = false;
  std::string fp8, scaling;  // one word for both operands, or A's and B's with a comma between
  bool fast_accumulation = false;
  std::string norm, quantize;
  std::optional<double> eps;
  // The tuning.
  std::string gemm, mover, issuer, form, route, direction;
  std::optional<int64_t> mover_units, chunk_bytes, k_slices, group_m, queues;
  std::string tile;  // MxN
};

// Refuses, naming the option, a bad value or one that the operation has no use for.
// Which tunings go together is left to the planner.
Shape resolve_shape(const ShapeOptions& options);

// Likewise, for a shape whose operands are FP8, and for one whose operands are not. Files may say
// which it is, so resolve_shape() leaves the second to its caller.
Fp8Operands read_fp8_options(const ShapeOptions& options, const Shape& shape);
void require_no_fp8_options(const ShapeOptions& options);

// Of the subcommands that start ranks.
struct LaunchOptions {
  std::string backend = "auto";
  bool threads = false;
  std::vector<std::string> settings;  // each "name=value"
  std::optional<double> timeout;      // in seconds
};

// Runs one operation, checks every rank's result and times it.
struct RunOptions {
  ShapeOptions shape;
  LaunchOptions launch;
  std::string a, b, up, residual, weight;  // FILE:TENSOR
  std::string a_scale, b_scale, up_scale;  // FILE:TENSOR, or a number
  std::string out, trace, table;
  std::optional<int64_t> repeats, seed;
  bool json = false;
};
int run_operation(const RunOptions& options);

// Prints an operation's plan, the checker's verdict and an estimate of its time.
struct PlanOptions {
  ShapeOptions shape;
  std::string xml, kfd, machine;
  std::string table;
  std::optional<int64_t> rank;  // whose queues and tiles are printed
  bool passive = false;
  std::string measurements;  // a world's file
  // Measured rates, in place of the published ones.
  std::optional<double> link_gbps, chunk_us, tflops;
  bool json = false;
};
int run_plan(const PlanOptions& options);

// Finds the fastest tuning of each shape, and adds it to a table.
struct TuneOptions {
  ShapeOptions shape;  // with no M and no tuning
  std::vector<int64_t> ms;
  LaunchOptions launch;
  std::string cases, table;
  std::optional<double> seconds;
  bool passive = false;
  bool again = false;
  bool json = false;
};
int run_tune(const TuneOptions& options);

// Shows the GPUs, their links and the engine chosen for each peer.
struct TopoOptions {
  std::string xml, kfd, machine;
  std::string svg, capture;
  bool json = false;
};
int run_topo(const TopoOptions& options);

// Checks every route between ranks and a small AG-GEMM, and writes a report.
struct DoctorOptions {
  LaunchOptions launch;  // "auto" examines every back end
  std::optional<int64_t> ranks;
  std::string report = "ferry-doctor.txt";
  bool full = false;   // also every operation beside a baseline, and the hardware's assumptions
  bool risky = false;  // with the experiments that may hang an engine
  std::optional<double> seconds;
  bool json = false;
};
int run_doctor(const DoctorOptions& options);

// Shows what changed beyond noise between two runs of ferry-bench.
struct CompareOptions {
  std::string before, after;        // files
  std::optional<double> threshold;  // in percent
  bool json = false;
};
int run_compare(const CompareOptions& options);

}  // namespace ferry::cli
