if(NOT TARGET spillway_iouring)
  return()
endif()

spillway_part(spillway_faulty_device device/faulty_device.cpp USES spillway_iouring)

spillway_test(iouring_test
  device/fault_test.cpp
  disk.cpp
  files/space_test.cpp
  format/damage_test.cpp
  format/format_test.cpp
  open_test.cpp
  round_trip_test.cpp
  USES spillway_faulty_device)
target_compile_definitions(iouring_test PRIVATE
  SPILLWAY_SPILL_FIXTURE="${CMAKE_CURRENT_SOURCE_DIR}/format/format_1")
