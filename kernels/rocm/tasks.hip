#include "kernels/rocm/launch.hpp"

#include "kernels/common/gpu/thread.hpp"
#include "kernels/common/task_bodies.hpp"
#include "kernels/rocm/tasks.hpp"

namespace ferry::rocm {
namespace {

template <typename Args>
__global__ __attribute__((flatten))
__launch_bounds__(Args::kThreads) void task_kernel(const Args args) {
  run_task(args, GpuThread{{static_cast<int>(threadIdx.x), Args::kThreads,
                            static_cast<int>(blockIdx.x), static_cast<int>(gridDim.x)}});
}

template <typename... Args>
hipError_t load_all(std::variant<const Args*...> /*tasks*/) {
  return load_kernels(task_kernel<Args>...);
}

}  // namespace

hipError_t load_task_kernels() { return load_all(Task{}); }

hipError_t launch_task(Task task, int groups, hipStream_t stream) {
  return std::visit(
      [&]<typename Args>(const Args* args) {
        return launch(task_kernel<Args>, groups, Args::kThreads, stream, *args);
      },
      task);
}

}  // namespace ferry::rocm
