// cuBLASLt loads each of its thousands of kernels at its first use. A load waits for every kernel
// that runs in the context, and holds up the context's other threads meanwhile.
//
//  - A rank that has its context to itself asks the library for the best algorithm of each new kind
//    of call, and loads it by capturing the call into a graph that it throws away. Only earlier
//    calls can be running then, and they end without this thread.
//  - Where ranks share a context, a peer's kernel may be waiting for this very call, so no moment
//    is safe. There a few algorithms that take any operands are run at creation, and no others.
//    None of those takes FP8.
//
// The library is column-major, so it computes the transpose of C, which is B x A^T.
#include "engines/cuda/cublas.hpp"

#include <cublasLt.h>

#include <algorithm>
#include <array>
#include <map>
#include <optional>
#include <tuple>

#include "base/shared_library.hpp"
#include "engines/cuda/cublas_fp8.hpp"
#include "engines/cuda/handles.hpp"
#include "engines/vendor_kinds.hpp"

namespace ferry::cuda {
namespace {

constexpr size_t kWorkspaceBytes = 32 << 20;  // what cuBLAS recommends from Hopper on
constexpr size_t kScaleSlotBytes = 2 * size_t{kLargestAlignment};  // which follow it

// NOLINTNEXTLINE(bugprone-macro-parentheses): it declares the name
#define FERRY_FUNCTION(name) decltype(&::name) name = library.require<decltype(::name)>(#name)
struct Functions {
  SharedLibrary library;
  FERRY_FUNCTION(cublasLtCreate);
  FERRY_FUNCTION(cublasLtDestroy);
  FERRY_FUNCTION(cublasLtGetVersion);
  FERRY_FUNCTION(cublasLtGetStatusString);
  FERRY_FUNCTION(cublasLtMatmul);
  FERRY_FUNCTION(cublasLtMatmulAlgoCheck);
  FERRY_FUNCTION(cublasLtMatmulAlgoGetHeuristic);
  FERRY_FUNCTION(cublasLtMatmulDescCreate);
  FERRY_FUNCTION(cublasLtMatmulDescDestroy);
  FERRY_FUNCTION(cublasLtMatmulDescSetAttribute);
  FERRY_FUNCTION(cublasLtMatmulPreferenceCreate);
  FERRY_FUNCTION(cublasLtMatmulPreferenceDestroy);
  FERRY_FUNCTION(cublasLtMatmulPreferenceSetAttribute);
  FERRY_FUNCTION(cublasLtMatrixLayoutCreate);
  FERRY_FUNCTION(cublasLtMatrixLayoutDestroy);

  void check(cublasStatus_t status, std::string_view what) const {
    if (status == CUBLAS_STATUS_SUCCESS) return;
    fail(status == CUBLAS_STATUS_ALLOC_FAILED ? FERRY_ERROR_OUT_OF_MEMORY : FERRY_ERROR_SYSTEM,
         "cuBLAS cannot {}: {}", what, cublasLtGetStatusString(status));
  }
};
#undef FERRY_FUNCTION

template <typename Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, cublasStatus_t (*)(Handle)>;

template <typename Handle, typename Create, typename... Arguments>
Owned<Handle> create(const Functions& lt, Create function, cublasStatus_t (*destroy)(Handle),
                     Arguments... arguments) {
  Handle handle = nullptr;
  lt.check(function(&handle, arguments...), "set up");
  return {handle, destroy};
}

int current_capability() {
  constexpr const char* kWhat = "read the device's compute capability";
  int device = 0, major = 0, minor = 0;
  check(cudaGetDevice(&device), kWhat);
  check(cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, device), kWhat);
  check(cudaDeviceGetAttribute(&minor, cudaDevAttrComputeCapabilityMinor, device), kWhat);
  return 10 * major + minor;
}

cudaDataType type_of(ferry_dtype dtype) {
  if (is_fp8(dtype)) return dtype == FERRY_E5M2 ? CUDA_R_8F_E5M2 : CUDA_R_8F_E4M3;
  return dtype == FERRY_BF16 ? CUDA_R_16BF : CUDA_R_16F;
}

// One kind of call, in the library's terms.
class Matmul {
 public:
  Matmul(const Functions& lt, const Multiplication& call, VendorGemm::Bias bias)
      : lt_(lt),
        bias_(bias),
        operation_(create(lt, lt.cublasLtMatmulDescCreate, lt.cublasLtMatmulDescDestroy,
                          CUBLAS_COMPUTE_32F, CUDA_R_32F)),
        b_(call.b_layout == FERRY_LAYOUT_NK ? layout(call.b, call.n, call.k)
                                            : layout(call.b, call.k, call.n)),
        a_(layout(call.a, call.m, call.k)),
        c_(layout(call.c, call.m, call.n)) {
    set(CUBLASLT_MATMUL_DESC_TRANSA, call.b_layout == FERRY_LAYOUT_NK ? CUBLAS_OP_T : CUBLAS_OP_N);
    if (has_epilogue(call)) set(CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_BIAS);
    if (is_fp8(call.a.dtype)) describe_scales(call);
    point_at(call);
  }

