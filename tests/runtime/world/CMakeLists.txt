ferry_add_test(world_test SOURCES allocator_test.cpp hub_test.cpp isolation_test.cpp
               LINK ferry_hub)
