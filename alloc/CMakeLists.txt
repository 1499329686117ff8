spillway_part(spillway_alloc clear_ranges.cpp cold_list.cpp journal.cpp sizing.cpp
              USES spillway_boost)
