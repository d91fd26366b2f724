ferry_add_library(ferry_rocm_gemm SOURCES gemm.hip fp8.hip LINK ferry::hip)
list(JOIN CMAKE_HIP_ARCHITECTURES "," architectures)
target_compile_definitions(ferry_rocm_gemm PRIVATE FERRY_ROCM_ARCHITECTURES="${architectures}")
# Unoptimised, the kernel's register arrays would live in scratch memory.
target_compile_options(ferry_rocm_gemm PRIVATE -O3)
# The sums fill the accumulators, and the largest loop nearly all other registers. Without the
# first of these, the values of one sum within a step land in another's place; without the second,
# constants of the slow paths are kept in registers throughout. Either spills.
target_compile_options(ferry_rocm_gemm PRIVATE "SHELL:-mllvm -greedy-reverse-local-assignment"
                                               "SHELL:-mllvm -disable-machine-licm")
