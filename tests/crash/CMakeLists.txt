if(SPILLWAY_CRASH_POINTS)
  spillway_test(crash_test crash_store.cpp every_point_test.cpp hand_over_test.cpp interleaving_test.cpp
                pages_test.cpp recovery_test.cpp scenario.cpp cleaning_test.cpp eviction_test.cpp
                reading_test.cpp replace_test.cpp resize_test.cpp staging_test.cpp stash_test.cpp
                USES spillway_client_static spillway_test_store spillway_faulty_device)
else()
  add_test(NAME CrashPoints COMMAND ${CMAKE_COMMAND} -E echo
                                    "skipped: crash points are in the debug and asan presets")
  set_tests_properties(CrashPoints PROPERTIES SKIP_REGULAR_EXPRESSION skipped)
endif()
