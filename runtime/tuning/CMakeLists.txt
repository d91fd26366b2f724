find_package(nlohmann_json REQUIRED)

ferry_add_library(ferry_tuning SOURCES chooser.cpp json_fields.cpp table.cpp LINK ferry_plan)
target_link_libraries(ferry_tuning PRIVATE nlohmann_json::nlohmann_json)
