# Writes the one ```c block of MARKDOWN to OUTPUT. Run it with cmake -P.

file(READ ${MARKDOWN} text)
if(NOT text MATCHES "\n```c\n([^`]+)```")
  message(FATAL_ERROR "${MARKDOWN} has no example")
endif()
file(WRITE ${OUTPUT} "${CMAKE_MATCH_1}")
