if(NOT TARGET spillway)
  return()
endif()

spillway_test(bench_test command_test.cpp workload_test.cpp
              USES spillway_workloads spillway_test_command nlohmann_json::nlohmann_json)
