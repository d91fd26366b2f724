ferry_add_library(ferry_base SOURCES processes.cpp settings.cpp shared_memory.cpp)
