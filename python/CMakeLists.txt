# Makes an importable package in the build tree (PYTHONPATH=BUILD/python), and the compiled parts of
# a wheel. Python_EXECUTABLE picks the interpreter, which must have nanobind and NumPy. The module
# needs NumPy only once it meets an array.

if(NOT SPILLWAY_BUILD_TOOLS)
  message(FATAL_ERROR "SPILLWAY_BUILD_PYTHON needs SPILLWAY_BUILD_TOOLS, for temporary stores")
endif()

find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module NumPy)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

set(package ${CMAKE_CURRENT_BINARY_DIR}/spillway)

nanobind_add_module(spillway_python NB_STATIC NB_SUPPRESS_WARNINGS
  src/helpers.cpp src/module.cpp
  src/calls/batches.cpp src/calls/client.cpp src/calls/computing.cpp src/calls/hand_over.cpp
  src/calls/names.cpp src/calls/streams.cpp src/calls/task.cpp src/calls/values.cpp
  src/codec/array_twins.cpp src/codec/decoding.cpp src/codec/kept_pickler.cpp src/codec/parts.cpp
  src/codec/pickle_reader.cpp src/codec/pickle_writer.cpp src/codec/writable.cpp
  src/fingerprint/files.cpp src/fingerprint/hasher.cpp src/fingerprint/slots.cpp
  src/interpreter/calling.cpp src/interpreter/exported_buffer.cpp src/interpreter/guarded.cpp
  src/interpreter/signals.cpp)
# NumPy's headers define macros with common names.
set_source_files_properties(src/codec/array_twins.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
target_compile_options(nanobind-static PRIVATE -w)
target_link_libraries(spillway_python PRIVATE spillway_client_static Python::NumPy)
target_include_directories(spillway_python SYSTEM PRIVATE ${xxhash_INCLUDE_DIRS})
target_compile_definitions(spillway_python PRIVATE SPILLWAY_VERSION="${PROJECT_VERSION}")
target_link_options(spillway_python PRIVATE LINKER:--exclude-libs,ALL)
set_target_properties(spillway_python PROPERTIES OUTPUT_NAME _native
                                                 LIBRARY_OUTPUT_DIRECTORY ${package})
add_dependencies(spillway_python spillway)

file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/spillway spillway/*.py
     spillway/_caching spillway/_client spillway/_dataset spillway/_fingerprint spillway/_transport
     spillway/dask)
file(MAKE_DIRECTORY ${package}/bin)
foreach(source IN LISTS sources)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/spillway/${source} ${package}/${source} SYMBOLIC)
endforeach()
file(CREATE_LINK ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/spillway ${package}/bin/spillway SYMBOLIC)

if(SKBUILD)
  install(TARGETS spillway_python LIBRARY DESTINATION spillway COMPONENT python)
  install(TARGETS spillway RUNTIME DESTINATION spillway/bin COMPONENT python)
endif()
