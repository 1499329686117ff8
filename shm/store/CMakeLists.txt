# These are compiled as one unit, so that the fast paths inline across them.
set(fast_paths
  blocks/blocks.cpp blocks/groups.cpp
  directory/block_info.cpp directory/directory.cpp directory/latch.cpp directory/name.cpp
  directory/pins.cpp
  disk/jobs.cpp disk/progress.cpp disk/restores.cpp disk/staging.cpp
  eviction/cold_blocks.cpp eviction/eviction.cpp
  expiry/expiry.cpp expiry/leases.cpp
  placement/memory.cpp placement/moves.cpp placement/obstacles.cpp
  stash/closing.cpp stash/refill.cpp stash/totals.cpp stash/turn.cpp
  statistics/events.cpp
  tasks/tasks.cpp
  transactions/life.cpp transactions/lock.cpp transactions/reaper.cpp transactions/tables.cpp)
# These are compiled apart, so that they do not use up the inliner's budget.
set(slow_paths
  audit/audit.cpp audit/totals.cpp
  blocks/import.cpp blocks/revocation.cpp
  directory/prefixes.cpp directory/scan.cpp
  disk/disk_copies.cpp disk/read_batch.cpp disk/stalls.cpp
  eviction/disk_eviction.cpp eviction/disk_evictor.cpp
  persist/flush.cpp persist/read_only.cpp persist/shards.cpp
  sizing/balloons.cpp sizing/pool_size.cpp
  statistics/disk_traffic.cpp statistics/failures.cpp statistics/ghosts.cpp
  statistics/group_history.cpp statistics/hits.cpp statistics/holders.cpp statistics/pool_needs.cpp)

spillway_part(spillway_store ${fast_paths} ${slow_paths} USES spillway_segment spillway_spill_reader)
set_target_properties(spillway_store PROPERTIES UNITY_BUILD_BATCH_SIZE 0)
set_source_files_properties(${slow_paths} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
# Only its header is used, inlined.
target_include_directories(spillway_store SYSTEM PRIVATE ${xxhash_INCLUDE_DIRS})
target_compile_definitions(spillway_store PRIVATE SPILLWAY_INSIDE_STORE)
