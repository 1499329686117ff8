add_library(spillway_c_objects OBJECT arguments.cpp batches.cpp blocks.cpp errors.cpp get.cpp
            looking.cpp replace.cpp tasks.cpp writers.cpp)
target_link_libraries(spillway_c_objects PRIVATE spillway_printable spillway_store)
target_compile_definitions(spillway_c_objects PRIVATE SPILLWAY_VERSION="${PROJECT_VERSION}")

target_sources(spillway_client PRIVATE $<TARGET_OBJECTS:spillway_c_objects>)
target_link_libraries(spillway_client PRIVATE spillway_printable)
# So that these reach the C++ functions by a plain call.
target_link_options(spillway_client PRIVATE LINKER:-Bsymbolic-functions)
