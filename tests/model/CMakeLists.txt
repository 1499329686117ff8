if(SPILLWAY_SANITIZE OR CMAKE_CROSSCOMPILING)
  return()
endif()

foreach(model journal lookup pins stashes waking)
  add_test(NAME Model.${model}
           COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/run ${CMAKE_CURRENT_SOURCE_DIR}/${model}.pml)
  set_tests_properties(Model.${model} PROPERTIES TIMEOUT 600 LABELS model SKIP_RETURN_CODE 77)
endforeach()
