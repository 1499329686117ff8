if(NOT TARGET spillway)
  return()
endif()

# Runs the real program, for the tests of every folder.
spillway_part(spillway_test_command ../support/command.cpp USES spillway_test_support)
target_compile_definitions(spillway_test_command PRIVATE SPILLWAY_PROGRAM="$<TARGET_FILE:spillway>")
add_dependencies(spillway_test_command spillway)

spillway_test(tools_test
  cli/output_file_test.cpp
  cli/usage_test.cpp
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
  USES spillway_cli spillway_operator spillway_test_command spillway_test_store
       nlohmann_json::nlohmann_json)
target_compile_definitions(tools_test PRIVATE SPILLWAY_TESTS_DIR="${PROJECT_SOURCE_DIR}/tests"
                                              SPILLWAY_DOCS="${PROJECT_SOURCE_DIR}/docs")
