find_package(CLI11 REQUIRED)

spillway_part(spillway_cli command.cpp output_file.cpp store_flags.cpp
              USES spillway_settings spillway_terminal)

# CLI11 is slow to compile, so one file sees it, and runs once per process: no need to optimise.
spillway_part(spillway_command_line command_line.cpp USES spillway_cli)
target_link_libraries(spillway_command_line PRIVATE CLI11::CLI11)
target_compile_options(spillway_command_line PRIVATE -O0)
