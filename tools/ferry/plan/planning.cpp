#include "tools/ferry/plan/planning.hpp"

#include "runtime/plan/cost/gpu_figures.hpp"
#include "runtime/plan/gemm_planner.hpp"
#include "runtime/plan/operations/collective.hpp"

namespace ferry::cli {

Plan plan_for(const Shape& shape, const Hardware& hardware, int rank, bool passive_peers,
              const Chooser& chooser, Choice& choice) {
  const auto complete = [&](auto problem) {
    problem.tuning = read_tuning(shape.tuning);
    problem.rank = rank;
    problem.passive_peers = passive_peers;
    if (problem.normed) problem.normed = shape.output_dtype();
    return problem;
  };
  if (shape.collective) {
    CollectiveProblem problem = complete(read_collective(shape.collective_args(), shape.ranks));
    problem.input_in_heap = problem.output_in_heap = !shape.norm;
    return plan_collective(problem, hardware);
  }
  GemmProblem problem = complete(read_shape(shape.gemm_args(), shape.ranks));
  read_products(shape.gemm_args(), problem);
  problem.in_heap = true;
  problem.in_place = InPlace::kAlways;
  problem.a_dtype = problem.b_dtype = problem.c_dtype = shape.dtype;
  read_fp8(shape.gemm_args(), problem);
  problem.scales_suit = problem.a_scaling == FERRY_SCALING_ROWS;  // as `ferry run` lays them out
  problem.b_layout = shape.b_layout;
  return chooser.plan(
      problem, gemm_workspace(problem), [&](const GemmProblem&) { return hardware; }, choice);
}

void require_sensible(Shape shape) {
  // Sizes, types and tiles are for the real machine to judge.
  shape.m = shape.n = shape.k = 1;
  shape.fp8.reset();
  shape.keep_blocks_whole();
  shape.tuning.tile_m = shape.tuning.tile_n = 0;
  const GpuFigures figures = default_figures();
  Hardware hardware;
  hardware.kernels = figures.kernels;
  hardware.gemms.kernels = figures.kernels;
  hardware.units = figures.units;
  hardware.rates =
      make_rates(1, kHostLinkBytesPerSecond, figures.chunk_seconds, figures.kernels, figures.units);
  hardware.most_queues = shape.ranks - 1;
  Choice choice;
  plan_for(shape, hardware, 0, false, Chooser(), choice);
}

}  // namespace ferry::cli
