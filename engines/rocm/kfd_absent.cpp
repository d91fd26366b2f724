// Takes the place of kfd.cpp where ROCm comes without libhsakmt.
#include "engines/rocm/kfd.hpp"

namespace ferry::rocm {

std::unique_ptr<KfdQueue> create_kfd_queue(const Gpu&, int, size_t, size_t) {
  fail(FERRY_ERROR_UNSUPPORTED, "Ferry was built without libhsakmt");
}

}  // namespace ferry::rocm
