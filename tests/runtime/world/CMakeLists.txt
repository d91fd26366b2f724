ferry_add_test(world_test SOURCES allocator_test.cpp bootstrap_test.cpp isolation_test.cpp
               LINK ferry_bootstrap)
