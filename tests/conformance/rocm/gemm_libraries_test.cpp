// Which of hipBLASLt and rocBLAS multiplies, and a world that lacks their kernels.
#include <dlfcn.h>

#include "tests/conformance/harness/gemm_methods.hpp"
#include "tests/conformance/harness/scaled_gemm.hpp"

namespace ferry::conformance {
namespace {

constexpr ferry_tuning kByLibrary{.gemm = FERRY_MULTIPLIER_VENDOR};

// How many GEMMs a stand-in has been given.
int calls_of(const std::string& library) {
  void* const count = dlsym(RTLD_DEFAULT, ("fake_" + library + "_calls").c_str());
  if (count == nullptr) skip("only a stand-in counts its calls");
  return reinterpret_cast<int (*)()>(count)();
}

void expect_by(const std::string& library, World& world, Problem problem) {
  const int before = calls_of(library), all_before = calls_of("hipblaslt") + calls_of("rocblas");
  problem.tuning = kByLibrary;
  Gemm(world, problem).run(1);
  EXPECT_EQ(calls_of(library), before + 1) << library;
  EXPECT_EQ(calls_of("hipblaslt") + calls_of("rocblas"), all_before + 1);
}

// The world has no setting.
FERRY_SCENARIO(Rocm, RocblasDoesWhatHipblasltCannot, .processes = {1}, .small_processes = {1}) {
  calls_of("hipblaslt");
  World world(rank);
  for (const bool bias : {false, true}) {
    expect_by("hipblaslt", world, {.m = 5, .n = 8, .k = 16, .bias = bias});
    expect_by("hipblaslt", world, {.m = 5, .n = 8, .k = 17, .dtype = FERRY_F16, .bias = bias});
    expect_by(
        "rocblas", world,
        {.m = 5, .n = 8, .k = 16, .dtype = FERRY_F16, .layout = FERRY_LAYOUT_KN, .bias = bias});
  }
}

// Ferry's kernel does the calls that are not counted.
FERRY_SCENARIO(Rocm, HipblasltTakesScalesOfTensorsAndDenseRows, .processes = {1},
               .small_processes = {1}) {
  calls_of("hipblaslt");
  World world(rank);
  const std::vector<ferry_dtype> types = fp8_types(world);
  const auto scaled_by = [&](ferry_scaling scaling, Fp8::Order order = Fp8::Order::kDense) {
    return Fp8{types.back(), types.front(), scaling, scaling, false, order};
  };
  const auto calls_for = [&](const Fp8& fp8, Problem problem) {
    const int before = calls_of("hipblaslt");
    problem.tuning = kByLibrary;
    const ScaledGemm first(world, problem, fp8), second(world, problem, fp8);
    first.run(1);
    second.run(2);  // of the same kind, with its scales elsewhere
    return calls_of("hipblaslt") - before;
  };
  const Fp8 tensors = scaled_by(FERRY_SCALING_TENSOR), rows = scaled_by(FERRY_SCALING_ROWS);
  EXPECT_EQ(calls_for(tensors, {.m = 5, .n = 16, .k = 32, .dtype = FERRY_F16}), 2);
  EXPECT_EQ(calls_for(rows, {.m = 5, .n = 16, .k = 32, .bias = true}), 2);
  EXPECT_EQ(calls_for(rows, {.m = 5, .n = 16, .k = 32, .dtype = FERRY_F16}), 0);
  EXPECT_EQ(calls_for(rows, {.m = 5, .n = 16, .k = 40}), 0);
  EXPECT_EQ(calls_for(scaled_by(FERRY_SCALING_ROWS, Fp8::Order::kWithGaps), {5, 16, 32}), 0);
  EXPECT_EQ(calls_of("rocblas"), 0);

  const ScaledGemm blocks(world, {.m = 5, .n = 16, .k = 128, .tuning = kByLibrary},
                          scaled_by(FERRY_SCALING_BLOCKS));
  expect_error(blocks.explain(), FERRY_ERROR_UNSUPPORTED, "the vendor's GEMM is unavailable");
}

FERRY_SCENARIO(Rocm, RocblasServesAGpuThatHipblasltDoesNot, .processes = {1},
               .small_processes = {1}, .environment = {{"HIPBLASLT_TENSILE_LIBPATH", "/"}}) {
  calls_of("rocblas");
  World world(rank);
  expect_by("rocblas", world, {.m = 5, .n = 8, .k = 16, .bias = true});
}

FERRY_SCENARIO(Rocm, MissingKernelFilesAreAnError, .processes = {1}, .small_processes = {1},
               .environment = {{"HIPBLASLT_TENSILE_LIBPATH", "/"},
                               {"ROCBLAS_TENSILE_LIBPATH", "/"}}) {
  World world(rank);
  Gemm gemm(world, {5, 8, 16});
  gemm.run(1);
  gemm.tuning().gemm = FERRY_MULTIPLIER_VENDOR;
  expect_error(gemm.call(world.stream()), FERRY_ERROR_UNSUPPORTED, "has no kernels for gfx");
}

}  // namespace
}  // namespace ferry::conformance
