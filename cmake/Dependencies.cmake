# What more than one folder needs. A folder finds its own further dependencies.

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json 3 REQUIRED)
find_path(SPILLWAY_BOOST_INCLUDE_DIR boost/interprocess/shared_memory_object.hpp REQUIRED)
pkg_check_modules(xxhash REQUIRED IMPORTED_TARGET libxxhash)

add_library(spillway_boost INTERFACE)
target_include_directories(spillway_boost SYSTEM INTERFACE ${SPILLWAY_BOOST_INCLUDE_DIR})

# C++ libraries tie a binary to a recent libstdc++, so a portable one has them compiled in.
if(SPILLWAY_PORTABLE)
  add_compile_definitions(FMT_HEADER_ONLY)
  add_link_options(-static-libstdc++ -static-libgcc LINKER:--as-needed)
  link_libraries(rt anl) # Parts of libc only since glibc 2.34.
  set(SPILLWAY_SPDLOG spdlog::spdlog_header_only)
else()
  set(SPILLWAY_SPDLOG spdlog::spdlog)
endif()
