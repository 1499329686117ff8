spillway_part(spillway_report advice.cpp groups.cpp hit_rates.cpp listing.cpp monitor.cpp notices.cpp
              processes.cpp USES spillway_store)

# Objects, so that the shared library exports to_json(), which nothing in it calls.
add_library(spillway_report_json OBJECT json.cpp)
target_link_libraries(spillway_report_json PRIVATE spillway_report nlohmann_json::nlohmann_json)

spillway_part(spillway_printable printable.cpp USES fmt::fmt)

# Only the command shows these, so the client library does not carry them.
if(SPILLWAY_BUILD_TOOLS)
  spillway_part(spillway_report_text deleted_stores.cpp metrics.cpp
                USES spillway_printable spillway_report)
endif()
