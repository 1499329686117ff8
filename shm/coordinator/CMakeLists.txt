find_package(spdlog REQUIRED)

spillway_part(spillway_coordinator check.cpp compactor.cpp config.cpp coordinator.cpp
              disk_service.cpp event_log.cpp idle_stashes.cpp lasting_settings.cpp shape.cpp spill_directories.cpp spill_owner.cpp stop.cpp store_file.cpp
              prefetcher.cpp reader_support.cpp sweep.cpp
              disk_lane.cpp repacker.cpp upgrade.cpp wakeups.cpp
              cleaner.cpp disk_evictor.cpp write_budget.cpp
              persist/adoption.cpp persist/unsynced_copies.cpp
              persist/annexes.cpp persist/committer.cpp persist/home.cpp persist/reopen.cpp
              persist/saver.cpp persist/shelf_notes.cpp persist/pinned_shelves.cpp
              sizing/pool_sizer.cpp sizing/resize.cpp sizing/shrinker.cpp sizing/sizer.cpp
              USES spillway_store spillway_upgrade spillway_iouring spdlog::spdlog)
