set(CPACK_GENERATOR DEB)
set(CPACK_SOURCE_GENERATOR "")
set(CPACK_STRIP_FILES ON)
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR})
set(CPACK_PACKAGE_DESCRIPTION
    "The spillway command, the C++ libraries and headers, and a systemd unit.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION devel)
# dpkg insists on the field. Whoever publishes the package puts a name and an address here.
set(CPACK_DEBIAN_PACKAGE_MAINTAINER "unspecified" CACHE STRING "Maintainer of the Debian package")

set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
if(TARGET spillway_heap)
  # Loaded at run time, where dpkg-shlibdeps cannot see it.
  find_package(mimalloc CONFIG REQUIRED)
  string(REGEX REPLACE "^2$" 2.0 mimalloc_suffix ${mimalloc_VERSION_MAJOR})
  set(CPACK_DEBIAN_PACKAGE_DEPENDS libmimalloc${mimalloc_suffix})
endif()
# For the optional headers that use Boost.Interprocess.
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "libboost1.81-dev | libboost-dev (>= 1.81)")

set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS_POLICY ">=")
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA postinst prerm postrm)
list(TRANSFORM CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA PREPEND ${CMAKE_CURRENT_LIST_DIR}/)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)

include(CPack)
