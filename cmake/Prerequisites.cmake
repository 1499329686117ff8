# Names at once all the libraries that are missing. Each folder's own search would stop at the
# first, and in terms that say little to someone who only ran `pip install`.

set(missing_libraries "")
set(missing_packages "")

# spillway_needs(LIBRARY DEBIAN_PACKAGE find_path|find_program FILE...)
macro(spillway_needs library package how)
  unset(spillway_found)
  cmake_language(CALL ${how} spillway_found NAMES ${ARGN} NO_CACHE)
  if(NOT spillway_found)
    list(APPEND missing_libraries "${library}")
    list(APPEND missing_packages ${package})
  endif()
endmacro()

spillway_needs(pkg-config pkgconf find_program pkg-config pkgconf)
spillway_needs("Boost's headers" libboost-dev find_path boost/interprocess/shared_memory_object.hpp)
spillway_needs(fmt libfmt-dev find_path fmt/format.h)
spillway_needs(nlohmann/json nlohmann-json3-dev find_path nlohmann/json.hpp)
spillway_needs(xxHash libxxhash-dev find_path xxhash.h)
spillway_needs(liburing liburing-dev find_path liburing.h)
spillway_needs(LZ4 liblz4-dev find_path lz4.h)
spillway_needs(spdlog libspdlog-dev find_path spdlog/spdlog.h)
spillway_needs(CLI11 libcli11-dev find_path CLI/CLI.hpp)
spillway_needs(cpp-httplib libcpp-httplib-dev find_path httplib.h)

find_package(Python QUIET COMPONENTS Interpreter Development.Module)
if(NOT Python_Development.Module_FOUND)
  list(APPEND missing_libraries "Python's headers")
  list(APPEND missing_packages python3-dev)
endif()

if(missing_libraries)
  list(JOIN missing_libraries ", " missing_libraries)
  list(JOIN missing_packages " " missing_packages)
  message(FATAL_ERROR "Building Spillway needs what is missing here: ${missing_libraries}.\n"
                      "On Debian or Ubuntu:\n"
                      "  sudo apt-get install ${missing_packages}\n"
                      "If they are in a place of your own, name it in CMAKE_PREFIX_PATH.")
endif()