  VendorGemm::Bias bias() const { return bias_; }

  // Returns false if the library has no algorithm for it.
  bool choose(cublasLtHandle_t handle, const Multiplication& call, bool may_split_k) {
    const auto wishes =
        create(lt_, lt_.cublasLtMatmulPreferenceCreate, lt_.cublasLtMatmulPreferenceDestroy);
    const auto wish = [&](cublasLtMatmulPreferenceAttributes_t name, const auto& value) {
      lt_.check(lt_.cublasLtMatmulPreferenceSetAttribute(wishes.get(), name, &value, sizeof value),
                "set up");
    };
    wish(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, uint64_t{kWorkspaceBytes});
    // The other schemes round partial sums to C's type.
    wish(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
         may_split_k ? CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE : CUBLASLT_REDUCTION_SCHEME_NONE);
    for (const auto& [name, pointer] :
         {std::pair<cublasLtMatmulPreferenceAttributes_t, const void*>{
              CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, call.b.data},
          {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, call.a.data},
          {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, call.c.data},
          {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, call.c.data}}) {
      wish(name, alignment_of(pointer));
    }
    cublasLtMatmulHeuristicResult_t best{};
    int found = 0;
    const cublasStatus_t status =
        lt_.cublasLtMatmulAlgoGetHeuristic(handle, operation_.get(), b_.get(), a_.get(), c_.get(),
                                           c_.get(), wishes.get(), 1, &best, &found);
    if (status != CUBLAS_STATUS_NOT_SUPPORTED) lt_.check(status, "choose an algorithm");
    algorithm_ = best.algo;
    return status == CUBLAS_STATUS_SUCCESS && found > 0;
  }

  // Returns false if the other's algorithm cannot do this call.
  bool adopt(cublasLtHandle_t handle, const Matmul& other) {
    algorithm_ = other.algorithm_;
    cublasLtMatmulHeuristicResult_t result{};
    return lt_.cublasLtMatmulAlgoCheck(handle, operation_.get(), b_.get(), a_.get(), c_.get(),
                                       c_.get(), &algorithm_, &result) == CUBLAS_STATUS_SUCCESS &&
           result.workspaceSize <= kWorkspaceBytes;
  }

  cublasStatus_t run(cublasLtHandle_t handle, const Multiplication& call, void* workspace,
                     cudaStream_t stream) const {
    point_at(call);
    const float alpha = call.scale, beta = bias_ == VendorGemm::Bias::kWantedInC ? 1 : 0;
    return lt_.cublasLtMatmul(handle, operation_.get(), &alpha, call.b.data, b_.get(), call.a.data,
                              a_.get(), &beta, call.c.data, c_.get(), call.c.data, c_.get(),
                              &algorithm_, workspace, kWorkspaceBytes, stream);
  }

 private:
  bool has_epilogue(const Multiplication& call) const {
    return call.bias != nullptr && bias_ == VendorGemm::Bias::kAdded;
  }

  // Block scales have no fast accumulation. The default is one scale for each operand.
  void describe_scales(const Multiplication& call) const {
    const bool blocks = call.a_span == ScaleSpan::kBlock;
    if (call.fast_accumulation && !blocks) set(CUBLASLT_MATMUL_DESC_FAST_ACCUM, int8_t{1});
#if CUBLAS_VERSION >= 120900
    if (blocks) {
      set(CUBLASLT_MATMUL_DESC_A_SCALE_MODE, CUBLASLT_MATMUL_MATRIX_SCALE_BLK128x128_32F);
      set(CUBLASLT_MATMUL_DESC_B_SCALE_MODE, CUBLASLT_MATMUL_MATRIX_SCALE_VEC128_32F);
    } else if (call.a_scales.row_stride != 0) {
      set(CUBLASLT_MATMUL_DESC_A_SCALE_MODE, CUBLASLT_MATMUL_MATRIX_SCALE_OUTER_VEC_32F);
      set(CUBLASLT_MATMUL_DESC_B_SCALE_MODE, CUBLASLT_MATMUL_MATRIX_SCALE_OUTER_VEC_32F);
    }
#endif
  }

