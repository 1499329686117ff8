spillway_part(spillway_test_support data.cpp disk_files.cpp process.cpp USES GTest::gtest)
target_compile_options(spillway_test_support PRIVATE -O2)

# It leaves the choice of client, static or shared, to the test.
spillway_part(spillway_test_store test_store.cpp USES spillway_test_support spillway_coordinator
              spillway_report)

spillway_part(spillway_test_power change_log.cpp loop_volume.cpp volatile_disk.cpp
              ../hazards/sandbox.cpp USES spillway_test_store)
target_compile_options(spillway_test_power PRIVATE -O1)
