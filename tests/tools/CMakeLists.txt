ferry_add_test(tools_test SOURCES common_test.cpp output_test.cpp tune_search_test.cpp LINK ferry_cli)

add_library(ferry_broken MODULE broken_library.cpp)
target_link_libraries(ferry_broken PRIVATE ferry_options ferry ${CMAKE_DL_LIBS})
set_target_properties(ferry_broken PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/lib)

ferry_add_pytests(command FERRY=$<TARGET_FILE:ferry_command>)
