# The C++ of release 0.1.0's manual. python/tests/test_compatibility.py has its Python and its
# command, tests/packaging/run its CMake projects, and tests/upgrade/layout_1_test.cpp its stores.
if(SPILLWAY_SANITIZE)
  return()
endif()

file(ARCHIVE_EXTRACT INPUT ${CMAKE_CURRENT_SOURCE_DIR}/0.1.0.tar.gz PATTERNS docs/manual.md)
set(manual ${CMAKE_CURRENT_BINARY_DIR}/docs/manual.md)
set(extract ${PROJECT_SOURCE_DIR}/tests/values/extract.cmake)
add_custom_command(
  OUTPUT first_manual_test.cpp
  COMMAND ${CMAKE_COMMAND} -DMARKDOWN=${manual} -DOUTPUT=first_manual_test.cpp
          -DHAVE_HEAP=$<TARGET_EXISTS:spillway_heap> -P ${extract}
  DEPENDS ${manual} ${extract}
  VERBATIM)

spillway_test(compatibility_test first_manual_test.cpp PREFIX FirstRelease.
  USES spillway_test_store spillway_client spillway_boost $<TARGET_NAME_IF_EXISTS:spillway_heap>)
