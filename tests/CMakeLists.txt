find_package(GTest REQUIRED)
include(GoogleTest)

add_subdirectory(support)

# spillway_test(NAME SOURCES... [PREFIX TEXT] [USES TARGETS...]): one GoogleTest program.
function(spillway_test name)
  cmake_parse_arguments(PARSE_ARGV 1 test "" PREFIX USES)
  add_executable(${name} ${test_UNPARSED_ARGUMENTS})
  target_link_libraries(${name} PRIVATE ${test_USES} spillway_test_support GTest::gmock
                                        GTest::gtest_main)
  # Optimising test bodies takes far longer than it saves.
  target_compile_options(${name} PRIVATE -O0)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
  gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 NO_PRETTY_VALUES
                       TEST_PREFIX "${test_PREFIX}" PROPERTIES TIMEOUT 600 LABELS "${name}")
endfunction()

# Every folder with a CMakeLists.txt is a suite, at any depth. packaging/ has a project of its own.
file(GLOB_RECURSE suites CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} CMakeLists.txt)
list(FILTER suites EXCLUDE REGEX "^(CMakeLists.txt$|support/|packaging/)")
foreach(suite IN LISTS suites)
  get_filename_component(folder ${suite} DIRECTORY)
  add_subdirectory(${folder})
endforeach()
