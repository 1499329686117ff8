find_package(spdlog REQUIRED)

spillway_part(spillway_catalog
  persist/catalog/catalog.cpp persist/catalog/sections.cpp persist/catalog/commit_note.cpp
  persist/catalog/contents.cpp
  USES spillway_spill_reader)
target_link_libraries(spillway_catalog PRIVATE PkgConfig::xxhash)

spillway_part(spillway_coordinator
  coordinator.cpp event_log.cpp idle_stashes.cpp wakeups.cpp
  admin/check.cpp admin/resize.cpp admin/stop.cpp
  disk/cleaner.cpp disk/write_pipeline.cpp disk/disk_service.cpp disk/prefetcher.cpp
  disk/reader_support.cpp disk/repacker.cpp disk/spill_directories.cpp disk/spill_owner.cpp
  disk/write_budget.cpp
  persist/adoption.cpp persist/committer.cpp persist/data_directory.cpp
  persist/extra_directories.cpp persist/pinned_shards.cpp persist/reopen.cpp persist/saver.cpp
  persist/shard_snapshot.cpp persist/unsynced_copies.cpp
  placement/compaction_pass.cpp placement/compactor.cpp
  sizing/pool_sizer.cpp sizing/shrinker.cpp sizing/sizer.cpp
  startup/lasting_settings.cpp startup/plan.cpp startup/shape.cpp startup/store_file.cpp
  startup/upgrade.cpp
  USES spillway_catalog spillway_store spillway_upgrade spillway_iouring ${SPILLWAY_SPDLOG})
