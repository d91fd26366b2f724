# Every build replays the seeds. The preset `fuzz` also makes the fuzzer, which tools/fuzz.sh runs.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)

add_library(fuzz_parsers OBJECT parsers.cpp)
target_link_libraries(fuzz_parsers PUBLIC ferry_files ferry_bootstrap ferry_topology ferry_tuning)

add_executable(fuzz_replay replay.cpp)
target_link_libraries(fuzz_replay PRIVATE fuzz_parsers)
file(GLOB folders CONFIGURE_DEPENDS seeds/*)
foreach(folder IN LISTS folders)
  cmake_path(GET folder FILENAME name)
  add_test(NAME fuzz.${name} COMMAND fuzz_replay ${folder})
  set_tests_properties(fuzz.${name} PROPERTIES TIMEOUT 300)
endforeach()

if(FERRY_SANITIZE MATCHES fuzzer)
  add_executable(fuzzer $<TARGET_OBJECTS:fuzz_parsers>)
  target_link_libraries(fuzzer PRIVATE ferry_files ferry_bootstrap ferry_topology ferry_tuning)
  target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)
endif()
