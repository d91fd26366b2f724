# As a user would build it: C++17, and the public headers alone. It is never run.
add_library(nvidia_user_kernel OBJECT user_kernel.cu)
target_include_directories(nvidia_user_kernel PRIVATE ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(nvidia_user_kernel PRIVATE ferry_cuda_every_gpu)
set_target_properties(nvidia_user_kernel PROPERTIES CUDA_STANDARD 17)

list(JOIN FERRY_CUDA_EVERY_GPU " " every_gpu)
ferry_add_pytests(nvidia CUDACXX=${CMAKE_CUDA_COMPILER}
  FERRY_CUDA_MODULE=$<TARGET_FILE:ferry-cuda> FERRY_USER_KERNEL=$<TARGET_OBJECTS:nvidia_user_kernel>
  "FERRY_CUDA_EVERY_GPU=${every_gpu}" FERRY_CUDA_HOPPER=${FERRY_CUDA_HOPPER})
