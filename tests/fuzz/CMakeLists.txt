# With SPILLWAY_FUZZ these are libFuzzer programs. Otherwise each is a test that runs its corpus,
# where `./dev fuzz` also leaves whatever it finds.
function(spillway_fuzzer name)
  add_executable(${name}_fuzz ${name}_fuzz.cpp)
  target_link_libraries(${name}_fuzz PRIVATE ${ARGN})
  set_target_properties(${name}_fuzz PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
  add_dependencies(fuzzers ${name}_fuzz)
  if(SPILLWAY_FUZZ)
    target_link_options(${name}_fuzz PRIVATE -fsanitize=fuzzer)
  else()
    target_compile_options(${name}_fuzz PRIVATE -O0)
    target_link_libraries(${name}_fuzz PRIVATE spillway_corpus_runner)
    add_test(NAME Corpus.${name} COMMAND ${name}_fuzz ${CMAKE_CURRENT_SOURCE_DIR}/corpus/${name})
  endif()
endfunction()

add_custom_target(fuzzers)
spillway_part(spillway_corpus_runner corpus_runner.cpp)

spillway_fuzzer(catalog spillway_catalog)
spillway_fuzzer(conf spillway_settings)
spillway_fuzzer(segment_header spillway_segment)
spillway_fuzzer(size_and_level spillway_settings)
spillway_fuzzer(spill_record spillway_iouring PkgConfig::xxhash)
spillway_fuzzer(spill_owner spillway_coordinator)

file(ARCHIVE_EXTRACT INPUT ${PROJECT_SOURCE_DIR}/tests/upgrade/layout_1/open_journal.tar.gz
     PATTERNS segment)
spillway_fuzzer(old_segment spillway_coordinator)
target_compile_definitions(old_segment_fuzz PRIVATE
                           SPILLWAY_LAYOUT_1_SEGMENT="${CMAKE_CURRENT_BINARY_DIR}/segment")
