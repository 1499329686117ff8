set(manual ${PROJECT_SOURCE_DIR}/docs/using/manual.md)
set(manual_tests ${CMAKE_CURRENT_BINARY_DIR}/manual_test.cpp)
add_custom_command(
  OUTPUT ${manual_tests}
  COMMAND ${CMAKE_COMMAND} -DMARKDOWN=${manual} -DOUTPUT=${manual_tests}
          -DHAVE_HEAP=$<TARGET_EXISTS:spillway_heap> -P ${CMAKE_CURRENT_SOURCE_DIR}/extract.cmake
  DEPENDS ${manual} extract.cmake
  COMMENT "Extracting the manual's examples"
  VERBATIM)

spillway_test(values_test
  containers_test.cpp ostream_test.cpp typed_test.cpp user_memory_test.cpp ${manual_tests}
  USES spillway_test_store spillway_client spillway_boost $<TARGET_NAME_IF_EXISTS:spillway_heap>)
