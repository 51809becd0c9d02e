# Defines lanternfish::shared and lanternfish::static, in an installation or in a checkout.

if(TARGET lanternfish::shared)
    return()
endif()

if(EXISTS "${CMAKE_CURRENT_LIST_DIR}/Cargo.toml")
    set(LANTERNFISH_LIBRARIES "${CMAKE_CURRENT_LIST_DIR}/../target/release" CACHE PATH "Where cargo put the libraries")
    set(_lanternfish_include "${CMAKE_CURRENT_LIST_DIR}/include")
    set(_lanternfish_lib "${LANTERNFISH_LIBRARIES}")
    set(_lanternfish_bin "${LANTERNFISH_LIBRARIES}")
else()
    get_filename_component(_lanternfish_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
    set(_lanternfish_include "${_lanternfish_prefix}/include")
    set(_lanternfish_lib "${_lanternfish_prefix}/lib")
    set(_lanternfish_bin "${_lanternfish_prefix}/bin")
endif()

set(_lanternfish_static "${_lanternfish_lib}/liblanternfish_ffi.a")
if(WIN32)
    set(_lanternfish_shared "${_lanternfish_bin}/lanternfish_ffi.dll")
    set(_lanternfish_import "${_lanternfish_lib}/liblanternfish_ffi.dll.a")
    # The names follow the Rust target, whichever compiler links with them.
    if(NOT EXISTS "${_lanternfish_import}")
        set(_lanternfish_import "${_lanternfish_lib}/lanternfish_ffi.dll.lib")
        set(_lanternfish_static "${_lanternfish_lib}/lanternfish_ffi.lib")
    endif()
    set(_lanternfish_system advapi32 bcrypt crypt32 dbghelp iphlpapi kernel32 ntdll userenv ws2_32)
elseif(APPLE)
    set(_lanternfish_shared "${_lanternfish_lib}/liblanternfish_ffi.dylib")
    set(_lanternfish_system "-framework Security" "-framework CoreFoundation" iconv)
else()
    set(_lanternfish_shared "${_lanternfish_lib}/liblanternfish_ffi.so")
    set(_lanternfish_system pthread dl m)
endif()

add_library(lanternfish::shared SHARED IMPORTED)
set_target_properties(lanternfish::shared PROPERTIES
    IMPORTED_LOCATION "${_lanternfish_shared}"
    IMPORTED_IMPLIB "${_lanternfish_import}"
    INTERFACE_INCLUDE_DIRECTORIES "${_lanternfish_include}")
add_library(lanternfish::static STATIC IMPORTED)
set_target_properties(lanternfish::static PROPERTIES
    IMPORTED_LOCATION "${_lanternfish_static}"
    INTERFACE_LINK_LIBRARIES "${_lanternfish_system}"
    INTERFACE_INCLUDE_DIRECTORIES "${_lanternfish_include}")
