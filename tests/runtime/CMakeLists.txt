add_subdirectory(topology)
add_subdirectory(plan)
add_subdirectory(world)
