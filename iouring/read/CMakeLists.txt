pkg_check_modules(lz4 REQUIRED IMPORTED_TARGET liblz4)

# All that a worker needs of the disk.
spillway_part(spillway_spill_reader ../format/file_names.cpp ../format/record.cpp
              descriptor_cache.cpp direct_reads.cpp file_socket.cpp finding.cpp frames.cpp
              USES Threads::Threads)
target_link_libraries(spillway_spill_reader PRIVATE PkgConfig::lz4 PkgConfig::xxhash)

include(CheckCXXSymbolExists)
block()
  set(CMAKE_REQUIRED_LIBRARIES PkgConfig::xxhash)
  check_cxx_symbol_exists(XXH3_64bits_dispatch xxh_x86dispatch.h SPILLWAY_XXH_DISPATCH)
endblock()
if(SPILLWAY_XXH_DISPATCH)
  target_compile_definitions(spillway_spill_reader PRIVATE SPILLWAY_XXH_DISPATCH)
endif()
