if(NOT TARGET spillway)
  return()
endif()

spillway_test(segment_test access_test.cpp USES spillway_test_fixture)
