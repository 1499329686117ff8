find_package(spdlog REQUIRED)

spillway_part(spillway_hosting logging.cpp machine.cpp private_store.cpp serving.cpp
              USES spillway_cli spillway_process spillway_coordinator)
target_link_libraries(spillway_hosting PRIVATE ${SPILLWAY_SPDLOG})
