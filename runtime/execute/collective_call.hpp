// The plain collectives: a caller's arguments, checked, planned and enqueued.
#pragma once

#include "runtime/execute/executor.hpp"
#include "runtime/plan/collective_problem.hpp"

namespace ferry {

class Collective {
 public:
  // Refuses bad arguments by name. `open`: the call lasts until ferry_finish().
  Collective(World& world, const ferry_collective_args& args, const ferry_tuning& tuning,
             bool open);

  void enqueue(Stream stream) const;
  ferry_plan_info explain() const;

 private:
  void bind_buffers(const ferry_collective_args& args);
  Call describe(uint64_t tag) const;

  World& world_;
  CollectiveProblem problem_;
  Bindings bindings_{};
  std::shared_ptr<const Plan> plan_;
};

}  // namespace ferry
