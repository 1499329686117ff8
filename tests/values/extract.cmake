# Writes OUTPUT, in which each ```cpp block of MARKDOWN is the body of a test named for its heading.
# The text is never treated as a list, since C++ is full of semicolons.

file(READ ${MARKDOWN} rest)
set(line 1)
set(includes "")
set(tests "")

# Moves the text before `marker` from `rest` into `out`, and counts its lines.
macro(take_until marker out)
  string(FIND "${rest}" "${marker}" length)
  if(length EQUAL -1)
    break()
  endif()
  string(SUBSTRING "${rest}" 0 ${length} ${out})
  string(LENGTH "${marker}" marker_length)
  math(EXPR length "${length} + ${marker_length}")
  string(SUBSTRING "${rest}" ${length} -1 rest)
  string(REGEX REPLACE "[^\n]" "" newlines "${${out}}${marker}")
  string(LENGTH "${newlines}" count)
  math(EXPR line "${line} + ${count}")
endmacro()

while(1)
  take_until("\n```cpp\n" prose)
  set(first_line ${line})
  take_until("\n```" code)

  if(prose MATCHES ".*\n#+ ([^\n]+)")
    string(MAKE_C_IDENTIFIER "${CMAKE_MATCH_1}" name)
    set(number 1)
  else()
    math(EXPR number "${number} + 1")
  endif()

  if(code MATCHES "spillway/heap.hpp" AND NOT HAVE_HEAP)
    set(code "GTEST_SKIP() << \"built without spillway::heap\";")
  endif()
  string(REGEX MATCHALL "#include <[^>]+>" wanted "${code}")
  list(APPEND includes ${wanted})
  string(REGEX REPLACE "#include <[^>]+>" "" code "${code}")
  string(APPEND tests "TEST_F(Manual, ${name}_${number}) {\n"
                      "#line ${first_line} \"${MARKDOWN}\"\n${code}\n}\n")
endwhile()

if(tests STREQUAL "")
  message(FATAL_ERROR "${MARKDOWN} has no examples")
endif()
list(REMOVE_DUPLICATES includes)
list(JOIN includes "\n" includes)
file(WRITE ${OUTPUT} "${includes}\n#include \"tests/values/manual_fixture.hpp\"\n${tests}")
