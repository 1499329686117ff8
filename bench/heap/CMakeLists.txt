find_package(benchmark REQUIRED)
add_executable(heap_bench heap_bench.cpp)
target_link_libraries(heap_bench PRIVATE spillway::heap benchmark::benchmark_main)

find_package(mimalloc CONFIG REQUIRED)
add_executable(spillway_heap_probe heap_probe.cpp)
target_link_libraries(spillway_heap_probe PRIVATE spillway::heap Threads::Threads ${CMAKE_DL_LIBS})
target_compile_definitions(spillway_heap_probe PRIVATE
                           SPILLWAY_MIMALLOC_PATH="$<TARGET_FILE:mimalloc>")

if(TARGET spillway_arrow_engine)
  add_executable(spillway_arrow_probe arrow_probe.cpp)
  target_link_libraries(spillway_arrow_probe PRIVATE spillway_arrow_engine)
endif()
