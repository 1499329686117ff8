spillway_part(spillway_alloc sizing.cpp)
