// OpenBLAS as the host's vendor GEMM, on the calling thread.
#pragma once

#include <memory>

#include "engines/vendor_gemm.hpp"

namespace ferry::host {

// If it is `fussy`, it objects to some FP8 calls, as a GPU's library does.
std::unique_ptr<VendorGemm> make_openblas(bool fussy);

}  // namespace ferry::host
