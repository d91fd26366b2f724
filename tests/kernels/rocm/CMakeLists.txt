ferry_add_test(mfma_layout_test SOURCES layout_test.cpp items_test.cpp)

# One process for each variant, as the GPU runtime is slow to start.
ferry_add_test_program(mfma_gemm_test SOURCES fp8_test.cpp gemm_test.cpp peers_test.cpp
                       LINK ferry_rocm_gemm ferry_tools_common)
add_test(NAME mfma.kernels COMMAND mfma_gemm_test --gtest_filter=MfmaKernels.*)
foreach(tile 256 128 64)
  foreach(kind bf16_nk bf16_kn f16_nk f16_kn)
    add_test(NAME mfma.gemm.${kind}_${tile} COMMAND
      ${FERRY_TEST_LAUNCHER} $<TARGET_FILE:mfma_gemm_test> --gtest_filter=*/${kind}_${tile}*)
    set_tests_properties(mfma.gemm.${kind}_${tile} PROPERTIES
      SKIP_REGULAR_EXPRESSION "this build has no kernel" RESOURCE_LOCK gpu TIMEOUT 600)
  endforeach()
endforeach()
add_test(NAME mfma.gemm.fp8 COMMAND
  ${FERRY_TEST_LAUNCHER} $<TARGET_FILE:mfma_gemm_test> --gtest_filter=MfmaFp8.*)
set_tests_properties(mfma.gemm.fp8 PROPERTIES
  SKIP_REGULAR_EXPRESSION "this build has no FP8 kernel" RESOURCE_LOCK gpu TIMEOUT 600)

set(CMAKE_HIP_ARCHITECTURES ${library_architectures})  # the code of each is checked
add_library(mfma_planted OBJECT planted.hip)
add_library(global_reduce_forms OBJECT reduce_forms.hip)
foreach(target IN ITEMS mfma_planted global_reduce_forms)
  target_link_libraries(${target} PRIVATE ferry_options ferry::hip)
  target_compile_options(${target} PRIVATE -O3)
endforeach()

find_package(Python3 3.10 COMPONENTS Interpreter)
function(_ferry_check_disassembly name script target architecture)
  if(Python3_FOUND)
    add_test(NAME ${name} COMMAND ${Python3_EXECUTABLE} -B
      ${CMAKE_CURRENT_SOURCE_DIR}/${script} ${FERRY_ROCM_LLVM_BIN}
      $<TARGET_OBJECTS:${target}> ${architecture} ${ARGN} COMMAND_EXPAND_LISTS)
  else()
    add_test(NAME ${name} COMMAND ${CMAKE_COMMAND} -E echo "skipped: no Python 3.10")
    set_tests_properties(${name} PROPERTIES SKIP_REGULAR_EXPRESSION skipped)
  endif()
endfunction()
find_program(FERRY_LLVM_MCA NAMES llvm-mca llvm-mca-22 NAMES_PER_DIR HINTS ${FERRY_ROCM_LLVM_BIN})
if(NOT FERRY_LLVM_MCA)
  add_test(NAME mfma.main_loop.speed COMMAND ${CMAKE_COMMAND} -E echo "skipped: no llvm-mca")
  set_tests_properties(mfma.main_loop.speed PROPERTIES SKIP_REGULAR_EXPRESSION skipped)
endif()
foreach(architecture IN LISTS CMAKE_HIP_ARCHITECTURES)
  set(speed "")
  if(FERRY_LLVM_MCA AND NOT architecture STREQUAL gfx90a)
    set(speed --mca ${FERRY_LLVM_MCA})
  endif()
  _ferry_check_disassembly(mfma.main_loop.${architecture}
    check_main_loop.py ferry_rocm_gemm ${architecture} ${speed})
  _ferry_check_disassembly(mfma.planted_faults.${architecture}
    check_main_loop.py mfma_planted ${architecture} --planted ${speed})
  _ferry_check_disassembly(global_reduce.disassembly.${architecture}
    check_reduce.py global_reduce_forms ${architecture})
endforeach()

if(Python3_FOUND)
  foreach(architecture IN LISTS CMAKE_HIP_ARCHITECTURES)
    add_test(NAME rocm.releases.${architecture} COMMAND ${Python3_EXECUTABLE} -B
      ${CMAKE_CURRENT_SOURCE_DIR}/check_releases.py ${FERRY_ROCM_LLVM_BIN} ${architecture}
      $<TARGET_OBJECTS:ferry_rocm_kernels> $<TARGET_OBJECTS:ferry_rocm_gemm>
      $<TARGET_OBJECTS:ferry_rocm> COMMAND_EXPAND_LISTS)
  endforeach()
endif()
