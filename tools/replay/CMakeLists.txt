spillway_part(spillway_replay player.cpp trace.cpp
              USES spillway_settings spillway_terminal spillway_client_static
                   nlohmann_json::nlohmann_json)
