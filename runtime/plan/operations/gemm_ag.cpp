// GEMM-AG: each rank computes its rows of C in place, and sends them to every peer.
#include "runtime/plan/builders/send_c.hpp"

namespace ferry {
namespace {

void plan_gemm_ag(const GemmProblem& problem, const Hardware& hardware, Plan& plan) {
  const OutputAreas outputs(problem, plan, true);
  const Sending sending{FERRY_DIMENSION_NONE, std::bind_front(&OutputAreas::target, &outputs),
                        [&](int rank) { return outputs.c()[rank]; }};
  outputs.finish(multiply_and_send(problem, hardware, plan, sending),
                 [&](int rank) { return problem.product_of(rank); });
}

}  // namespace

extern const GemmPlanner kGemmAg{.plan = plan_gemm_ag, .workspace = workspace_for_c};

}  // namespace ferry
