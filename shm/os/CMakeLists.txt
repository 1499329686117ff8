spillway_part(spillway_os host_clock.cpp memory_limit.cpp mounts.cpp)
