# The workloads, which the Google Benchmark suite shares.
spillway_part(spillway_workloads blocks.cpp crew.cpp latency.cpp bench_store.cpp memory_work.cpp
              ops_cases.cpp spill_files.cpp spill_workers.cpp spill_work.cpp
              USES spillway_command)

spillway_part(spillway_bench_command subcommands.cpp ops.cpp spill.cpp spill_json.cpp spill_text.cpp
              USES spillway_workloads nlohmann_json::nlohmann_json)
# Nothing in it is timed, and optimising the JSON library takes long.
target_compile_options(spillway_bench_command PRIVATE -O0)
target_link_libraries(spillway PRIVATE spillway_bench_command)
