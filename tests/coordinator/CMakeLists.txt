if(NOT TARGET spillway)
  return()
endif()

spillway_test(coordinator_test
  quiet_test.cpp
  disk/disk_batch_test.cpp disk/disk_fault_test.cpp disk/disk_space_test.cpp disk/repacking_test.cpp
  disk/spill_damage_test.cpp disk/spill_owner_test.cpp disk/volume_test.cpp
  sizing/resize_test.cpp sizing/self_sizing_test.cpp
  startup/lasting_settings_test.cpp startup/leftovers_test.cpp startup/restart_test.cpp
  USES spillway_test_fixture)
