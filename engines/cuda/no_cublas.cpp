#include "base/error.hpp"
#include "engines/cuda/cublas.hpp"

namespace ferry::cuda {

// NOLINTNEXTLINE(performance-unnecessary-value-param): the real one keeps them
std::unique_ptr<VendorGemm> load_cublas(CublasOptions /*options*/) {
  fail(FERRY_ERROR_UNSUPPORTED, "Ferry was built without cublasLt.h");
}

}  // namespace ferry::cuda
