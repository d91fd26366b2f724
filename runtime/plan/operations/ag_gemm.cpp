// AG-GEMM: every rank gathers the rows of A, and multiplies them by its own B.
#include <optional>

#include "runtime/plan/builders/receive_a.hpp"
#include "runtime/plan/cut/row_chunks.hpp"

namespace ferry {
namespace {

void plan_ag_gemm(const GemmProblem& problem, const Hardware& hardware, Plan& plan) {
  std::optional<RowCutter> cutter;  // it searches once, for all receivers
  receive_and_multiply(problem, hardware, plan,
                       [&](std::span<const Rect> shards, int receiver, const Delivery& delivery) {
                         if (!cutter) cutter.emplace(problem, hardware.rates, shards, delivery);
                         return cutter->cut(receiver);
                       });
}

}  // namespace

extern const GemmPlanner kAgGemm{
    .plan = plan_ag_gemm, .workspace = workspace_to_receive, .spans_nodes = true};

}  // namespace ferry
