# A user's project. tests/packaging/run builds it outside the checkout.
cmake_minimum_required(VERSION 3.25)
project(consumer LANGUAGES CXX)

if(SPILLWAY_GIT_URL)
  include(FetchContent)
  FetchContent_Declare(spillway GIT_REPOSITORY ${SPILLWAY_GIT_URL} GIT_TAG main)
  FetchContent_MakeAvailable(spillway)
else()
  find_package(spillway 0.1 REQUIRED COMPONENTS heap)
  add_executable(heap_consumer heap_consumer.cpp)
  target_link_libraries(heap_consumer PRIVATE spillway::heap)
  add_subdirectory(sort)
endif()

add_executable(consumer consumer.cpp)
target_link_libraries(consumer PRIVATE spillway::client)
