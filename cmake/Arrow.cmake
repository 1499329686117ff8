# Defines spillway_arrow if a Python with pyarrow is at hand, whose wheel has Arrow's C++ headers and
# libraries. Only tests and benchmarks use it: <spillway/arrow.hpp> is compiled by its users.

if(CMAKE_CROSSCOMPILING OR (NOT SPILLWAY_BUILD_TESTS AND NOT SPILLWAY_BUILD_BENCHMARKS))
  return()
endif()

set(arrow_python ${PROJECT_SOURCE_DIR}/build/venv/bin/python)
if(Python_EXECUTABLE)
  set(arrow_python ${Python_EXECUTABLE})
endif()
execute_process(COMMAND ${arrow_python} -c "import pyarrow; print(pyarrow.__path__[0])"
                OUTPUT_VARIABLE pyarrow OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
file(GLOB arrow_library ${pyarrow}/libarrow.so.*)
if(NOT pyarrow OR NOT arrow_library)
  message(STATUS "Arrow's tests and benchmark are left out: ${arrow_python} has no pyarrow")
  return()
endif()

add_library(spillway_arrow INTERFACE)
target_include_directories(spillway_arrow SYSTEM INTERFACE ${pyarrow}/include)
target_link_libraries(spillway_arrow INTERFACE spillway_heap ${arrow_library})

file(GLOB arrow_engine ${pyarrow}/libarrow_acero.so.* ${pyarrow}/libarrow_compute.so.*)
add_library(spillway_arrow_engine INTERFACE)
target_link_libraries(spillway_arrow_engine INTERFACE ${arrow_engine} spillway_arrow)
