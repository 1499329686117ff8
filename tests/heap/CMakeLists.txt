if(NOT TARGET spillway_heap)
  return()
endif()

spillway_test(heap_test growing_heap_test.cpp growing_spill_test.cpp growing_threads_test.cpp
              large_pages_test.cpp reallocation_test.cpp task_heap_test.cpp
              USES spillway_test_sandbox spillway_client spillway_heap ${CMAKE_DL_LIBS})

# Heaps of fixed size again, on a mimalloc other than the system's. `./dev test` fetches one.
set(other_mimalloc ${PROJECT_SOURCE_DIR}/build/tools/mimalloc/lib/libmimalloc.so.3)
add_test(NAME TaskHeap.OnMimalloc3 COMMAND heap_test --gtest_filter=TaskHeap.*:*LargePages.Fixed*)
set_tests_properties(TaskHeap.OnMimalloc3 PROPERTIES TIMEOUT 600 LABELS heap_test
                     ENVIRONMENT SPILLWAY_MIMALLOC=${other_mimalloc})
if(NOT EXISTS ${other_mimalloc})
  set_tests_properties(TaskHeap.OnMimalloc3 PROPERTIES DISABLED ON)
endif()

if(TARGET spillway-group-by)
  spillway_test(group_by_test group_by_test.cpp
                USES spillway_test_command spillway_test_store spillway_client)
  target_compile_definitions(group_by_test PRIVATE
                             SPILLWAY_GROUP_BY="$<TARGET_FILE:spillway-group-by>")
  add_dependencies(group_by_test spillway-group-by)
  target_compile_options(spillway-group-by PRIVATE -O2)  # Or a debug build takes minutes.
endif()

if(TARGET spillway_arrow)
  set(page ${PROJECT_SOURCE_DIR}/docs/using/allocator.md)
  set(extract ${PROJECT_SOURCE_DIR}/tests/values/extract.cmake)
  add_custom_command(
    OUTPUT allocator_page_test.cpp
    COMMAND ${CMAKE_COMMAND} -DMARKDOWN=${page} -DOUTPUT=allocator_page_test.cpp -DHAVE_HEAP=ON
            -P ${extract}
    DEPENDS ${page} ${extract}
    VERBATIM)
  spillway_test(arrow_test arrow_test.cpp allocator_page_test.cpp
                USES spillway_test_command spillway_test_store spillway_client spillway_arrow_engine)
  target_include_directories(arrow_test PRIVATE ${PROJECT_SOURCE_DIR})
  if(TARGET spillway_python)
    target_compile_definitions(arrow_test PRIVATE SPILLWAY_PYTHON="${Python_EXECUTABLE}"
                               SPILLWAY_PYTHON_PATH="${PROJECT_BINARY_DIR}/python")
    add_dependencies(arrow_test spillway_python)
  endif()
endif()
