#include "bench/cuda/link/gate_and_up.hpp"

#include <cmath>

namespace ferry::bench {

GateAndUp::GateAndUp(const LinkCase& link, bool swiglu)
    : link_(link),
      m_(link.shape().m),
      width_(link.shape().own_n() / 2),
      k_(link.shape().k),
      second_{
          .size = sizeof second_, .n = link.shape().n / 2, .b = up(), .c = link.c() + elements()} {
  if (!swiglu) return;
  activated_ = allocate<uint16_t>(elements());
  expected_ = allocate<uint16_t>(elements());
  activate(link.shape().dtype, expected_.get(), link.product.expected(LinkCase::kTimed), m_, width_,
           link.cuda.stream);
}

void GateAndUp::apply(ferry_gemm_args& call) const {
  call.n = second_.n;
  call.ldc = width_;
  if (activated_ == nullptr) {
    call.more_pairs = &second_;
    call.more_pair_count = 1;
  } else {
    call.activation = FERRY_ACTIVATION_SWIGLU;
    call.up = up();
    call.c = activated_.get();
  }
}

void GateAndUp::poison_results() const {
  const Stream& stream = link_.cuda.stream;
  activated_ == nullptr ? poison(link_.c(), 2 * elements(), stream)
                        : poison(activated_.get(), elements(), stream);
}

void GateAndUp::verify(const std::string& source, Sums sums) const {
  if (activated_ == nullptr) {
    for (const int64_t half : {0, 1}) {
      link_.verify(
          source, link_.c() + half * elements(),
          {{0, m_, half * width_, width_}, link_.product.expected(LinkCase::kTimed), sums});
    }
    return;
  }
  // The reference has rounded both factors, and each one's error grows by the size of the other.
  const ferry_dtype dtype = link_.shape().dtype;
  const Tolerance factor = tolerance_for(dtype, k_, sums);
  const float size = std::sqrt(static_cast<float>(k_)) / 3;
  const uint64_t wrong =
      link_.cuda.comparer.count_wrong(dtype, activated_.get(), expected_.get(), elements(),
                                      {3 * factor.relative, 4 * size * factor.absolute});
  if (wrong == 0) return;
  fail_run("wrong result: {} of {} elements from {} differ from the reference", wrong, elements(),
           source);
}

void GateAndUp::multiply(int version) const {
  const ferry_dtype dtype = link_.shape().dtype;
  const uint16_t* a = link_.product.a(version);
  if (activated_ == nullptr) {
    link_.cuda.cublas.multiply(dtype, m_, width_, k_, a, link_.product.b(), link_.c());
    link_.cuda.cublas.multiply(dtype, m_, width_, k_, a, up(), link_.c() + elements());
  } else {
    link_.product.multiply(a, m_, link_.c());
    activate(dtype, activated_.get(), link_.c(), m_, width_, link_.cuda.stream);
  }
}

Contender GateAndUp::cublas() const {
  multiply(LinkCase::kTimed);  // cuBLAS loads its kernels
  return link_.contender("cublas",
                         {[this](int version) { multiply(version); }, [this] { poison_results(); },
                          [this] { verify("cublas", Sums::kRounded); }});
}

}  // namespace ferry::bench
