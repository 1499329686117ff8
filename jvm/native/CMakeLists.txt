# The jar's native library, gathered in BUILD/jvm/libraries/ with the libraries that it needs.

find_package(JNI REQUIRED COMPONENTS)

add_library(spillway_jni MODULE batches.cpp bindings.cpp views.cpp
            $<TARGET_OBJECTS:spillway_c_objects>)
target_include_directories(spillway_jni SYSTEM PRIVATE ${JNI_INCLUDE_DIRS})
target_link_libraries(spillway_jni PRIVATE spillway_client_static spillway_printable)
target_link_options(spillway_jni PRIVATE LINKER:--exclude-libs,ALL LINKER:--as-needed
                    LINKER:-Bsymbolic LINKER:--no-undefined)
add_custom_command(TARGET spillway_jni POST_BUILD
  COMMAND ${CMAKE_COMMAND} -DLIBRARY=$<TARGET_FILE:spillway_jni> -DINTO=${PROJECT_BINARY_DIR}/jvm/libraries
          -P ${CMAKE_CURRENT_SOURCE_DIR}/Gather.cmake)
