if(NOT TARGET spillway)
  return()
endif()

# Runs the real program, for the tests of every folder.
spillway_part(spillway_test_command ../support/command.cpp USES spillway_test_support)
target_compile_definitions(spillway_test_command PRIVATE SPILLWAY_PROGRAM="$<TARGET_FILE:spillway>")
add_dependencies(spillway_test_command spillway)

spillway_test(tools_test values_test.cpp settings_test.cpp terminal_test.cpp usage_test.cpp
              serve_test.cpp blocks_test.cpp run_test.cpp plan_test.cpp replay_test.cpp
              USES spillway_command spillway_test_command nlohmann_json::nlohmann_json)
target_compile_definitions(tools_test PRIVATE SPILLWAY_TESTS_DIR="${PROJECT_SOURCE_DIR}/tests")
