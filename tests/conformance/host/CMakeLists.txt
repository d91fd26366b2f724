ferry_add_conformance(host SOURCES adapter.cpp host_test.cpp)

add_executable(conformance_c99 ../c99_test.c)
target_link_libraries(conformance_c99 PRIVATE ferry)
target_compile_options(conformance_c99 PRIVATE -Wall -pedantic-errors)
set_target_properties(conformance_c99 PROPERTIES C_STANDARD 99 C_STANDARD_REQUIRED ON C_EXTENSIONS OFF
                      RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
add_test(NAME Header.IsStrictC99 COMMAND conformance_c99)
