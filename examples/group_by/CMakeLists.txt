# Builds inside Spillway's tree, or alone against an installed Spillway.
cmake_minimum_required(VERSION 3.25)
project(spillway_group_by LANGUAGES CXX)

if(NOT TARGET spillway::heap)
  find_package(spillway REQUIRED COMPONENTS heap)
endif()

add_executable(spillway-group-by aggregator.cpp main.cpp)
target_compile_features(spillway-group-by PRIVATE cxx_std_20)
target_link_libraries(spillway-group-by PRIVATE spillway::heap)
