pkg_check_modules(liburing REQUIRED IMPORTED_TARGET liburing)
pkg_check_modules(lz4 REQUIRED IMPORTED_TARGET liblz4)

spillway_part(spillway_iouring
  catalog/catalog.cpp
  catalog/chunks.cpp
  catalog/commit_note.cpp
  catalog/listing.cpp
  device/standby_device.cpp
  device/thread_device.cpp
  device/transfer.cpp
  device/uring_device.cpp
  files/directories.cpp
  files/durability.cpp
  files/errands.cpp
  files/fence.cpp
  files/file_maker.cpp
  files/open_files.cpp
  files/packs.cpp
  files/patrol.cpp
  files/reclaimer.cpp
  files/sparse_copy.cpp
  files/spill_files.cpp
  files/volumes.cpp
  files/watcher.cpp
  format/record.cpp
  probe.cpp
  read_queue.cpp
  spill_store.cpp
  verify.cpp
  write_queue.cpp
  USES Threads::Threads)
target_link_libraries(spillway_iouring PRIVATE PkgConfig::liburing PkgConfig::lz4 PkgConfig::xxhash)

include(CheckCXXSymbolExists)
block()
  set(CMAKE_REQUIRED_LIBRARIES PkgConfig::xxhash)
  check_cxx_symbol_exists(XXH3_64bits_dispatch xxh_x86dispatch.h SPILLWAY_XXH_DISPATCH)
endblock()
if(SPILLWAY_XXH_DISPATCH)
  target_compile_definitions(spillway_iouring PRIVATE SPILLWAY_XXH_DISPATCH)
endif()
