# The workloads of `spillway bench`, on which those of bench/ build.
spillway_part(spillway_workloads
  bench_store.cpp blocks.cpp processes.cpp evicting_work.cpp latency.cpp memory_work.cpp ops_cases.cpp
  spill_files.cpp spill_plan.cpp spill_work.cpp spill_workers.cpp
  USES spillway_hosting spillway_client_static)
