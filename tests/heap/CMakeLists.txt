if(TARGET spillway_heap)
  spillway_test(heap_test task_heap_test.cpp USES spillway_test_store spillway_client spillway_heap ${CMAKE_DL_LIBS})
endif()
