# How every target of this project is compiled.

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

# Parsing library headers is most of the build and of clang-tidy, so each target parses them once.
# Names in anonymous namespaces must therefore be unique within a target.
if(NOT DEFINED CMAKE_UNITY_BUILD)
  set(CMAKE_UNITY_BUILD ON)
endif()
set(CMAKE_UNITY_BUILD_BATCH_SIZE 24)

add_compile_options(-Wall -Wextra -Wshadow $<$<BOOL:${SPILLWAY_WERROR}>:-Werror>)
# GCC takes a source file that a unity build includes for a header.
add_compile_options($<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
# Otherwise a line that is fetched for writing comes shared, and is asked for again. Processors that
# lack the instruction skip it.
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  add_compile_options(-mprfchw)
endif()
if(SPILLWAY_SANITIZE)
  add_compile_options(-fsanitize=${SPILLWAY_SANITIZE} -fno-sanitize-recover=all
                      -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${SPILLWAY_SANITIZE})
endif()
if(SPILLWAY_SANITIZE MATCHES thread)
  # TSan does not model fences. Ours order only atomics, so it reports no race for want of them.
  add_compile_options($<$<CXX_COMPILER_ID:GNU>:-Wno-tsan>)
endif()
if(SPILLWAY_CRASH_POINTS)
  add_compile_definitions(SPILLWAY_CRASH_POINTS)
endif()

# The public headers, of which status, units and level are the leaves that every folder may use.
add_library(spillway_headers INTERFACE)
target_include_directories(spillway_headers INTERFACE ${PROJECT_SOURCE_DIR}/shm/include)

# spillway_part(NAME SOURCES... [USES TARGETS...]): the internal library of one folder.
function(spillway_part name)
  cmake_parse_arguments(PARSE_ARGV 1 part "" "" USES)
  add_library(${name} STATIC ${part_UNPARSED_ARGUMENTS})
  target_include_directories(${name} PUBLIC ${PROJECT_SOURCE_DIR})
  target_link_libraries(${name} PUBLIC spillway_headers ${part_USES})
endfunction()
