find_package(CLI11 REQUIRED)
find_package(nlohmann_json 3.11 REQUIRED)
if(NOT TARGET ferry_tools_common)
  add_subdirectory(../common ${PROJECT_BINARY_DIR}/tools/common)
endif()

ferry_add_library(ferry_cli
  SOURCES atomic_file.cpp failure.cpp shape_options.cpp text.cpp
  LINK ferry_tools_common nlohmann_json::nlohmann_json)

file(GLOB subcommands CONFIGURE_DEPENDS topo_*.cpp plan_*.cpp)
add_executable(ferry_command main.cpp ${subcommands})
target_link_libraries(ferry_command PRIVATE ferry_cli ferry_topology CLI11::CLI11)
set_target_properties(ferry_command PROPERTIES OUTPUT_NAME ferry)
add_dependencies(ferry_command ferry_backends)
foreach(library IN ITEMS ferry ferry_plan)
  if(TARGET ${library})
    target_link_libraries(ferry_command PRIVATE ${library})
  endif()
endforeach()
if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/topo_command.cpp)
  target_compile_definitions(ferry_command PRIVATE HAVE_TOPO)
endif()
