// OpenBLAS as the host's vendor GEMM, on the calling thread.
#pragma once

#include <memory>

#include "engines/vendor_gemm.hpp"

namespace ferry::host {

std::unique_ptr<VendorGemm> make_openblas();

}  // namespace ferry::host
