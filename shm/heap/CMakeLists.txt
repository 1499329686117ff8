find_package(mimalloc CONFIG REQUIRED)

add_library(spillway_heap SHARED c_interface.cpp mapping.cpp task_heap.cpp
            fixed/fixed_heap.cpp fixed/arena_heap.cpp fixed/mimalloc_api.cpp fixed/arena.cpp
            growing/biased_lock.cpp growing/growing_heap.cpp growing/thread_cache.cpp growing/reallocation.cpp
            growing/region.cpp growing/free_space.cpp)
add_library(spillway::heap ALIAS spillway_heap)
set_target_properties(spillway_heap PROPERTIES EXPORT_NAME heap VERSION ${PROJECT_VERSION}
                                               SOVERSION ${SPILLWAY_ABI_VERSION})
target_include_directories(spillway_heap PRIVATE ${PROJECT_SOURCE_DIR})
# Never unloaded, because its arenas and its fork handlers last as long as the process.
target_link_options(spillway_heap PRIVATE LINKER:-z,nodelete)
target_link_libraries(spillway_heap PUBLIC spillway_client
                                    PRIVATE spillway_boost Threads::Threads ${CMAKE_DL_LIBS})

# mimalloc is loaded at run time, not linked: see fixed/mimalloc_api.hpp.
target_compile_definitions(spillway_heap PRIVATE
                           SPILLWAY_MIMALLOC_PATH="$<TARGET_FILE:mimalloc>")
