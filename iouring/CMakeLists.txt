pkg_check_modules(liburing REQUIRED IMPORTED_TARGET liburing)

spillway_part(spillway_work_queue device/work_queue.cpp USES spillway_boost Threads::Threads)

spillway_part(spillway_iouring
  device/thread_device.cpp
  device/transfer.cpp
  device/uring_device.cpp
  files/directories.cpp
  files/durability.cpp
  files/fence.cpp
  files/file_maker.cpp
  files/packs.cpp
  files/remover.cpp
  files/sparse_copy.cpp
  files/spill_files.cpp
  files/volumes.cpp
  files/watcher.cpp
  probe.cpp
  spill_store.cpp
  verify.cpp
  write_queue.cpp
  writer.cpp
  USES spillway_spill_reader spillway_work_queue)
target_link_libraries(spillway_iouring PRIVATE PkgConfig::liburing PkgConfig::xxhash)
