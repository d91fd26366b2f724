ferry_add_library(ferry_tuning SOURCES chooser.cpp table.cpp LINK ferry_json ferry_plan)
