#include "kernels/host/tasks.hpp"

#include "kernels/common/task_bodies.hpp"
#include "kernels/host/threads.hpp"

namespace ferry::host {

void run_groups(Task task, int groups) {
  const auto run = [&](int group) {
    std::visit([&](const auto* args) { run_task(*args, {0, 1, group, groups}); }, task);
  };
  run_threads(groups, run);
}

}  // namespace ferry::host