  // These differ between calls of one kind.
  void point_at(const Multiplication& call) const {
    if (has_epilogue(call)) set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, call.bias);
    if (!is_fp8(call.a.dtype)) return;
    set(CUBLASLT_MATMUL_DESC_A_SCALE_POINTER, call.b_scales.data);
    set(CUBLASLT_MATMUL_DESC_B_SCALE_POINTER, call.a_scales.data);
  }

  Owned<cublasLtMatrixLayout_t> layout(auto view, uint64_t rows, uint64_t columns) const {
    return create(lt_, lt_.cublasLtMatrixLayoutCreate, lt_.cublasLtMatrixLayoutDestroy,
                  type_of(view.dtype), columns, rows, view.ld);
  }

  template <typename Value>
  void set(cublasLtMatmulDescAttributes_t name, const Value& value) const {
    lt_.check(lt_.cublasLtMatmulDescSetAttribute(operation_.get(), name,
                                                 static_cast<const void*>(&value), sizeof value),
              "set up");
  }

  const Functions& lt_;
  VendorGemm::Bias bias_;
  Owned<cublasLtMatmulDesc_t> operation_;
  Owned<cublasLtMatrixLayout_t> b_, a_, c_;
  cublasLtMatmulAlgo_t algorithm_{};
};

class Cublas final : public VendorGemm {
 public:
  Cublas(const SharedLibrary& library, CublasOptions options)
      : lt_{library},
        options_(std::move(options)),
        handle_(create(lt_, lt_.cublasLtCreate, lt_.cublasLtDestroy)),
        stream_(make_stream(options_.context, false)),
        workspace_(nullptr, {options_.context}) {
    void* memory = nullptr;
    check(cudaMalloc(&memory, kWorkspaceBytes + kScaleSlotBytes),
          "allocate a workspace for cuBLAS");
    workspace_.reset(memory);
    if (options_.shares_context) load_general_algorithms();
  }
  Cublas(const Cublas&) = delete;
  ~Cublas() override {
    const Scope scope(options_.context);
    handle_.reset();
  }

  std::string name() const override {
    const size_t version = lt_.cublasLtGetVersion();
    return fmt::format("cuBLASLt {}.{}.{}", version / 10000, version / 100 % 100, version % 100);
  }
  bool competes() const override { return !options_.shares_context; }

  // The header that this was compiled with must know the scales' modes too.
  bool has(const ScaledKind& kind) const override {
    return !options_.shares_context &&
           cublas_has(kind, capability_,
                      std::min<size_t>(lt_.cublasLtGetVersion(), CUBLAS_VERSION));
  }

  std::string objection(const Multiplication& given) override {
    const Multiplication call = with_aligned_scales(given);
    if (const std::string_view needs = cublas_needs(call); !needs.empty()) {
      return fmt::format("cuBLAS needs {}", needs);
    }
    return find(call) ? "" : lack_of(call);
  }

  Bias ready(const Multiplication& call) override {
    known_.forget_if_full();
    return matmul_for(with_aligned_scales(call)).bias();
  }

  void multiply(const Multiplication& given, ferry_stream stream) override {
    const Scope scope(options_.context);
    const Multiplication call = with_aligned_scales(given);
    for (const auto scales : {&Multiplication::a_scales, &Multiplication::b_scales}) {
      const float *to = (call.*scales).data, *from = (given.*scales).data;
      if (to == from) continue;
      check(cudaMemcpyAsync(const_cast<float*>(to), from, sizeof(float), cudaMemcpyDefault,
                            static_cast<cudaStream_t>(stream)),
            "align a scale for cuBLAS");
    }
    lt_.check(matmul_for(call).run(handle_.get(), call, workspace_.get(),
                                   static_cast<cudaStream_t>(stream)),
              "start a GEMM");
  }

 private:
  // A tensor's one scale that is not aligned, as a gathered one may be, is read from a copy.
  Multiplication with_aligned_scales(Multiplication call) const {
    const std::byte* slot = static_cast<const std::byte*>(workspace_.get()) + kWorkspaceBytes;
    for (Scales* scales : {&call.a_scales, &call.b_scales}) {
      if (call.a_span == ScaleSpan::kWholeRow && scales->row_stride == 0 &&
          alignment_of(scales->data) < kLargestAlignment) {
        scales->data = reinterpret_cast<const float*>(slot);
      }
      slot += kLargestAlignment;
    }
    return call;
  }

  static std::string lack_of(const Multiplication& call) {
    return fmt::format("cuBLAS has no GEMM of {} x {} x {} with leading dimensions {}, {} and {}",
                       call.m, call.n, call.k, call.a.ld, call.b.ld, call.c.ld);
  }

