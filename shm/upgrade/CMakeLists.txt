spillway_part(spillway_upgrade layout_1.cpp layout_2.cpp migration.cpp old_bytes.cpp old_store.cpp
              USES spillway_store)
