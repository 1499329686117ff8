# A user's project with no C++ in it. tests/packaging/run gives it the manual's example as app.c.
cmake_minimum_required(VERSION 3.25)
project(c_consumer LANGUAGES C)

find_package(spillway 0.1 REQUIRED)
add_executable(app app.c)
target_link_libraries(app PRIVATE spillway::client)
