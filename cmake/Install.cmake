# What `cmake --install` and the Debian package hold. A wheel installs its own parts instead.

include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

set(packaging ${PROJECT_SOURCE_DIR}/packaging)
set(generated ${PROJECT_BINARY_DIR}/packaging)

set(libraries spillway_client)
set(pc_files spillway.pc)
if(TARGET spillway_heap)
  list(APPEND libraries spillway_heap)
  list(APPEND pc_files spillway-heap.pc)
  set_target_properties(spillway_heap PROPERTIES INSTALL_RPATH $ORIGIN)
else()
  set(headers_left_out PATTERN heap.h EXCLUDE PATTERN heap.hpp EXCLUDE PATTERN arrow.hpp EXCLUDE)
endif()

foreach(library IN LISTS libraries)
  target_link_options(${library} PRIVATE LINKER:--version-script=${packaging}/exports.map)
  set_property(TARGET ${library} APPEND PROPERTY LINK_DEPENDS ${packaging}/exports.map)
endforeach()

install(TARGETS ${libraries} EXPORT spillway-targets
        INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY ${PROJECT_SOURCE_DIR}/shm/include/spillway TYPE INCLUDE ${headers_left_out})

set(cmake_directory ${CMAKE_INSTALL_LIBDIR}/cmake/spillway)
install(EXPORT spillway-targets NAMESPACE spillway:: DESTINATION ${cmake_directory})
write_basic_package_version_file(${generated}/spillway-config-version.cmake
                                 COMPATIBILITY SameMajorVersion)
install(FILES ${packaging}/spillway-config.cmake ${generated}/spillway-config-version.cmake
        DESTINATION ${cmake_directory})

# Relative to the file itself, so that `--prefix` and the Debian package can move it.
file(RELATIVE_PATH pc_to_include ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig
     ${CMAKE_INSTALL_FULL_INCLUDEDIR})
foreach(pc_file IN LISTS pc_files)
  configure_file(${packaging}/${pc_file}.in ${generated}/${pc_file} @ONLY)
  install(FILES ${generated}/${pc_file} DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endforeach()

if(SPILLWAY_BUILD_TOOLS)
  install(TARGETS spillway)
endif()

if(PROJECT_IS_TOP_LEVEL AND SPILLWAY_BUILD_TOOLS)
  install(FILES ${packaging}/spillway.service DESTINATION lib/systemd/system)
  install(FILES ${packaging}/sysusers.conf DESTINATION lib/sysusers.d RENAME spillway.conf)
  install(DIRECTORY ${PROJECT_SOURCE_DIR}/docs/ TYPE DOC)
  include(${packaging}/debian/Package.cmake)
endif()
