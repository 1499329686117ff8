pkg_check_modules(httplib REQUIRED IMPORTED_TARGET cpp-httplib)

set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS dashboard.html)
file(READ dashboard.html page)
configure_file(dashboard_page.cpp.in dashboard_page.cpp @ONLY)

spillway_part(spillway_operator status.cpp top.cpp stores.cpp status_view.cpp text_table.cpp
              full_screen.cpp metrics.cpp http_address.cpp http_server.cpp
              ${CMAKE_CURRENT_BINARY_DIR}/dashboard_page.cpp
              USES spillway_command)
target_link_libraries(spillway_operator PRIVATE PkgConfig::httplib)
target_link_libraries(spillway PRIVATE spillway_operator)
