if(TARGET spillway_comparison_workloads)
  spillway_test(bench_test workload_test.cpp USES spillway_comparison_workloads spillway_test_command)
endif()

find_package(Python3 3.11 COMPONENTS Interpreter)
if(Python3_FOUND)
  add_test(NAME bench_compare
           COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/test_compare.py)
  set_tests_properties(bench_compare PROPERTIES ENVIRONMENT
    "PYTHONPATH=${PROJECT_SOURCE_DIR}/bench;BENCH_BIN=${CMAKE_RUNTIME_OUTPUT_DIRECTORY}")
endif()
