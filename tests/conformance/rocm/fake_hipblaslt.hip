// Stands in for hipBLASLt where there is none. It refuses what the real one's documentation
// forbids. So that every way is taken, it has no kernel for f16 with A as it is, and adds no bias
// if K is odd. For FP8 it has none with scales of rows and a result in f16.
#include <hip/hip_runtime.h>

#include <cstring>

#pragma GCC visibility push(default)
#include "engines/rocm/vendor/hipblaslt_abi.hpp"
#pragma GCC visibility pop
#include "tests/conformance/rocm/fake_gemm.hpp"

namespace ferry::rocm::hipblaslt {

struct OpaqueHandle {};
struct OpaqueLayout {
  hipDataType type;
  int64_t rows, columns, ld;
};
struct OpaqueDescription {
  Operation on_a = Operation::kNone;
  Epilogue epilogue = Epilogue::kDefault;
  const void* bias = nullptr;
  hipDataType bias_type = HIP_R_32F;
  const float *a_scales = nullptr, *b_scales = nullptr;
  ScaleMode a_mode = ScaleMode::kScalar, b_mode = ScaleMode::kScalar;
  uint8_t algorithm = 0;  // that was chosen for it
};
struct OpaquePreference {
  uint64_t workspace_bytes = 0;
};

namespace {

FakeGemm<OpaqueHandle> gemm;
std::atomic<uint8_t> algorithms = 0;

Status valid_if(bool valid) { return valid ? Status::kSuccess : Status::kInvalidValue; }

template <typename Object>
Status make(Object** object, Object value = {}) {
  *object = new Object(value);
  return Status::kSuccess;
}

template <typename Object>
Status destroy(Object* object) {
  delete object;
  return Status::kSuccess;
}

template <typename Value>
Status take(Value& to, const void* value, size_t bytes) {
  if (bytes == sizeof to) std::memcpy(static_cast<void*>(&to), value, bytes);
  return valid_if(bytes == sizeof to);
}

// Or any other type, if it is none of them.
ferry_dtype fp8_type(Layout layout) {
  for (const ferry_dtype dtype : {FERRY_E4M3FN, FERRY_E4M3FNUZ, FERRY_E5M2}) {
    if (type_of(dtype) == layout->type) return dtype;
  }
  return FERRY_BF16;
}

bool types_suit(Description description, Layout a, Layout b, Layout d) {
  if (d->type != HIP_R_16BF && d->type != HIP_R_16F) return false;
  const bool scaled = description->a_scales != nullptr && description->b_scales != nullptr;
  if (!is_fp8(fp8_type(a))) return a->type == d->type && b->type == d->type && !scaled;
  return is_fp8(fp8_type(b)) &&
         (a->type == HIP_R_8F_E4M3_FNUZ) == (b->type == HIP_R_8F_E4M3_FNUZ) && scaled &&
         description->a_mode == description->b_mode;
}

// With sizes of 0 if the layouts do not go together.
FakeOperands shape_of(Description description, Layout a, Layout b, Layout c, Layout d) {
  const bool transposed = description->on_a == Operation::kTranspose;
  const bool adds_bias = description->epilogue == Epilogue::kBias;
  if (!types_suit(description, a, b, d) || c != d ||
      (adds_bias && description->bias_type != d->type) ||
      (transposed ? a->columns : a->rows) != d->rows || b->columns != d->columns ||
      (transposed ? a->rows : a->columns) != b->rows) {
    return {};
  }
  return {.bias = adds_bias ? description->bias : nullptr,
          .m = d->rows,
          .n = d->columns,
          .k = b->rows,
          .lda = a->ld,
          .ldb = b->ld,
          .ldc = d->ld,
          .transposed = transposed,
          .is_bf16 = d->type == HIP_R_16BF,
          .a_type = fp8_type(a),
          .b_type = fp8_type(b),
          .a_scales = description->a_scales,
          .b_scales = description->b_scales,
          .vectors = description->a_mode == ScaleMode::kVector};
}

}  // namespace

extern "C" {

__attribute__((visibility("default"))) int fake_hipblaslt_calls() { return gemm.calls(); }

Status hipblasLtCreate(Handle* handle) { return make(handle); }

Status hipblasLtGetVersion(Handle /*handle*/, int* version) {
  *version = kFirstWithVectors;
  return Status::kSuccess;
}

Status hipblasLtMatrixLayoutCreate(Layout* layout, hipDataType type, uint64_t rows,
                                   uint64_t columns, int64_t ld) {
  return make(layout, {type, static_cast<int64_t>(rows), static_cast<int64_t>(columns), ld});
}
Status hipblasLtMatrixLayoutDestroy(Layout layout) { return destroy(layout); }

Status hipblasLtMatmulDescCreate(Description* description, Compute compute, hipDataType scale) {
  return compute == Compute::kF32 && scale == HIP_R_32F ? make(description) : Status::kInvalidValue;
}
Status hipblasLtMatmulDescDestroy(Description description) { return destroy(description); }

Status hipblasLtMatmulDescSetAttribute(Description description, Attribute name, const void* value,
                                       size_t bytes) {
  switch (name) {
    case Attribute::kOnA:
      return take(description->on_a, value, bytes);
    case Attribute::kEpilogue:
      return take(description->epilogue, value, bytes);
    case Attribute::kBiasPointer:
      return take(description->bias, value, bytes);
    case Attribute::kBiasType:
      return take(description->bias_type, value, bytes);
    case Attribute::kScalesOfA:
      return take(description->a_scales, value, bytes);
    case Attribute::kScalesOfB:
      return take(description->b_scales, value, bytes);
    case Attribute::kScaleModeOfA:
      return take(description->a_mode, value, bytes);
    case Attribute::kScaleModeOfB:
      return take(description->b_mode, value, bytes);
  }
  return Status::kInvalidValue;
}

Status hipblasLtMatmulPreferenceCreate(Preference* preference) { return make(preference); }
Status hipblasLtMatmulPreferenceDestroy(Preference preference) { return destroy(preference); }

Status hipblasLtMatmulPreferenceSetAttribute(Preference preference, Wish /*name*/,
                                             const void* value, size_t bytes) {
  return take(preference->workspace_bytes, value, bytes);
}

Status hipblasLtMatmulAlgoGetHeuristic(Handle /*handle*/, Description description, Layout a,
                                       Layout b, Layout c, Layout d, Preference preference,
                                       int wanted, Heuristic* results, int* found) {
  const FakeOperands shape = shape_of(description, a, b, c, d);
  if (!shape.fit() || wanted < 1) return Status::kInvalidValue;
  *found = 0;
  if (!shape.is_bf16 && (!shape.transposed || shape.vectors)) return Status::kNotSupported;
  if (shape.bias != nullptr && shape.k % 2 == 1) return Status::kSuccess;
  description->algorithm = ++algorithms;
  results[(*found)++] = {{{description->algorithm}, preference->workspace_bytes},
                         preference->workspace_bytes};
  return Status::kSuccess;
}

Status hipblasLtMatmul(Handle /*handle*/, Description description, const void* alpha, const void* a,
                       Layout a_layout, const void* b, Layout b_layout, const void* beta,
                       const void* c, Layout c_layout, void* d, Layout d_layout,
                       const Algorithm* algorithm, void* workspace, size_t workspace_bytes,
                       hipStream_t stream) {
  FakeOperands operands = shape_of(description, a_layout, b_layout, c_layout, d_layout);
  operands.a = a;
  operands.b = b;
  operands.c = d;
  operands.alpha = *static_cast<const float*>(alpha);
  operands.beta = *static_cast<const float*>(beta);
  return valid_if(operands.fit() && c == d && algorithm->data[0] == description->algorithm &&
                  workspace != nullptr && workspace_bytes >= algorithm->most_workspace_bytes &&
                  gemm.launch(operands, workspace_bytes, stream));
}
}

}  // namespace ferry::rocm::hipblaslt
