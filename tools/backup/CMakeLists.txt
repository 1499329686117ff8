spillway_part(spillway_backup backup.cpp destination.cpp live_store.cpp record_writer.cpp
              USES spillway_client_static spillway_coordinator)
