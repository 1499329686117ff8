find_package(CLI11 REQUIRED)
find_package(spdlog REQUIRED)

add_subdirectory(settings)

# What every subcommand builds on.
spillway_part(spillway_command command.cpp terminal.cpp store_flags.cpp private_store.cpp
              serving.cpp process.cpp logging.cpp carve_up_text.cpp
              USES spillway_settings spillway_coordinator spillway_client_static fmt::fmt)
target_link_libraries(spillway_command PRIVATE spdlog::spdlog)

# CLI11 is slow to compile, so one file sees it, and runs once per process: no need to optimise.
spillway_part(spillway_command_line command_line.cpp USES spillway_command)
target_link_libraries(spillway_command_line PRIVATE CLI11::CLI11)
target_compile_options(spillway_command_line PRIVATE -O0)

add_executable(spillway main.cpp serve.cpp run.cpp job.cpp put.cpp get.cpp rm.cpp ls.cpp check.cpp
               stop.cpp plan.cpp machine.cpp replay.cpp replay/trace.cpp replay/player.cpp)
target_compile_definitions(spillway PRIVATE SPILLWAY_VERSION="${PROJECT_VERSION}")
target_link_libraries(spillway PRIVATE spillway_command_line nlohmann_json::nlohmann_json)

# Folders of subcommands: each links its own library to `spillway`.
add_subdirectory(operator)
add_subdirectory(bench)
