# Installs or packs what cargo has built, with the header, a CMake package and a pkg-config file.
cmake_minimum_required(VERSION 3.16)
project(lanternfish VERSION 0.1.0 LANGUAGES NONE)
include(lanternfish-config.cmake)

include(CMakePackageConfigHelpers)
write_basic_package_version_file(lanternfish-config-version.cmake COMPATIBILITY SameMinorVersion ARCH_INDEPENDENT)
list(TRANSFORM _lanternfish_system PREPEND -l REGEX "^[^-]")
list(JOIN _lanternfish_system " " system_libraries)
configure_file(lanternfish.pc.in lanternfish.pc @ONLY)

install(FILES include/lanternfish.h DESTINATION include)
install(FILES "${_lanternfish_static}" ${_lanternfish_import} DESTINATION lib)
install(PROGRAMS "${_lanternfish_shared}" DESTINATION "$<IF:$<PLATFORM_ID:Windows>,bin,lib>")
# The server, if it was built too.
install(PROGRAMS "${_lanternfish_bin}/lanternfish$<$<PLATFORM_ID:Windows>:.exe>" DESTINATION bin OPTIONAL)
install(FILES lanternfish-config.cmake "${PROJECT_BINARY_DIR}/lanternfish-config-version.cmake"
    DESTINATION lib/cmake/lanternfish)
install(FILES "${PROJECT_BINARY_DIR}/lanternfish.pc" DESTINATION lib/pkgconfig)
install(FILES LICENSE DESTINATION share/doc/lanternfish)

set(CPACK_GENERATOR ZIP CACHE STRING "The kind of archive")
include(CPack)
