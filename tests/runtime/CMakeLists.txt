add_subdirectory(topology)
add_subdirectory(plan)
add_subdirectory(tuning)
add_subdirectory(world)
