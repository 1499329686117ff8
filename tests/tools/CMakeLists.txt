if(NOT TARGET spillway)
  return()
endif()

# Runs the real program, for the tests of every folder.
spillway_part(spillway_test_command ../support/command.cpp USES spillway_test_support)
target_compile_definitions(spillway_test_command PRIVATE SPILLWAY_PROGRAM="$<TARGET_FILE:spillway>")
add_dependencies(spillway_test_command spillway)
