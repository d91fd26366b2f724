// A caller's fused GEMM: its arguments checked, its pointers resolved, and its plan found.
#pragma once

#include "runtime/execute/executor.hpp"

namespace ferry {

class GemmCall {
 public:
  GemmCall(World& world, const ferry_gemm_args& args, const ferry_tuning& tuning);

  void enqueue(Stream stream) const { execute(world_, *plan_, bindings_, stream); }
  ferry_plan_info explain() const;

 private:
  void read_operands(const ferry_gemm_args& args, GemmProblem& problem);

  World& world_;
  Bindings bindings_{};
  std::shared_ptr<const CachedPlan> plan_;
};

}  // namespace ferry
