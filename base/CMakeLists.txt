ferry_add_library(ferry_base SOURCES file.cpp processes.cpp settings.cpp shared_memory.cpp text.cpp)

find_package(nlohmann_json REQUIRED)
ferry_add_library(ferry_json SOURCES json_fields.cpp LINK ferry_base nlohmann_json::nlohmann_json)
