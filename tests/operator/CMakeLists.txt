if(NOT SPILLWAY_BUILD_TOOLS)
  return()
endif()

spillway_test(operator_test report_json_test.cpp status_view_test.cpp status_test.cpp top_test.cpp
              metrics_test.cpp http_test.cpp
              USES spillway_operator spillway_test_command spillway_test_store
                   nlohmann_json::nlohmann_json)
target_compile_definitions(operator_test PRIVATE SPILLWAY_DOCS="${PROJECT_SOURCE_DIR}/docs")
