find_package(benchmark REQUIRED)

# The drivers in peers/ are not built here: compare.py compiles those whose libraries it finds.
add_executable(spillway_bench suite.cpp)
target_link_libraries(spillway_bench PRIVATE spillway_workloads benchmark::benchmark)

add_executable(spillway_probe probe.cpp)
target_link_libraries(spillway_probe PRIVATE spillway_workloads)

add_executable(spillway_c_probe c_probe.cpp)
target_link_libraries(spillway_c_probe PRIVATE spillway::client)

add_executable(spillway_persistence persistence.cpp)
target_link_libraries(spillway_persistence PRIVATE spillway_workloads)

if(SPILLWAY_BUILD_HEAP)
  add_subdirectory(calls)
  add_subdirectory(heap)
endif()
