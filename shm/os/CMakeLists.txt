spillway_part(spillway_os memory_limit.cpp)
