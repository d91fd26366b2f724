add_subdirectory(topology)
add_subdirectory(plan)

ferry_add_library(ferry_hub SOURCES world/hub.cpp world/local_socket.cpp LINK ferry_engines)

add_library(ferry SHARED
  api/ag_gemm_api.cpp
  api/heap_api.cpp
  api/queue_api.cpp
  api/topology_api.cpp
  api/world_api.cpp
  ops/ag_gemm.cpp
  ops/ag_gemm_request.cpp
  ops/plan_cache.cpp
  ops/tracer.cpp
  world/backends.cpp
  world/faults.cpp
  world/heap.cpp
  world/roster.cpp
  world/routes.cpp
  world/sharing.cpp
  world/world.cpp)
add_library(ferry::ferry ALIAS ferry)
target_include_directories(ferry INTERFACE ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(ferry PRIVATE ferry_hub ferry_plan ferry_topology ${CMAKE_DL_LIBS})
target_link_options(ferry PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map LINKER:--no-undefined)
set_target_properties(ferry PROPERTIES
  VERSION ${PROJECT_VERSION}
  SOVERSION ${PROJECT_VERSION_MAJOR}
  LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
add_dependencies(ferry ferry_backends)
