// A2A-GEMM, the way out of Ulysses's attention: each rank receives its own rows of every peer's
// columns of A, and multiplies them by all of B.
#include "runtime/plan/builders/receive_a.hpp"
#include "runtime/plan/choose/gemm_refusals.hpp"
#include "runtime/plan/cut/k_chunks.hpp"

namespace ferry {
namespace {

void plan_a2a_gemm(const GemmProblem& problem, const Hardware& hardware, Plan& plan) {
  receive_and_multiply(problem, hardware, plan,
                       std::bind_front(cut_k_chunks, std::cref(problem), hardware.rates));
}

void refuse_a2a_gemm(const GemmProblem& problem) {
  refuse_if(problem.tuning.route == FERRY_ROUTE_RING, problem, "route ring",
            "no rank receives anything that another needs");
}

}  // namespace

extern const GemmPlanner kA2aGemm{
    .plan = plan_a2a_gemm, .workspace = workspace_to_receive, .refuse = refuse_a2a_gemm};

}  // namespace ferry
