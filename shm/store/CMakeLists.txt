spillway_part(spillway_store audit.cpp block_info.cpp blocks.cpp cache.cpp directory.cpp events.cpp
              eviction.cpp groups.cpp jobs.cpp lock.cpp memory.cpp moves.cpp name.cpp
              pins.cpp reaper.cpp tasks.cpp transit.cpp
              USES spillway_segment)
# Only its header is used, inlined.
target_include_directories(spillway_store SYSTEM PRIVATE ${xxhash_INCLUDE_DIRS})
target_compile_definitions(spillway_store PRIVATE SPILLWAY_INSIDE_STORE)
