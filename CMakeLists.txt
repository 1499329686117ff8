cmake_minimum_required(VERSION 3.25)
project(spillway VERSION 0.1.0 LANGUAGES CXX
        DESCRIPTION "Shared-memory block store and allocator for the processes on one machine")

option(SPILLWAY_BUILD_TOOLS "Build the coordinator and the spillway command" ON)
option(SPILLWAY_BUILD_HEAP "Build spillway::heap, which needs mimalloc" ON)
option(SPILLWAY_BUILD_EXAMPLES "Build the examples" ${PROJECT_IS_TOP_LEVEL})
option(SPILLWAY_BUILD_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(SPILLWAY_BUILD_BENCHMARKS "Build the benchmarks" ${PROJECT_IS_TOP_LEVEL})
option(SPILLWAY_CRASH_POINTS "Let tests stop a process at each logged write" OFF)
option(SPILLWAY_WERROR "Treat warnings as errors" OFF)
set(SPILLWAY_SANITIZE "" CACHE STRING "Value for -fsanitize=")

include(cmake/Targets.cmake)
include(cmake/Dependencies.cmake)

add_subdirectory(alloc)
add_subdirectory(shm/segment)
add_subdirectory(shm/store)
add_subdirectory(shm/client)
if(SPILLWAY_BUILD_TOOLS)
  add_subdirectory(iouring)
  add_subdirectory(shm/coordinator)
endif()

if(SPILLWAY_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
