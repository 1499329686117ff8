if(NOT TARGET spillway)
  return()
endif()

spillway_test(hazards_test
  access_test.cpp
  check_test.cpp
  disk_batch_test.cpp
  disk_fault_test.cpp
  disk_read_test.cpp
  disk_space_test.cpp
  eviction_from_disk_test.cpp
  failures_test.cpp
  fixture.cpp
  fork_test.cpp
  fork_views_test.cpp
  growth_test.cpp
  lasting_settings_test.cpp
  leftovers_test.cpp
  limits_test.cpp
  memory_test.cpp
  names_test.cpp
  old_store.cpp
  progress_test.cpp
  quiet_test.cpp
  read_batch_test.cpp
  repacking_test.cpp
  resize_test.cpp listing_test.cpp
  restart_test.cpp
  sandbox.cpp
  self_sizing_test.cpp
  spill_damage_test.cpp
  spill_owner_test.cpp
  staging_test.cpp
  upgrade_layout_2_test.cpp
  upgrade_test.cpp
  view_test.cpp
  volume_test.cpp
  worker_death_test.cpp
  USES spillway_client_static spillway_test_store spillway_test_command spillway_faulty_device
       spillway_report_text nlohmann_json::nlohmann_json)
target_compile_definitions(hazards_test
                           PRIVATE SPILLWAY_OLD_STORES="${CMAKE_CURRENT_SOURCE_DIR}")
