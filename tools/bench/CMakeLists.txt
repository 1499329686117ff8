# The workloads, which `spillway bench` and the programs of bench/ share.
spillway_part(spillway_workloads blocks.cpp crew.cpp latency.cpp bench_store.cpp memory_work.cpp
              batch_work.cpp evicting_work.cpp lock_watch.cpp stall_work.cpp writers_work.cpp ops_cases.cpp
              spill_files.cpp spill_plan.cpp spill_workers.cpp spill_work.cpp spilled_gets.cpp
              group_work.cpp sizing_work.cpp
              USES spillway_hosting spillway_client_static)
