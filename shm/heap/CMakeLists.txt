find_package(mimalloc CONFIG REQUIRED)
# window.hpp depends on where mimalloc keeps its books, which differs between major versions.
if(NOT mimalloc_VERSION_MAJOR EQUAL 2)
  message(WARNING "spillway::heap is left out: it needs mimalloc 2, not ${mimalloc_VERSION}")
  return()
endif()

add_library(spillway_heap SHARED lease.cpp mimalloc_api.cpp task_heap.cpp window.cpp)
add_library(spillway::heap ALIAS spillway_heap)
set_target_properties(spillway_heap PROPERTIES EXPORT_NAME heap VERSION ${PROJECT_VERSION}
                                               SOVERSION ${PROJECT_VERSION_MAJOR})
target_include_directories(spillway_heap PRIVATE ${PROJECT_SOURCE_DIR})
# Never unloaded, because its windows and its fork handlers last as long as the process.
target_link_options(spillway_heap PRIVATE LINKER:-z,nodelete)
target_link_libraries(spillway_heap PUBLIC spillway_client PRIVATE ${CMAKE_DL_LIBS})

# mimalloc is loaded at run time, not linked: see mimalloc_api.hpp.
target_include_directories(spillway_heap SYSTEM PRIVATE
                           $<TARGET_PROPERTY:mimalloc,INTERFACE_INCLUDE_DIRECTORIES>)
target_compile_definitions(spillway_heap PRIVATE
                           SPILLWAY_MIMALLOC_PATH="$<TARGET_FILE:mimalloc>")
