spillway_part(spillway_bench_command bench/options.cpp bench/ops.cpp bench/spill.cpp
              bench/spill_json.cpp bench/spill_text.cpp
              USES spillway_workloads nlohmann_json::nlohmann_json)
# Nothing in it is timed, and optimising the JSON library takes long.
target_compile_options(spillway_bench_command PRIVATE -O0)

spillway_part(spillway_commands backup.cpp bench.cpp check.cpp flush.cpp get.cpp ls.cpp plan.cpp
              put.cpp replay.cpp resize.cpp rm.cpp run.cpp serve.cpp status.cpp stop.cpp stores.cpp
              top.cpp
              USES spillway_backup spillway_bench_command spillway_hosting spillway_operator
                   spillway_replay)
