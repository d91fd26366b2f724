ferry_add_library(ferry_rocm_gemm SOURCES gemm.hip LINK ferry::hip)
list(JOIN CMAKE_HIP_ARCHITECTURES "," architectures)
target_compile_definitions(ferry_rocm_gemm PRIVATE FERRY_ROCM_ARCHITECTURES="${architectures}")
# Unoptimised, the kernel's register arrays would live in scratch memory.
target_compile_options(ferry_rocm_gemm PRIVATE -O3)
