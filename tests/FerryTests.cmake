# The functions that declare tests.
find_package(GTest REQUIRED)
include(GoogleTest)

set(FERRY_TEST_LAUNCHER "" CACHE STRING "A command, as a list, to put before each GPU test")

# ferry_add_test_program(<name> SOURCES ... [LINK ...]): tests/bin/<name>, with GoogleTest.
function(ferry_add_test_program name)
  cmake_parse_arguments(arg "" "" "SOURCES;LINK" ${ARGN})
  add_executable(${name} ${arg_SOURCES})
  target_link_libraries(${name} PRIVATE ferry_options ${arg_LINK} GTest::gtest_main)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
  ferry_unite(${name})
endfunction()

# ferry_add_test(<name> SOURCES ... [LINK ...]): such a program, each of its cases a CTest test.
function(ferry_add_test name)
  ferry_add_test_program(${ARGV})
  gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST PROPERTIES TIMEOUT 300)
endfunction()

# ferry_discover_gpu_tests(<program> [<property> <value>...]): each case is a CTest test where CTest
# finds a GPU's driver, or a launcher that may emulate one. Elsewhere the whole program is one test,
# as a process for each of a thousand skips would take minutes.
function(ferry_discover_gpu_tests name)
  # The one prefix that gtest_discover_tests() honours in every supported CMake.
  set_target_properties(${name} PROPERTIES CROSSCOMPILING_EMULATOR "${FERRY_TEST_LAUNCHER}")
  gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 120
                       PROPERTIES RESOURCE_LOCK gpu ${ARGN})
  if(FERRY_TEST_LAUNCHER)
    return()
  endif()
  set(has_driver "EXISTS /dev/nvidiactl")
  if(name MATCHES "rocm")
    set(has_driver "EXISTS /dev/kfd")
  endif()
  get_property(scripts DIRECTORY PROPERTY TEST_INCLUDE_FILES)
  list(POP_BACK scripts discovery)
  set(script ${CMAKE_CURRENT_BINARY_DIR}/${name}_cases.cmake)
  # GoogleTest lists the failures last, so a skip on the last line means that there are none.
  file(GENERATE OUTPUT ${script} CONTENT "
    if(${has_driver} OR EXISTS /dev/dxg)
      include([==[${discovery}]==])
    else()
      add_test(${name} [==[$<TARGET_FILE:${name}>]==])
      set_tests_properties(${name} PROPERTIES
        SKIP_REGULAR_EXPRESSION [==[SKIPPED [^\n]*\n$]==] LABELS ${name})
    endif()")
  set_property(DIRECTORY PROPERTY TEST_INCLUDE_FILES ${scripts} ${script})
endfunction()
