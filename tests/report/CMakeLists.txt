if(NOT SPILLWAY_BUILD_TOOLS)
  return()
endif()

spillway_test(report_test json_test.cpp latency_test.cpp metrics_test.cpp printable_test.cpp
              USES spillway_report_text spillway_client_static spillway_test_command
                   nlohmann_json::nlohmann_json)
target_compile_definitions(report_test PRIVATE SPILLWAY_DOCS="${PROJECT_SOURCE_DIR}/docs")

# Of real stores.
spillway_test(live_report_test hits_test.cpp notices_test.cpp sizing_test.cpp traffic_test.cpp
              USES spillway_test_fixture)
