spillway_part(spillway_report monitor.cpp USES spillway_store)

# Objects, so that the shared library exports to_json(), which nothing in it calls.
add_library(spillway_report_json OBJECT json.cpp)
target_link_libraries(spillway_report_json PRIVATE spillway_report nlohmann_json::nlohmann_json)
