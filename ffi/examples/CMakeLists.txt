# cargo build --release -p lanternfish-ffi
# cmake -S ffi/examples -B target/c && cmake --build target/c
cmake_minimum_required(VERSION 3.16)
project(lanternfish_examples C CXX)
set(CMAKE_C_STANDARD 99)
set(CMAKE_CXX_STANDARD 17)

# An installation in CMAKE_PREFIX_PATH, or else this checkout.
find_package(lanternfish REQUIRED HINTS "${CMAKE_CURRENT_SOURCE_DIR}/..")

add_executable(count count.c)
target_link_libraries(count lanternfish::shared)

add_executable(host host.c)
target_link_libraries(host lanternfish::static)

add_executable(join join.cpp)
target_link_libraries(join lanternfish::shared)

if(WIN32)
    # Windows looks for a DLL beside the program.
    add_custom_command(TARGET count POST_BUILD
        COMMAND "${CMAKE_COMMAND}" -E copy $<TARGET_FILE:lanternfish::shared> $<TARGET_FILE_DIR:count>)
else()
    add_executable(relay relay.c)
    target_link_libraries(relay lanternfish::shared)
endif()
