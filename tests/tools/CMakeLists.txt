if(NOT TARGET spillway)
  return()
endif()

spillway_test(tools_test
  cli/output_file_test.cpp
  cli/usage_test.cpp
  commands/bench_test.cpp
  commands/blocks_test.cpp
  commands/plan_test.cpp
  commands/replay_test.cpp
  commands/run_test.cpp
  commands/serve_test.cpp
  commands/status_test.cpp
  commands/top_test.cpp
  operator/http_test.cpp
  operator/status_view_test.cpp
  settings/settings_test.cpp
  settings/values_test.cpp
  USES spillway_cli spillway_operator spillway_test_command spillway_test_store spillway_workloads
       nlohmann_json::nlohmann_json)
target_compile_definitions(tools_test PRIVATE SPILLWAY_TESTS_DIR="${PROJECT_SOURCE_DIR}/tests"
                                              SPILLWAY_DOCS="${PROJECT_SOURCE_DIR}/docs")
