# Each example is one source, built for every back end as a user would: as C++17, with the public
# headers alone. They become build/examples/<name>-<back end>.

set(suffix_cuda cu)
set(suffix_rocm hip)
set(toolchain_cuda ferry_cuda_every_gpu)
set(toolchain_rocm ferry::hip)

foreach(backend IN LISTS FERRY_BACKENDS)
  foreach(example IN ITEMS gather_gemm producer)
    set(name ${example}-${backend})
    set(source ${example}.cpp)
    if(suffix_${backend})
      set(source ${CMAKE_CURRENT_BINARY_DIR}/${example}.${suffix_${backend}})
      configure_file(${example}.cpp ${source} COPYONLY)
    endif()
    add_executable(${name} ${source})
    target_include_directories(${name} PRIVATE . ${backend})
    target_link_libraries(${name} PRIVATE ferry Threads::Threads ${toolchain_${backend}})
    target_compile_options(${name} PRIVATE $<$<COMPILE_LANGUAGE:CXX,HIP>:-Wall -Wextra>
      $<$<AND:$<COMPILE_LANGUAGE:CXX,HIP>,$<BOOL:${FERRY_WERROR}>>:-Werror>)
    set_target_properties(${name} PROPERTIES CXX_STANDARD 17 CUDA_STANDARD 17 HIP_STANDARD 17
                          RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

    if(FERRY_BUILD_TESTS)
      set(test Examples.${example}/${backend})
      if(backend STREQUAL "host")
        add_test(NAME ${test} COMMAND ${name})
      else()
        add_test(NAME ${test} COMMAND ${FERRY_TEST_LAUNCHER} $<TARGET_FILE:${name}>)
        # Two ranks may have to share a GPU.
        set_tests_properties(${test} PROPERTIES RESOURCE_LOCK gpu SKIP_RETURN_CODE 77
          ENVIRONMENT "CUDA_DEVICE_MAX_CONNECTIONS=32;GPU_MAX_HW_QUEUES=16")
      endif()
      set_tests_properties(${test} PROPERTIES TIMEOUT 300)
    endif()
  endforeach()
endforeach()
