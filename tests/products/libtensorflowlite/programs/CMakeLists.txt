# Builds the two clients in the folder CLIENTS as a user's project would, against the shared and the static libraries.
cmake_minimum_required(VERSION 3.16)
project(clients C CXX)
find_package(tensorflowlite_c 2.14 REQUIRED)
find_package(tensorflowlite 2.14 REQUIRED)

add_executable(c ${CLIENTS}/client.c)
target_link_libraries(c tensorflowlite_c::tensorflowlite_c)
add_executable(c-static ${CLIENTS}/client.c)
target_link_libraries(c-static tensorflowlite_c::static)
add_executable(cxx ${CLIENTS}/client.cc)
target_link_libraries(cxx tensorflowlite::tensorflowlite)
