# Copies LIBRARY into INTO with what it needs beyond the C and C++ runtimes, and lists them in the
# order in which to load them.

file(GET_RUNTIME_DEPENDENCIES MODULES ${LIBRARY} RESOLVED_DEPENDENCIES_VAR needed
     PRE_EXCLUDE_REGEXES "^ld-" "^lib(c|m|dl|rt|pthread|gcc_s|stdc\\+\\+)\\.so")
file(REMOVE_RECURSE ${INTO})
file(MAKE_DIRECTORY ${INTO})
foreach(library IN LISTS needed LIBRARY)
  cmake_path(GET library FILENAME name)
  file(COPY_FILE ${library} ${INTO}/${name})
  file(APPEND ${INTO}/libraries.txt "${name}\n")
endforeach()
