spillway_part(spillway_store block_info.cpp blocks.cpp cold_blocks.cpp directory.cpp events.cpp
              eviction.cpp groups.cpp jobs.cpp leases.cpp life.cpp lock.cpp memory.cpp moves.cpp name.cpp
              obstacles.cpp pins.cpp progress.cpp reaper.cpp tables.cpp tasks.cpp staging.cpp audit.cpp
              audit_totals.cpp arrivals.cpp expiry.cpp prefixes.cpp disk_eviction.cpp
              failures.cpp flush.cpp holders.cpp revocation.cpp shelves.cpp
              disk_copies.cpp read_batch.cpp read_only.cpp restores.cpp latch.cpp balloons.cpp
              pool_size.cpp census.cpp
              disk_traffic.cpp ghosts.cpp group_history.cpp hits.cpp pool_needs.cpp standstill.cpp
              stash/closing.cpp stash/stocking.cpp stash/totals.cpp stash/turn.cpp
              USES spillway_segment spillway_spill_reader)
# Only its header is used, inlined.
target_include_directories(spillway_store SYSTEM PRIVATE ${xxhash_INCLUDE_DIRS})
target_compile_definitions(spillway_store PRIVATE SPILLWAY_INSIDE_STORE)
set_target_properties(spillway_store PROPERTIES UNITY_BUILD_BATCH_SIZE 0)
# On their own, so that they do not use up the inliner's budget for the fast paths.
set_source_files_properties(arrivals.cpp audit.cpp audit_totals.cpp prefixes.cpp disk_eviction.cpp
                            failures.cpp flush.cpp holders.cpp revocation.cpp shelves.cpp
                            disk_copies.cpp read_batch.cpp read_only.cpp balloons.cpp
                            pool_size.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
set_source_files_properties(disk_traffic.cpp ghosts.cpp group_history.cpp hits.cpp pool_needs.cpp
                            standstill.cpp census.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
