// A vendor's GEMM library, as a back end offers it. It knows nothing of signals: a plan awaits the
// rows of each call before it makes the call. One thread at a time uses it, as with its Device.
#pragma once

#include <ferry/ferry.h>

#include <cstdint>
#include <string>

namespace ferry {

// C = scale x A x B^T + bias, accumulated in fp32 and rounded once. Pointers are aligned to their
// 2-byte elements and no more; leading dimensions count elements. m, n and k are at least 1.
struct Multiplication {
  ferry_dtype dtype;
  ferry_layout b_layout;
  int64_t m, n, k;
  const uint16_t* a;
  int64_t lda;
  const uint16_t* b;
  int64_t ldb;
  const uint16_t* bias;  // [n] or null
  uint16_t* c;
  int64_t ldc;
  float scale = 1;
};

class VendorGemm {
 public:
  virtual ~VendorGemm() = default;
  virtual std::string name() const = 0;  // with its version
  // Whether it runs at the library's full speed, so that a plan may prefer it to Ferry's kernels.
  virtual bool competes() const = 0;

  enum class Bias {
    kAdded,     // by multiply(), if there is one
    kWantedInC  // the caller first writes it to every row of C, to which multiply() then adds
  };
  // Comes before a call enqueues anything, for each of its multiplications. A library loads a
  // kernel at its first use, and that waits for the kernels which are running: so it does that
  // here. This may wait for the world's earlier calls. It refuses what the library cannot do.
  virtual Bias ready(const Multiplication& call) = 0;
  // In stream order. It neither blocks nor allocates, and can be captured.
  virtual void multiply(const Multiplication& call, ferry_stream stream) = 0;
};

}  // namespace ferry
