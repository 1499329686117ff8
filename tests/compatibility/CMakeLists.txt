# The C++ of the last release's manual. python/tests/ runs its Python, its Java
# and its command, and tests/packaging/run its C and its CMake projects. tests/upgrade/ has the stores
# of every release.
if(SPILLWAY_SANITIZE)
  return()
endif()

set(archive ${CMAKE_CURRENT_SOURCE_DIR}/0.2.0.tar.gz)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${archive})
file(ARCHIVE_EXTRACT INPUT ${archive} PATTERNS docs/allocator.md docs/manual.md)

function(spillway_released_page page)
  set(markdown ${CMAKE_CURRENT_BINARY_DIR}/docs/${page}.md)
  set(extract ${PROJECT_SOURCE_DIR}/tests/values/extract.cmake)
  add_custom_command(
    OUTPUT ${page}_test.cpp
    COMMAND ${CMAKE_COMMAND} -DMARKDOWN=${markdown} -DOUTPUT=${page}_test.cpp
            -DHAVE_HEAP=$<TARGET_EXISTS:spillway_heap> -P ${extract}
    DEPENDS ${archive} ${extract}
    VERBATIM)
  spillway_test(released_${page}_test ${page}_test.cpp PREFIX LastRelease.
                USES spillway_test_store spillway_client spillway_boost ${ARGN})
endfunction()

spillway_released_page(manual $<TARGET_NAME_IF_EXISTS:spillway_heap>)
if(TARGET spillway_arrow)
  spillway_released_page(allocator spillway_arrow_engine)
endif()
