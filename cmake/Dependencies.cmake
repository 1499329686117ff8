# What more than one folder needs. A folder finds its own further dependencies.

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json 3 REQUIRED)
find_path(SPILLWAY_BOOST_INCLUDE_DIR boost/interprocess/shared_memory_object.hpp REQUIRED)
pkg_check_modules(xxhash REQUIRED IMPORTED_TARGET libxxhash)

add_library(spillway_boost INTERFACE)
target_include_directories(spillway_boost SYSTEM INTERFACE ${SPILLWAY_BOOST_INCLUDE_DIR})
