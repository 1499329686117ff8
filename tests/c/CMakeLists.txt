enable_language(C)

set(page ${PROJECT_SOURCE_DIR}/docs/using/c.md)
add_custom_command(
  OUTPUT example.c
  COMMAND ${CMAKE_COMMAND} -DMARKDOWN=${page} -DOUTPUT=example.c
          -P ${CMAKE_CURRENT_SOURCE_DIR}/extract.cmake
  DEPENDS ${page} extract.cmake
  COMMENT "Extracting the C example"
  VERBATIM)
add_executable(c_example example.c)
target_link_libraries(c_example PRIVATE spillway::client)
# In place of the project's options, some of which are for C++ only. It is linked as C++ so that a
# sanitizer's runtime is that of the library.
set_target_properties(c_example PROPERTIES
  C_STANDARD 11 C_STANDARD_REQUIRED ON C_EXTENSIONS OFF UNITY_BUILD OFF LINKER_LANGUAGE CXX
  COMPILE_OPTIONS "-Wall;-Wextra;-Wpedantic;-Wconversion;-Wstrict-prototypes;-Werror"
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)

spillway_test(c_test arguments_test.cpp blocks_test.cpp tasks_test.cpp
              USES spillway_test_store spillway_client)
target_compile_definitions(c_test PRIVATE SPILLWAY_C_EXAMPLE="$<TARGET_FILE:c_example>")
add_dependencies(c_test c_example)
if(TARGET spillway_heap)
  target_sources(c_test PRIVATE heap_test.cpp)
  target_link_libraries(c_test PRIVATE spillway_heap)
endif()
