# cargo build --release -p lanternfish-ffi
# cmake -S ffi/examples -B target/c && cmake --build target/c
cmake_minimum_required(VERSION 3.16)
project(lanternfish_examples C CXX)
set(CMAKE_C_STANDARD 99)
set(CMAKE_CXX_STANDARD 17)

set(LANTERNFISH_LIBRARIES "${CMAKE_CURRENT_SOURCE_DIR}/../../target/release"
    CACHE PATH "Where cargo put the libraries")
find_package(Threads REQUIRED)

foreach(kind STATIC SHARED)
    string(TOLOWER "lanternfish::${kind}" name)
    set(file "${CMAKE_${kind}_LIBRARY_PREFIX}lanternfish_ffi${CMAKE_${kind}_LIBRARY_SUFFIX}")
    add_library(${name} ${kind} IMPORTED)
    set_target_properties(${name} PROPERTIES
        IMPORTED_LOCATION "${LANTERNFISH_LIBRARIES}/${file}"
        IMPORTED_NO_SONAME ON
        INTERFACE_INCLUDE_DIRECTORIES "${CMAKE_CURRENT_SOURCE_DIR}/../include")
endforeach()
target_link_libraries(lanternfish::static INTERFACE Threads::Threads ${CMAKE_DL_LIBS} m)

add_executable(host host.c)
target_link_libraries(host lanternfish::static)

add_executable(relay relay.c)
target_link_libraries(relay lanternfish::shared)

add_executable(join join.cpp)
target_link_libraries(join lanternfish::shared)
