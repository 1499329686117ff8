# Builds inside Spillway's tree, or alone against an installed Spillway.
cmake_minimum_required(VERSION 3.25)
project(spillway_sort LANGUAGES CXX)

if(NOT TARGET spillway::client)
  find_package(spillway REQUIRED)
endif()

add_executable(spillway-sort files.cpp main.cpp run_merger.cpp run_sorter.cpp)
target_compile_features(spillway-sort PRIVATE cxx_std_20)
target_link_libraries(spillway-sort PRIVATE spillway::client)
