# Without ferry_cuda_toolchain's driver library: the program must start where there is no driver.
ferry_add_library(conformance_cuda_adapter SOURCES adapter.cu LINK CUDA::cudart_static)
target_compile_options(conformance_cuda_adapter PRIVATE
  $<TARGET_PROPERTY:ferry_cuda_toolchain,INTERFACE_COMPILE_OPTIONS>)

ferry_add_conformance(cuda SOURCES driver_test.cpp LINK conformance_cuda_adapter)
