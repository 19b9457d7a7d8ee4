# Defines floodweir::floodweir (shared) and floodweir::static. Both serve C and C++.
if(TARGET floodweir::floodweir)
  return()
endif()

get_filename_component(_floodweir_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)

add_library(floodweir::floodweir SHARED IMPORTED)
set_target_properties(floodweir::floodweir PROPERTIES
  IMPORTED_LOCATION "${_floodweir_prefix}/lib/@SHARED@"
  IMPORTED_SONAME "@SONAME@")

add_library(floodweir::static STATIC IMPORTED)
set_target_properties(floodweir::static PROPERTIES IMPORTED_LOCATION "${_floodweir_prefix}/lib/libfloodweir.a")
target_link_libraries(floodweir::static INTERFACE @SYSTEM_LIBS@)

set_target_properties(floodweir::floodweir floodweir::static PROPERTIES
  INTERFACE_INCLUDE_DIRECTORIES "${_floodweir_prefix}/include")
if(CMAKE_CXX_COMPILER_LOADED)
  set_target_properties(floodweir::floodweir floodweir::static PROPERTIES INTERFACE_COMPILE_FEATURES cxx_std_17)
endif()

unset(_floodweir_prefix)
