if(NOT TARGET spillway)
  return()
endif()

spillway_test(upgrade_test layout_1_test.cpp layout_2_test.cpp old_store.cpp
              USES spillway_test_fixture)
target_compile_definitions(upgrade_test PRIVATE SPILLWAY_OLD_STORES="${CMAKE_CURRENT_SOURCE_DIR}")
