# Built with CMake it has a package and no .pc file, and with Meson the reverse.
find_package(httplib CONFIG QUIET)
if(NOT TARGET httplib::httplib)
  pkg_check_modules(httplib REQUIRED IMPORTED_TARGET cpp-httplib)
  add_library(httplib::httplib ALIAS PkgConfig::httplib)
endif()

set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS dashboard.html)
file(READ dashboard.html page)
configure_file(dashboard_page.cpp.in dashboard_page.cpp @ONLY)

spillway_part(spillway_operator status_view.cpp http_address.cpp http_server.cpp
              ${CMAKE_CURRENT_BINARY_DIR}/dashboard_page.cpp
              USES spillway_terminal spillway_client_static spillway_work_queue)
target_link_libraries(spillway_operator PRIVATE httplib::httplib)
