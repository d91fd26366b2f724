find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)

ferry_add_library(ferry_files SOURCES io/atomic_file.cpp io/safetensors.cpp
                  LINK ferry_json ferry_tools_common nlohmann_json::nlohmann_json)

ferry_add_library(ferry_cli
  SOURCES shape_options.cpp io/report_parts.cpp io/text.cpp
          job/collective_operation.cpp job/fp8_inputs.cpp job/gemm_operation.cpp job/job.cpp
          job/memory_limit.cpp job/operation.cpp job/problem.cpp job/rank.cpp
          run/command.cpp run/report.cpp run/timeline.cpp run/timing.cpp
          topo/command.cpp topo/json.cpp topo/svg.cpp topo/text.cpp
          plan/command.cpp plan/json.cpp plan/machine.cpp plan/planning.cpp plan/report.cpp plan/text.cpp
          compare/bench_results.cpp compare/command.cpp
          tune/cases.cpp tune/command.cpp tune/progress_bar.cpp tune/search.cpp tune/table_file.cpp
          tune/trials.cpp
          doctor/advice.cpp doctor/checks.cpp doctor/command.cpp doctor/report.cpp
          doctor/report_file.cpp doctor/route_probe.cpp doctor/system.cpp
          doctor/full/assumptions.cpp doctor/full/baseline.cpp doctor/full/cases.cpp
          doctor/full/examination.cpp doctor/full/examiner.cpp doctor/full/rows.cpp
          doctor/full/steps.cpp doctor/full/vendor_runtime.cpp
  LINK ferry_files ferry_plan ferry_tools_shapes ferry_topology ferry_tuning)

add_executable(ferry_command main.cpp)
target_link_libraries(ferry_command PRIVATE ferry_cli CLI11::CLI11)
set_target_properties(ferry_command PROPERTIES OUTPUT_NAME ferry)
add_dependencies(ferry_command ferry_backends)
