# One set of cases, linked with each back end's way to launch blocks.
add_library(global_reduce_cases OBJECT global_reduce_test.cpp)
target_link_libraries(global_reduce_cases PUBLIC ferry_options GTest::gtest)

function(_ferry_test_reduce backend source)
  set(name ${backend}_global_reduce_test)
  ferry_add_library(${name}_launch SOURCES ${backend}/${source} LINK ${ARGN})
  add_executable(${name})
  target_link_libraries(${name} PRIVATE global_reduce_cases ${name}_launch GTest::gtest_main)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
  add_test(NAME global_reduce.${backend} COMMAND ${FERRY_TEST_LAUNCHER} $<TARGET_FILE:${name}>)
  set_tests_properties(global_reduce.${backend} PROPERTIES
    SKIP_REGULAR_EXPRESSION "no GPU that" RESOURCE_LOCK gpu TIMEOUT 600)
endfunction()

_ferry_test_reduce(host launch.cpp)
if(cuda IN_LIST FERRY_BACKENDS)
  _ferry_test_reduce(cuda launch.cu ferry_cuda_toolchain)
endif()
if(rocm IN_LIST FERRY_BACKENDS)
  _ferry_test_reduce(rocm launch.hip ferry::hip)
endif()
