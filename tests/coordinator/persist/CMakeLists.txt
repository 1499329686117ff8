if(NOT TARGET spillway)
  return()
endif()

spillway_test(persist_test
  backup_test.cpp
  catalog_test.cpp
  cleaning_test.cpp
  dead_end_test.cpp
  deleted_segment_test.cpp
  directory_test.cpp
  failing_volume_test.cpp
  fixture.cpp
  lost_commits_test.cpp
  power_cut_test.cpp
  read_only_test.cpp
  reopen_test.cpp
  space_test.cpp
  stop_test.cpp
  times_test.cpp
  USES spillway_backup spillway_client_static spillway_test_power spillway_test_command)
target_compile_definitions(persist_test
                           PRIVATE SPILLWAY_FORMAT_2_FIXTURE="${CMAKE_CURRENT_SOURCE_DIR}/format_2.tar.gz")
