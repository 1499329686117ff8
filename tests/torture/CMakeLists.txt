if(NOT TARGET spillway_backup)
  return()
endif()

add_executable(spillway-torture batches.cpp driver.cpp final_checks.cpp forked_reader.cpp main.cpp
               perishables.cpp power_cuts.cpp record.cpp worker.cpp)
target_link_libraries(spillway-torture PRIVATE spillway_backup spillway_test_power)
target_compile_options(spillway-torture PRIVATE -O0)
set_target_properties(spillway-torture PROPERTIES RUNTIME_OUTPUT_DIRECTORY
                                                  ${PROJECT_BINARY_DIR}/tests/bin)

function(torture_test name)
  add_test(NAME Torture.${name} COMMAND spillway-torture ${ARGN})
  set_tests_properties(Torture.${name} PROPERTIES TIMEOUT 600 LABELS torture SKIP_RETURN_CODE 77)
endfunction()

if(SPILLWAY_SANITIZE)
  torture_test(LosesNothing --seconds 3)
  torture_test(LosesNothingWithThreads --seconds 2 --seed 2 --io threads)
  torture_test(KeepsWhatWasFlushed --power-cuts 8)
  torture_test(KeepsWhatWasFlushedOnAFailingVolume --volume-faults 6)
else()
  torture_test(LosesNothing --seconds 22)
  torture_test(LosesNothingWithThreads --seconds 8 --seed 2 --io threads)
  torture_test(KeepsWhatWasFlushed --power-cuts 30)
  torture_test(KeepsWhatWasFlushedOnAFailingVolume --volume-faults 20)
endif()

# The driver must notice each kind of harm, done behind its record's back.
function(torture_notices name harm verdict)
  torture_test(Notices${name} --worker-kills 10 --coordinator-kills 0 --sabotage ${harm} ${ARGN})
  set_tests_properties(Torture.Notices${name} PROPERTIES PASS_REGULAR_EXPRESSION
                                                         "FAILED[^\n]*${verdict}")
endfunction()

torture_notices(ALostBlock lose "lost block")
torture_notices(AWrongByte flip "wrong bytes")
torture_notices(ALeak leak "leak")
torture_notices(WrongMetadata miscount "check")
torture_notices(AHang stall "(hang|timed out)" --patience 2)
