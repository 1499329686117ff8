find_package(benchmark REQUIRED)

spillway_part(spillway_comparison_workloads
  workloads/batch_work.cpp workloads/group_work.cpp workloads/line_transfer.cpp
  workloads/lock_watch.cpp workloads/sizing_work.cpp workloads/spilled_gets.cpp
  workloads/stall_work.cpp workloads/writers_work.cpp
  USES spillway_workloads)

# The drivers in peers/ are not built here: compare.py compiles those whose libraries it finds.
add_executable(spillway_bench suite.cpp)
target_link_libraries(spillway_bench PRIVATE spillway_workloads benchmark::benchmark)

add_executable(spillway_probe probe.cpp)
target_link_libraries(spillway_probe PRIVATE spillway_comparison_workloads)

add_executable(spillway_c_probe c_probe.cpp)
target_link_libraries(spillway_c_probe PRIVATE spillway::client)

add_executable(spillway_persistence persistence.cpp)
target_link_libraries(spillway_persistence PRIVATE spillway_comparison_workloads)

if(SPILLWAY_BUILD_HEAP)
  add_subdirectory(calls)
  add_subdirectory(heap)
endif()
