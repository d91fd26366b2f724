// The polling GEMM on CPU cores. It walks the same tiles and awaits the same signals as the GPU
// kernels, and multiplies each tile with OpenBLAS.
//
// Each worker and each mover is a thread, and the caller is one of them. A worker writes only its
// own tiles of C and its own scratch, and publishes the tiles of output chunks. run() joins them
// all, which publishes the rest of C. One thread at a time uses a Gemm.
#pragma once

#include <vector>

#include "kernels/common/gemm.hpp"

namespace ferry::host {

class Gemm {
 public:
  Gemm();

  static std::vector<GemmKernel> kernels();

  void run(const GemmArgs& args);

 private:
  std::vector<std::vector<float>> scratch_;  // of each worker
};

}  // namespace ferry::host
