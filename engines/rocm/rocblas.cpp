// The library is column-major, so it computes the transpose of C, which is B x A^T. It has no bias,
// but adds to C in fp32.
#include "engines/rocm/rocblas.hpp"

#include <algorithm>
#include <array>

#include "base/shared_library.hpp"
#include "engines/rocm/memory.hpp"
#include "engines/rocm/rocblas_abi.hpp"

namespace ferry::rocm {
namespace {

#define FERRY_FUNCTION(name) library_.require<decltype(name)>(#name)

using namespace rocblas;

constexpr size_t kWorkspaceBytes = 128 << 20;  // what it would reserve by itself on gfx942

class Rocblas final : public VendorGemm {
 public:
  Rocblas(const SharedLibrary& library, const Gpu& gpu)
      : library_(library),
        ordinal_(gpu.ordinal),
        workspace_(allocate_from_pool(gpu, gpu.device_pool, kWorkspaceBytes)) {
    FERRY_FUNCTION(rocblas_initialize)();
    Handle handle = nullptr;
    check(FERRY_FUNCTION(rocblas_create_handle)(&handle), "set up");
    handle_.reset(handle);
    // With atomics its sums would have no fixed order, and could be rounded in parts.
    check(FERRY_FUNCTION(rocblas_set_atomics_mode)(handle, Atomics::kNotAllowed), "set up");
    // Given a workspace, it allocates none.
    check(FERRY_FUNCTION(rocblas_set_workspace)(handle, workspace_.get(), kWorkspaceBytes),
          "take its workspace");
    std::array<char, 128> version{};
    FERRY_FUNCTION(rocblas_get_version_string)(version.data(), version.size() - 1);
    name_ = fmt::format("rocBLAS {}", version.data());
  }
  Rocblas(const Rocblas&) = delete;
  ~Rocblas() override {
    const DeviceScope scope(ordinal_);
    handle_.reset();
  }

  std::string name() const override { return name_; }
  bool competes() const override { return true; }

  Bias ready(const Multiplication& call) override {
    if (std::max({call.a.ld, call.b.ld, call.c.ld}) > INT32_MAX) {
      fail(FERRY_ERROR_UNSUPPORTED, "rocBLAS takes no leading dimension above {}", INT32_MAX);
    }
    return bias_in_c(call);
  }

  void multiply(const Multiplication& call, ferry_stream stream) override {
    const DeviceScope scope(ordinal_);
    const auto size = [](int64_t value) { return static_cast<int32_t>(value); };
    const auto type = [](auto view) { return view.dtype == FERRY_BF16 ? Type::kBf16 : Type::kF16; };
    const float alpha = call.scale, beta = call.bias != nullptr ? 1 : 0;
    check(set_stream_(handle_.get(),
                      stream == hipStreamLegacy ? nullptr : static_cast<hipStream_t>(stream)),
          "use the stream");
    check(gemm_(handle_.get(),
                call.b_layout == FERRY_LAYOUT_NK ? Operation::kTranspose : Operation::kNone,
                Operation::kNone, size(call.n), size(call.m), size(call.k), &alpha, call.b.data,
                type(call.b), size(call.b.ld), call.a.data, type(call.a), size(call.a.ld), &beta,
                call.c.data, type(call.c), size(call.c.ld), call.c.data, type(call.c),
                size(call.c.ld), Type::kF32, 0, 0, 0),
          "start a GEMM");
  }

 private:
  using Operation = rocblas::Operation;

  void check(Status status, std::string_view what) const {
    if (status == Status::kSuccess) return;
    fail(status == Status::kMemoryError ? FERRY_ERROR_OUT_OF_MEMORY : FERRY_ERROR_SYSTEM,
         "rocBLAS cannot {}: {}", what, FERRY_FUNCTION(rocblas_status_to_string)(status));
  }

  SharedLibrary library_;
  decltype(&rocblas_set_stream) set_stream_ = FERRY_FUNCTION(rocblas_set_stream);
  decltype(&rocblas_gemm_ex) gemm_ = FERRY_FUNCTION(rocblas_gemm_ex);
  int ordinal_;
  PoolPtr<void> workspace_;
  std::unique_ptr<Opaque, Status (*)(Handle)> handle_{nullptr,
                                                      FERRY_FUNCTION(rocblas_destroy_handle)};
  std::string name_;
};

#undef FERRY_FUNCTION

}  // namespace

std::unique_ptr<VendorGemm> load_rocblas(const Gpu& gpu) {
  // The one that links the same HIP as this module. PyTorch's own copy has no version in its name.
  constexpr std::array kNames{HIP_VERSION_MAJOR >= 7 ? "librocblas.so.5" : "librocblas.so.4",
                              "librocblas.so"};
  const DeviceScope scope(gpu.ordinal);
  return std::make_unique<Rocblas>(SharedLibrary::first_of(kNames), gpu);
}

}  // namespace ferry::rocm