  const Matmul& matmul_for(const Multiplication& call) {
    const std::optional<Matmul>& matmul = find(call);
    if (!matmul) fail(FERRY_ERROR_UNSUPPORTED, "{}", lack_of(call));
    return *matmul;
  }

  const std::optional<Matmul>& find(const Multiplication& call) {
    return known_.find(call, [&] {
      const Scope scope(options_.context);
      const RelaxedCapture relaxed;
      return options_.shares_context ? general(call) : best(call);
    });
  }

  std::optional<Matmul> best(const Multiplication& call) const {
    options_.before_loading();
    // The heuristic cannot be told how a bias is aligned. And a kernel for rows that are not
    // aligned may add it in a second pass, after rounding.
    const bool aligned = alignment_of(call.bias) >= kLargestAlignment &&
                         call.a.has_whole_vectors(call.k) && call.b.has_whole_vectors() &&
                         call.c.has_whole_vectors(call.n);
    for (const Bias bias : {Bias::kAdded, Bias::kWantedInC}) {
      if (call.bias == nullptr ? bias == Bias::kWantedInC : bias == Bias::kAdded && !aligned)
        continue;
      Matmul matmul(lt_, call, bias);
      if (matmul.choose(handle_.get(), call, true) && rehearse(matmul, call)) return matmul;
    }
    return std::nullopt;
  }

  bool rehearse(const Matmul& matmul, const Multiplication& call) const {
    constexpr const char* kWhat = "load a kernel of cuBLAS";
    check(cudaStreamBeginCapture(stream_.get(), cudaStreamCaptureModeRelaxed), kWhat);
    const cublasStatus_t status = matmul.run(handle_.get(), call, workspace_.get(), stream_.get());
    cudaGraph_t graph = nullptr;
    check(cudaStreamEndCapture(stream_.get(), &graph), kWhat);
    cudaGraphDestroy(graph);
    if (status != CUBLAS_STATUS_NOT_SUPPORTED) lt_.check(status, "load a kernel");
    return status == CUBLAS_STATUS_SUCCESS;
  }

  std::optional<Matmul> general(const Multiplication& call) const {
    Matmul matmul(lt_, call, bias_in_c(call));
    const Matmul& loaded = general_.at({call.b.dtype, call.b_layout, matmul.bias()});
    return matmul.adopt(handle_.get(), loaded) ? std::optional(std::move(matmul)) : std::nullopt;
  }

  // What suits a matrix whose side is odd and whose start is not aligned suits any.
  void load_general_algorithms() {
    constexpr int64_t kSide = 513;
    check(cudaMemsetAsync(workspace_.get(), 0, kWorkspaceBytes, stream_.get()), "clear memory");
    uint16_t* input = static_cast<uint16_t*>(workspace_.get()) + kWorkspaceBytes / 4 + 1;
    uint16_t* output = input + kSide * (kSide + 1);
    for (const ferry_dtype dtype : {FERRY_BF16, FERRY_F16}) {
      for (const ferry_layout layout : {FERRY_LAYOUT_NK, FERRY_LAYOUT_KN}) {
        for (const uint16_t* bias : {input, static_cast<uint16_t*>(nullptr)}) {
          const ConstMatrixView square{input, kSide, dtype};
          const Multiplication call{kSide, kSide, kSide, square, square, {output, kSide, dtype},
                                    bias,  1,     layout};
          Matmul matmul(lt_, call, bias_in_c(call));
          if (!matmul.choose(handle_.get(), call, false)) {
            fail(FERRY_ERROR_UNSUPPORTED, "cuBLAS has no GEMM that takes every operand");
          }
          lt_.check(matmul.run(handle_.get(), call, workspace_.get(), stream_.get()),
                    "load a kernel");
          general_.emplace(std::tuple(dtype, layout, matmul.bias()), std::move(matmul));
        }
      }
    }
    check(cudaStreamSynchronize(stream_.get()), "load the kernels of cuBLAS");
  }

  Functions lt_;
  CublasOptions options_;
  int capability_ = current_capability();
  Owned<cublasLtHandle_t> handle_;
  OwnedStream stream_;
  std::unique_ptr<void, Destroyer<cudaFree>> workspace_;
  KnownKinds<std::optional<Matmul>> known_;
  std::map<std::tuple<ferry_dtype, ferry_layout, Bias>, Matmul> general_;
};

}  // namespace

std::unique_ptr<VendorGemm> load_cublas(CublasOptions options) {
  // These functions are the same in both versions.
  constexpr std::array kNames{"libcublasLt.so.13", "libcublasLt.so.12"};
  const Scope scope(options.context);
  return std::make_unique<Cublas>(SharedLibrary::first_of(kNames), std::move(options));
}

}  // namespace ferry::cuda
