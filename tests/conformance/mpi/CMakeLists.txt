add_library(conformance_mpi MODULE calls.c)
target_include_directories(conformance_mpi PRIVATE ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(conformance_mpi PRIVATE MPI::MPI_C)
target_compile_options(conformance_mpi PRIVATE -Wall -Wextra -pedantic-errors)
set_target_properties(conformance_mpi PROPERTIES C_STANDARD 99 C_STANDARD_REQUIRED ON C_EXTENSIONS OFF
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)

target_compile_definitions(conformance_harness PRIVATE FERRY_TEST_MPIRUN="${MPIEXEC_EXECUTABLE}")
