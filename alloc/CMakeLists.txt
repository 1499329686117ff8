spillway_part(spillway_alloc compaction_plan.cpp extents.cpp journal.cpp lru.cpp ordered_set.cpp
              sizing.cpp)
