cmake_minimum_required(VERSION 3.16)
project(consumer C CXX)
# The package must raise this to C++17 by itself.
set(CMAKE_CXX_STANDARD 11)

find_package(floodweir 99 QUIET)
if(floodweir_FOUND)
  message(FATAL_ERROR "A version that is not installed was found")
endif()
find_package(floodweir 0.1 REQUIRED)

foreach(language c cpp)
  add_executable(${language}-shared first.${language})
  target_link_libraries(${language}-shared PRIVATE floodweir::floodweir)
  add_executable(${language}-static first.${language})
  target_link_libraries(${language}-static PRIVATE floodweir::static)
endforeach()
