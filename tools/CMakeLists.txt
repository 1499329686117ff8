# Each folder uses only those above it.
add_subdirectory(terminal)
add_subdirectory(settings)
add_subdirectory(cli)
add_subdirectory(process)
add_subdirectory(hosting)
add_subdirectory(operator)
add_subdirectory(replay)
add_subdirectory(bench)
add_subdirectory(commands)

add_executable(spillway main.cpp)
target_compile_definitions(spillway PRIVATE SPILLWAY_VERSION="${PROJECT_VERSION}")
target_link_libraries(spillway PRIVATE spillway_commands spillway_command_line)
