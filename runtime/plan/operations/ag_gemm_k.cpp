// AG-GEMM along K: every rank gathers the columns of A, and computes the same C.
#include "runtime/plan/builders/receive_a.hpp"
#include "runtime/plan/cut/k_chunks.hpp"

namespace ferry {
namespace {

void plan_ag_gemm_k(const GemmProblem& problem, const Hardware& hardware, Plan& plan) {
  receive_and_multiply(problem, hardware, plan,
                       std::bind_front(cut_k_chunks, std::cref(problem), hardware.rates));
}

}  // namespace

extern const GemmPlanner kAgGemmK{.plan = plan_ag_gemm_k, .workspace = workspace_to_receive};

}  // namespace ferry
