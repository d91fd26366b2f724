ferry_add_library(ferry_base SOURCES settings.cpp shared_memory.cpp)
