find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)

ferry_add_library(ferry_files SOURCES atomic_file.cpp failure.cpp safetensors.cpp
                  LINK ferry_tools_common nlohmann_json::nlohmann_json)

ferry_add_library(ferry_cli
  SOURCES report_parts.cpp shape.cpp shape_options.cpp text.cpp
          job.cpp rank.cpp
          collective_operation.cpp gemm_operation.cpp operation.cpp
          memory_limit.cpp problem.cpp run_command.cpp run_report.cpp
          timeline.cpp timing.cpp
          doctor_advice.cpp doctor_checks.cpp doctor_command.cpp doctor_report.cpp route_probe.cpp
          topo_command.cpp topo_json.cpp topo_svg.cpp topo_text.cpp
          plan_command.cpp plan_json.cpp plan_machine.cpp plan_report.cpp plan_text.cpp planning.cpp
          bench_results.cpp compare_command.cpp
          progress_bar.cpp table_file.cpp
          tune_cases.cpp tune_command.cpp tune_search.cpp tune_trials.cpp
  LINK ferry ferry_files ferry_plan ferry_topology ferry_tuning)

add_executable(ferry_command main.cpp)
target_link_libraries(ferry_command PRIVATE ferry_cli CLI11::CLI11)
set_target_properties(ferry_command PROPERTIES OUTPUT_NAME ferry)
add_dependencies(ferry_command ferry_backends)
