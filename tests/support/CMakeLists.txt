spillway_part(spillway_test_support data.cpp disk_files.cpp process.cpp USES GTest::gtest)
target_compile_options(spillway_test_support PRIVATE -O2)

# It leaves the choice of client, static or shared, to the test.
spillway_part(spillway_test_store test_store.cpp USES spillway_test_support spillway_coordinator
              spillway_report)

spillway_part(spillway_test_sandbox sandbox.cpp USES spillway_test_store)

spillway_part(spillway_test_power change_log.cpp loop_volume.cpp volatile_disk.cpp
              USES spillway_test_sandbox)
target_compile_options(spillway_test_power PRIVATE -O1)
target_compile_options(spillway_test_sandbox PRIVATE -O0)

if(NOT TARGET spillway)
  return()
endif()

spillway_part(spillway_test_command command.cpp USES spillway_test_support)
target_compile_definitions(spillway_test_command PRIVATE SPILLWAY_PROGRAM="$<TARGET_FILE:spillway>")
add_dependencies(spillway_test_command spillway)

# For system tests: those that run the command, inject disk faults or enter namespaces.
spillway_part(spillway_test_fixture fixture.cpp
  USES spillway_client_static spillway_test_sandbox spillway_test_command spillway_faulty_device
       spillway_report_text nlohmann_json::nlohmann_json GTest::gmock)
target_compile_options(spillway_test_fixture PRIVATE -O0)
